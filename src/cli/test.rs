//! The test command.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, bail};
use serde_json::json;

use super::args::{Global, Output, runtime};
use super::plan::printable;
use crate::authoring::testing::{self, Outcome, Suite, junit};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run *.test.yaml files on a cluster in memory, with no network
    Test(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// Test files, or folders of them [default: --scripts and --schedules]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose file or name contains this
    #[arg(long, env = "KUBECHORE_FILTER", value_name = "TEXT")]
    filter: Option<String>,
    /// Also write a JUnit report
    #[arg(long, env = "KUBECHORE_JUNIT", value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run again whenever a script, chore file or test changes
    #[arg(long)]
    watch: bool,
}

pub fn run(Command::Test(options): Command, global: &Global) -> anyhow::Result<ExitCode> {
    let find = || {
        let usual = [&global.scripts, &global.schedules].into_iter().filter(|folder| folder.is_dir()).cloned();
        let paths = if options.paths.is_empty() { usual.collect() } else { options.paths.clone() };
        testing::find(&paths, &global.folders())
    };
    loop {
        let suites = find();
        let passed = run_once(&suites, &options, global);
        if !options.watch {
            return Ok(if passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        if let Err(error) = passed {
            anstream::eprintln!("error: {error:#}");
        }
        anstream::eprintln!("Waiting for a change. Ctrl-C stops.\n");
        while find() == suites {
            std::thread::sleep(WATCH_INTERVAL);
        }
    }
}

fn run_once(suites: &[Suite], options: &Options, global: &Global) -> anyhow::Result<bool> {
    if suites.is_empty() {
        bail!("found no *.test.yaml file: name a file or folder, or start one with `kubechore new NAME`");
    }
    let filter = options.filter.as_deref().unwrap_or_default();
    let mut out = anstream::stdout();
    let mut outcomes: Vec<Outcome> = Vec::new();
    let runtime = runtime()?;
    for suite in suites {
        runtime.block_on(suite.run(filter, |outcome| {
            if global.output == Output::Text {
                let starts_file = outcomes.last().is_none_or(|last| last.file != outcome.file);
                // The summary below reports an output that is closed.
                let _ = print(&mut out, &outcome, starts_file);
            }
            outcomes.push(outcome);
        }));
    }
    if outcomes.is_empty() {
        bail!("no file or case has `{filter}` in its name: change --filter");
    }
    if let Some(path) = &options.junit {
        std::fs::write(path, junit::render(&outcomes)).with_context(|| format!("can't write {}", path.display()))?;
    }
    let failed = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
    let passed = outcomes.len() - failed;
    let style = if failed == 0 { GREEN } else { RED };
    match global.output {
        Output::Text => writeln!(out, "\n{style}{passed} passed, {failed} failed{style:#}")?,
        Output::Json => writeln!(out, "{:#}", json!({"passed": passed, "failed": failed, "items": outcomes}))?,
    }
    Ok(failed == 0)
}

fn print(out: &mut impl Write, outcome: &Outcome, starts_file: bool) -> std::io::Result<()> {
    let Outcome { file, name, failure, .. } = outcome;
    if starts_file {
        writeln!(out, "{file}")?;
    }
    let Some(failure) = failure else { return writeln!(out, "  {GREEN}ok{GREEN:#}    {name}") };
    writeln!(out, "  {RED}FAIL{RED:#}  {name}")?;
    if let (Some(step), Some(line)) = (failure.step, failure.line) {
        writeln!(out, "        step {step}, at {file}:{line}")?;
    }
    for line in printable(&failure.message).lines() {
        let style = match line.get(..2) {
            Some("- ") => RED,
            Some("+ ") => GREEN,
            _ => Style::new(),
        };
        writeln!(out, "        {style}{line}{style:#}")?;
    }
    Ok(())
}
