//! The demo command.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::Style;
use serde_json::json;

use super::args::{Global, Output, print, runtime};
use super::logging;
use super::signals::Signals;
use crate::demo::{Demo, Folder};
use crate::web::DEFAULT_ADDRESS;

const BOLD: Style = Style::new().bold();

#[derive(clap::Subcommand)]
pub enum Command {
    /// Try kubechore on a small cluster in memory
    Demo(Options),
}

#[derive(clap::Args)]
// Routine log lines would push the instructions off the screen.
#[command(mut_arg("log_level", |flag| flag.default_value("warn")))]
pub struct Options {
    /// The address of the console and the HTTP API [default: 127.0.0.1:8080, or a free port if that is taken]
    #[arg(long, env = "KUBECHORE_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// Where to put the chores. Files that are there already stay as they are [default: a temporary folder]
    #[arg(long, env = "KUBECHORE_DIR", value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    logging: logging::Options,
}

pub fn run(Command::Demo(options): Command, global: &Global) -> anyhow::Result<ExitCode> {
    let is_free = || TcpListener::bind(DEFAULT_ADDRESS).is_ok();
    let listen = options.listen.unwrap_or_else(|| if is_free() { DEFAULT_ADDRESS } else { "127.0.0.1:0" }.into());
    let folder = Folder::fill(options.dir)?;
    let _log = options.logging.start()?;
    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        let mut signals = Signals::new()?;
        let demo = Demo::start(&listen, folder.path()).await?;
        let Demo { url, token, kubeconfig, .. } = &demo;
        match global.output {
            Output::Text => print(&welcome(&demo, folder.path())),
            Output::Json => {
                let (dir, kubeconfig) = (folder.path().to_string_lossy(), kubeconfig.to_string_lossy());
                print(&format!("{}\n", json!({"url": url, "token": token, "dir": dir, "kubeconfig": kubeconfig})));
            }
        }
        signals.next().await;
        demo.stop().await;
        Ok(ExitCode::SUCCESS)
    });
    // A script that outlived the grace period still uses the runtime.
    std::mem::forget(runtime);
    if let Some(path) = folder.close() {
        anstream::eprintln!("Your edits are kept. To go on: kubechore demo --dir {}", quoted(&path));
    }
    outcome
}

fn welcome(Demo { url, token, kubeconfig, .. }: &Demo, folder: &Path) -> String {
    let curl = format!("curl -H 'Authorization: Bearer {token}' \\\n      ");
    let tidy = quoted(&folder.join("scripts/tidy.rhai"));
    let (script, folder, kubeconfig) = (quoted(&folder.join("scripts/greet.rhai")), quoted(folder), quoted(kubeconfig));
    format!(
        "\
kubechore is running on a cluster in memory. Ctrl-C stops it.

  Console  {BOLD}{url}/#token={token}{BOLD:#}
  API      {url}
  Token    {token}
  Chores   {folder}
  Cluster  kubectl --kubeconfig {kubeconfig} get pods -A

Four things to try:

  1. Change the greeting in this script, save it, and see the next run in the console:
     {script}

  2. Ask what the cleanup chore would delete, and why:
     {curl} -X POST '{url}/v1/chores/cleanup/run?dryRun=true'

  3. Run a script of your own, here or in the console's scratchpad:
     {curl} {url}/v1/eval -d 'kube(\"pods\").list().map(|pod| pod.metadata.name)'

  4. Make a wrong edit, see it stopped, and take it back. In another terminal:
     export KUBECHORE_SERVER={url} KUBECHORE_TOKEN={token}
     export KUBECHORE_KUBECONFIG={kubeconfig} KUBECHORE_NAMESPACE=kubechore
     Turn the == into != in {tidy}
     kubechore status tidy                      # within 5 s it has deleted 3 of 10 carts, and paused itself
     kubechore undo --chore tidy --since 10m    # shows the three, asks, and restores them
     Put the == back.
     kubechore resume tidy
"
    )
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
