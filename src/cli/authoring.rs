//! Commands for script authors.

use std::path::PathBuf;
use std::process::ExitCode;

use anstream::eprintln;
use clap::CommandFactory;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::args::{self, Global, Output, Usage, print};
use crate::authoring::check::Check;
use crate::authoring::definitions;
use crate::authoring::scaffold::{self, Recipe, Start};
use crate::chore::Signature;
use crate::chore::cron::Schedule;
use crate::config::chore_file;
use crate::config::yaml::suggest;
use crate::kubernetes::resource::{ResourceName, builtin};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the script, the chore file and a passing test for a new chore
    New(Box<New>),
    /// Find mistakes in scripts and chore files, with no cluster
    Check {
        /// Only these chores
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// Also check resources and rights against the cluster
        #[arg(long)]
        live: bool,
        /// Succeed if there are only warnings, which don't keep a chore from loading
        #[arg(long, env = "KUBECHORE_ALLOW_WARNINGS")]
        allow_warnings: bool,
    },
    /// Write Rhai definitions and JSON Schemas for an editor
    Definitions {
        #[arg(default_value = ".rhai", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trigger"))]
pub struct New {
    name: String,
    /// Run on this schedule, such as "*/5 * * * *"
    #[arg(long, group = "trigger", value_name = "EXPR", value_parser = schedule)]
    cron: Option<String>,
    /// Run when an object changes, such as deployments.apps
    #[arg(long, group = "trigger", value_name = "RESOURCE", value_parser = resource)]
    watch: Option<ResourceName>,
    /// Run before an object is stored, and allow or refuse it
    #[arg(long, group = "trigger", value_name = "RESOURCE", value_parser = resource)]
    validate: Option<ResourceName>,
    /// Keep the children and the status of a custom resource, such as websites.example.com
    #[arg(long, group = "trigger", value_name = "RESOURCE", value_parser = custom_resource)]
    operator: Option<ResourceName>,
    /// Run when a sender posts to /hooks/NAME: github, slack, hmac-sha256 or token
    #[arg(long, group = "trigger", value_name = "SIGNATURE", value_parser = signature)]
    hook: Option<Signature>,
    /// Start from this recipe of the cookbook
    #[arg(long, group = "trigger", value_name = "RECIPE", value_parser = recipe())]
    from: Option<Recipe>,
}

fn recipe() -> impl TypedValueParser<Value = Recipe> {
    PossibleValuesParser::new(Recipe::names()).try_map(|name| Recipe::find(&name).ok_or("a file of it is missing"))
}

fn schedule(text: &str) -> Result<String, String> {
    Schedule::parse(text, "UTC").map(|_| text.into())
}

fn resource(text: &str) -> Result<ResourceName, String> {
    let resource: ResourceName = text.parse()?;
    match resource.subresource {
        Some(_) => Err(format!("leave the subresource out: write `{}`", resource.with_subresource(None))),
        None => Ok(resource),
    }
}

fn custom_resource(text: &str) -> Result<ResourceName, String> {
    let custom = Some(resource(text)?).filter(|resource| builtin::find(resource).is_none());
    custom.ok_or_else(|| "it is built in: name a resource of your own CRD, or use --watch".into())
}

fn signature(text: &str) -> Result<Signature, String> {
    let known = Signature::ALL.into_iter().find(|signature| signature.as_str() == text);
    known.ok_or_else(|| suggest(text, Signature::ALL.map(Signature::as_str)))
}

pub fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(options) => new(*options, global)?,
        Command::Check { names, live, allow_warnings } => return check(&names, live, allow_warnings, global),
        Command::Definitions { folder } => print_paths(&definitions::write(&folder)?, global),
        Command::Completions { shell } => {
            // Writing straight to a closed pipe would make the generator panic.
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut super::Cli::command(), "kubechore", &mut text);
            print(&String::from_utf8_lossy(&text));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn new(New { name, cron, watch, validate, operator, hook, from }: New, global: &Global) -> anyhow::Result<()> {
    chore_file::check_name(&name, &format!("{name}.yaml"), &Default::default())
        .map_err(|problem| Usage(problem.to_string()))?;
    let start = cron.map(Start::Cron).or(watch.map(Start::Watch)).or(validate.map(Start::Validate));
    let start = start.or(operator.map(Start::Operator)).or(hook.map(Start::Hook)).or(from.map(Start::Recipe));
    print_paths(&scaffold::write(&name, &start.unwrap_or(Start::Manual), &global.folders())?, global);
    eprintln!("Edit them, then run `kubechore check` and `kubechore test`.");
    Ok(())
}

fn print_paths(paths: &[PathBuf], global: &Global) {
    let paths = paths.iter().map(|path| path.display().to_string());
    match global.output {
        Output::Text => paths.for_each(|path| print(&format!("wrote {path}\n"))),
        Output::Json => print(&format!("{:#}\n", json!({"files": paths.collect::<Vec<_>>()}))),
    }
}

fn check(names: &[String], live: bool, allow_warnings: bool, global: &Global) -> anyhow::Result<ExitCode> {
    let settings = global.settings()?;
    let mut check = Check::offline(global.folders(), &settings, names).map_err(Usage)?;
    if live {
        args::runtime()?.block_on(async {
            check.live(&global.connect(&settings).await?.0).await;
            anyhow::Ok(())
        })?;
    }
    let (problems, excerpts): (Vec<_>, Vec<_>) = check.problems().into_iter().unzip();
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    let warnings = problems.len() - errors;
    match global.output {
        Output::Json => {
            let report =
                json!({"chores": check.chores(), "errors": errors, "warnings": warnings, "problems": problems});
            print(&format!("{report:#}\n"));
        }
        Output::Text => {
            excerpts.iter().for_each(|excerpt| print(&format!("{excerpt}\n\n")));
            let count = |number, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
            print(&format!(
                "{}: {}, {}\n",
                count(check.chores(), "chore"),
                count(errors, "error"),
                count(warnings, "warning")
            ));
        }
    }
    Ok(if errors == 0 && (warnings == 0 || allow_warnings) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
