//! The run command: one run, with no daemon.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::future::OptionFuture;
use serde_json::Value;

use super::args::{self, Global, Output, Usage};
use super::{logging, plan};
use crate::backend::Backend;
use crate::brakes::explain_pause;
use crate::chore::permission::{ResourceGrant, Verb};
use crate::chore::settings::Settings;
use crate::chore::{ChoreName, ChoreSpec, EventType};
use crate::config::test_file;
use crate::diagnostic::Diagnostic;
use crate::dispatch::{Job, Runner};
use crate::guard::{OwnObjects, Policy};
use crate::library::{self, Chore};
use crate::run::event::Event;
use crate::run::{RunRecord, RunStatus};

mod all;
mod object;

const READ_ONLY_ADVICE: &str = "-e is read-only: add --dry-run to plan the write, or --write to make it";

#[derive(clap::Args)]
pub struct Arguments {
    /// The chore
    #[arg(required_unless_present = "source")]
    name: Option<String>,
    /// Run this Rhai source instead of a chore. It may read all that you may, and write nothing
    #[arg(short = 'e', long = "eval", value_name = "SOURCE", conflicts_with_all = ["name", "param", "object", "record", "no_dry_run"])]
    source: Option<String>,
    /// Let the source given to -e write. With --dry-run it may plan writes without this
    #[arg(long, conflicts_with = "name")]
    write: bool,
    /// Override a param, read as the type of its default (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    param: Vec<String>,
    /// The script's event.body
    #[arg(long, value_name = "JSON", value_parser = json, conflicts_with = "object")]
    body: Option<Value>,
    /// Run a watch chore on one live object, given as RESOURCE/NAME or RESOURCE/NAMESPACE/NAME
    #[arg(long, value_name = "RESOURCE/NAME")]
    object: Option<String>,
    /// With --dry-run, make one plan for every watched object and every other trigger, as a rehearsal does
    #[arg(long, requires = "dry_run", conflicts_with_all = ["source", "object", "body", "record"])]
    all: bool,
    /// Run in spite of a pause, the budget and approval. Its changes don't count against the budget
    #[arg(long)]
    force: bool,
    /// With --object, add and release the chore's finalizer as a daemon does
    #[arg(long, requires = "object")]
    finalizer: bool,
    /// Only plan: print what would change
    #[arg(long, env = "KUBECHORE_DRY_RUN")]
    dry_run: bool,
    /// Make the changes, even though the chore has dryRun: true
    #[arg(long, conflicts_with = "dry_run")]
    no_dry_run: bool,
    /// Save the run as a test file that replays offline
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}

