//! Clients of a running daemon.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::connection::Connection;
use super::args::{self, Global, Output, Usage};
use super::plan::{print_record, printable};
use crate::run::{RunRecord, RunStatus};

mod brakes;
mod connection;
mod console;
mod pauses;
mod runs;
mod status;
mod text;
mod tunnel;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a daemon's chores, or say why one does or doesn't run
    Status {
        /// The chore to explain
        name: Option<String>,
        #[command(flatten)]
        server: connection::Options,
    },
    /// List or follow a daemon's runs, show one, or save a failed one as a test
    Runs {
        #[command(flatten)]
        options: runs::Options,
        #[command(flatten)]
        server: connection::Options,
    },
    /// Ask a daemon to run a chore now
    Trigger {
        /// The chore
        name: String,
        /// The script's `event.body`
        #[arg(long, value_name = "JSON")]
        body: Option<String>,
        #[command(flatten)]
        mode: Mode,
        #[command(flatten)]
        server: connection::Options,
    },
    /// Ask a daemon to run an ad-hoc script under its `adhoc` permissions
    Eval {
        /// Rhai source, or - to read it from standard input
        #[arg(required_unless_present = "file")]
        source: Option<String>,
        /// Read the source from this file
        #[arg(short, long, conflicts_with = "source")]
        file: Option<PathBuf>,
        #[command(flatten)]
        mode: Mode,
        #[command(flatten)]
        server: connection::Options,
    },
    /// Open the console of the installation that the kubeconfig and -n name
    Console(console::Options),
    #[command(flatten)]
    Brakes(brakes::Command),
}

#[derive(clap::Args)]
pub struct Mode {
    /// Only plan: show what would change
    #[arg(long, env = "KUBECHORE_DRY_RUN")]
    dry_run: bool,
    /// Print the run's ID at once, and don't wait for its end
    #[arg(long)]
    no_wait: bool,
}

pub fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    let output = global.output;
    args::runtime()?.block_on(async {
        match command {
            Command::Status { name: None, server } => status::list(&server.connect(global).await?, output).await,
            Command::Status { name: Some(name), server } => {
                status::explain(&server.connect(global).await?, &name, output).await
            }
            Command::Runs { options, server } => runs::run(&server.connect(global).await?, &options, output).await,
            Command::Trigger { name, body, mode, server } => {
                let parsed = body.as_deref().map(serde_json::from_str::<serde::de::IgnoredAny>).transpose();
                parsed.map_err(|error| Usage(format!("--body is not JSON: {error}")))?;
                start(
                    &server.connect(global).await?,
                    &["chores", &name, "run"],
                    body.unwrap_or_default(),
                    &mode,
                    output,
                )
                .await
            }
            Command::Console(options) => console::run(options, global).await,
            Command::Brakes(command) => brakes::run(command, global).await,
            Command::Eval { source, file, mode, server } => {
                let daemon = server.connect(global).await?;
                let source = match source {
                    Some(source) if source != "-" => source,
                    _ => args::read_input(file.as_deref().unwrap_or(Path::new("-")))?,
                };
                start(&daemon, &["eval"], source, &mode, output).await
            }
        }
    })
}

async fn start(
    daemon: &Connection,
    path: &[&str],
    body: String,
    mode: &Mode,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let query = [("dryRun", mode.dry_run.to_string()), ("wait", (!mode.no_wait).to_string())];
    let record = daemon.start_run(path, &query, body).await?;
    match output {
        Output::Text if mode.no_wait => args::print(&format!("{}\n", record.id)),
        _ => print_run(&record, output),
    }
    Ok(if record.status == RunStatus::Failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print_run(record: &RunRecord, output: Output) {
    match output {
        Output::Text => {
            for line in &record.logs {
                let fields: String = line.fields.iter().map(|(key, value)| format!(" {key}={value}")).collect();
                let level = format!("{:?}", line.level).to_uppercase();
                anstream::eprintln!("{level:5} {}", printable(&format!("{}{fields}", line.message)));
            }
            print_record(record);
            if let (RunStatus::Pending, Some(end)) = (record.status, record.expires_at) {
                anstream::eprintln!(
                    "Until {end:.0}, `kubechore approve {0}` carries it out, and `kubechore reject {0}` drops it.",
                    record.id
                );
            }
        }
        Output::Json => print_json(record),
    }
}

fn print_json(value: &impl serde::Serialize) {
    args::print(&format!("{:#}\n", serde_json::json!(value)));
}
