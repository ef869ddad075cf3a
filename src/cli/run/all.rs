//! `run --all --dry-run`: the plan that a rehearsal makes.

use std::process::ExitCode;
use std::sync::Arc;

use crate::backend::Backend;
use crate::chore::settings::Settings;
use crate::cli::args::{self, Global, Output};
use crate::cli::plan::{print_record, printable};
use crate::dispatch::Runner;
use crate::guard::{OwnObjects, Policy};
use crate::library::Chore;
use crate::trigger::{Survey, Surveyor};

pub fn run(chore: &Arc<Chore>, settings: &Arc<Settings>, global: &Global) -> anyhow::Result<ExitCode> {
    let survey: Survey = args::runtime()?.block_on(async {
        let (clusters, namespace) = global.connect(settings).await?;
        let policy = Policy::new(OwnObjects::new(&namespace), settings);
        let (own, runner) =
            (policy.own.clone(), Runner::new(Backend::new(clusters.clone(), settings, &namespace), policy));
        anyhow::Ok(Surveyor::new(runner, clusters, own).survey(chore, None).await?)
    })?;
    match global.output {
        Output::Json => args::print(&format!("{}\n", serde_json::to_string_pretty(&survey.record)?)),
        Output::Text => print_record(&survey.record),
    }
    for (subject, error) in &survey.failures {
        anstream::eprintln!("failed for {}", printable(&format!("{subject}: {error}")));
    }
    anstream::eprintln!("{} runs, of which {} failed", survey.runs, survey.failure_count);
    let Some(objection) = survey.objection(&chore.spec) else { return Ok(ExitCode::SUCCESS) };
    if survey.failures.is_empty() {
        anstream::eprintln!("error: {objection}");
    }
    Ok(ExitCode::FAILURE)
}