pub fn run(arguments: Arguments, global: &Global) -> anyhow::Result<ExitCode> {
    logging::start_brief();
    let settings = Arc::new(global.settings()?);
    let chore = Arc::new(load(&arguments, global, &settings)?);
    if arguments.all {
        return all::run(&chore, &settings, global);
    }
    // Checked before the run, which can't be taken back, and with no harm to a file that is already there.
    if let Some(path) = &arguments.record {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        tempfile::tempfile_in(folder)
            .map_err(|error| Usage(format!("can't write --record into the folder {}: {error}", folder.display())))?;
        let is_scratch = |text: String| text.trim().is_empty() || test_file::parse("", &text).is_ok();
        let is_test = test_file::is_test_file(&path.to_string_lossy());
        if !is_test && path.is_file() && !std::fs::read_to_string(path).is_ok_and(is_scratch) {
            let path = path.display();
            anyhow::bail!(Usage(format!("--record would replace {path}, which is no test: name another file")));
        }
    }
    let is_read_only = arguments.source.is_some() && !arguments.write && !arguments.dry_run;
    let (finished, concluded) = args::runtime()?.block_on(async {
        let (clusters, namespace) = global.connect(&settings).await?;
        let policy = Policy::new(OwnObjects::new(&namespace), &settings);
        let runner = Runner::new(Backend::new(clusters.clone(), &settings, &namespace), policy.clone());
        let is_braked = !arguments.dry_run && !chore.spec.dry_run && !arguments.force;
        let _pauses = OptionFuture::from(is_braked.then(|| runner.brakes().pauses.follow())).await;
        if let Some(pause) = runner.brakes().pauses.of(&chore.spec.name) {
            anyhow::bail!("{}, and --force runs it all the same", explain_pause(&chore.spec.name, &pause));
        }
        let mut delivery = None;
        if let Some(object) = &arguments.object {
            // With no daemon to release it, a finalizer that nobody asked for would keep its object from going.
            let plans_finalizer = !arguments.finalizer || arguments.dry_run || chore.spec.dry_run;
            delivery = Some(object::prepare(&chore.spec, object, &clusters, &policy.own, plans_finalizer).await?);
        }
        if arguments.source.is_none() {
            anstream::eprintln!("using the state `{}` in namespace `{namespace}`", chore.spec.state_name);
        }
        let manual = || Event { body: arguments.body.clone(), ..Event::new(EventType::Manual) };
        let job = Job {
            dry_run: arguments.dry_run,
            record: arguments.record.is_some(),
            is_forced: arguments.force,
            is_manual: true,
            rights_advice: is_read_only.then_some(READ_ONLY_ADVICE),
            ..Job::new(chore.clone(), delivery.as_ref().map_or_else(manual, |delivery| delivery.run.event.clone()))
        };
        let finished = runner.run_once(job).await;
        store_outcome(&runner, &finished.record).await;
        let concluded = match delivery {
            Some(delivery) => object::conclude(delivery, &finished.record).await,
            None => Ok(()),
        };
        anyhow::Ok((finished, concluded))
    })?;

    let record = finished.record;
    match global.output {
        Output::Json => args::print(&format!("{}\n", serde_json::to_string_pretty(&record)?)),
        // A one-off read has nothing to plan, and its result should be all that a pipe gets.
        Output::Text => plan::print_record(&RunRecord {
            dry_run: record.dry_run && !(is_read_only && record.changes.is_empty()),
            ..record.clone()
        }),
    }
    if record.status == RunStatus::Pending {
        anstream::eprintln!(
            "`kubechore trigger {}` has a daemon hold the plan for approval, and --force goes without",
            record.chore
        );
    }
    if chore.spec.dry_run && !arguments.dry_run && !is_read_only {
        anstream::eprintln!("this chore has `dryRun: true`; --no-dry-run makes the changes");
    }
    if let (Some(path), Some(recording)) = (&arguments.record, &finished.recording) {
        std::fs::write(path, test_file::from_recording(recording, &record, Some(&chore.spec)))
            .with_context(|| format!("can't write {}", path.display()))?;
        anstream::eprintln!("recorded; replay it with: kubechore test {}", path.display());
        if recording.masked || recording.truncated {
            anstream::eprintln!("secrets were masked or reads left out, so it may not replay: the file says which");
        }
    }
    concluded?;
    Ok(if record.status == RunStatus::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What a daemon stores in the background.
async fn store_outcome(runner: &Runner, record: &RunRecord) {
    runner.brakes().budgets.release_all().await;
    if !record.is_worth_storing() {
        return;
    }
    runner.journal().records.add(record);
    match runner.journal().records.save().await.pop() {
        Some((_, Err(fault))) => anstream::eprintln!("warning: the record of this run was not stored: {fault}"),
        _ => anstream::eprintln!("stored as run {}", record.id),
    }
}

fn load(arguments: &Arguments, global: &Global, settings: &Settings) -> anyhow::Result<Chore> {
    let sources = library::read(&global.folders());
    let listed = |problems: Vec<Diagnostic>| {
        anyhow!("{}", problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    };
    let Some(name) = &arguments.name else {
        let spec = one_off(settings, arguments.write || arguments.dry_run);
        let libraries = library::build(&sources, settings, None).scripts;
        return Chore::inline(spec, arguments.source.as_deref().unwrap_or_default(), &libraries).map_err(listed);
    };
    let overrides = library::overrides(&sources, name, &arguments.param).map_err(Usage)?;
    let mut chore = library::load(&sources, name, &overrides, settings).map_err(listed)?;
    chore.spec.dry_run &= !arguments.no_dry_run;
    Ok(chore)
}

/// The terms of `-e`, where the caller's own RBAC is the limit. Dry run keeps a read-only one from changing state.
fn one_off(settings: &Settings, may_write: bool) -> ChoreSpec {
    let budgets = Vec::from_iter(settings.max_budget);
    let mut spec = ChoreSpec { dry_run: !may_write, budgets, ..ChoreSpec::named(&ChoreName::adhoc()) };
    let verbs = if may_write { &Verb::ALL[..] } else { &[Verb::Get, Verb::List] };
    let clusters = settings.clusters.keys().map(String::as_str).chain([""]);
    spec.permissions.resources = clusters.map(|cluster| ResourceGrant::on_everything(cluster, verbs)).collect();
    spec
}
