//! `kubechore rbac`: the least Roles and bindings for a set of chores.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::args::{self, Global, Output, Usage};
use crate::authoring::rbac::{Installation, manifests};
use crate::chore::ChoreSpec;
use crate::chore::settings::Settings;
use crate::config::yaml::options_for_kubectl;
use crate::library::{self, Sources};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the least Roles and bindings for the daemon and its chores
    Rbac(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The chores [default: all]
    #[arg(value_name = "NAME")]
    chores: Vec<String>,
    /// Set a param of the one chore that is named
    #[arg(long = "param", value_name = "KEY=VALUE")]
    params: Vec<String>,
    /// The ServiceAccount to bind, in the installation's namespace
    #[arg(long, env = "KUBECHORE_SERVICE_ACCOUNT", default_value = "kubechore", value_name = "NAME")]
    service_account: String,
    /// Include what `serve --kubernetes-auth` needs
    #[arg(long, env = "KUBECHORE_KUBERNETES_AUTH")]
    kubernetes_auth: bool,
    /// Print what the chores need on this other cluster instead
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

pub fn run(Command::Rbac(arguments): Command, global: &Global) -> anyhow::Result<ExitCode> {
    let settings = Settings { stand_in: global.config.is_none(), ..global.settings()? };
    let chores = load(&arguments, &library::read(&global.folders()), &settings)?;
    let installation = Installation {
        namespace: global.namespace_offline()?,
        account: arguments.service_account,
        cluster: arguments.cluster.unwrap_or_default(),
        kubernetes_auth: arguments.kubernetes_auth,
    };
    let manifests = manifests(&chores, &settings, &installation);
    anyhow::ensure!(!manifests.is_empty(), "no chore uses a cluster called `{}`", installation.cluster);
    print_objects(&manifests, global.output)?;
    Ok(ExitCode::SUCCESS)
}

/// For `kubectl apply`.
pub fn print_objects(objects: &[Value], output: Output) -> anyhow::Result<()> {
    let document = |object| serde_saphyr::to_string_with_options(object, options_for_kubectl(object));
    args::print(&match output {
        Output::Text => objects.iter().map(document).collect::<Result<Vec<_>, _>>()?.join("---\n"),
        Output::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
    });
    Ok(())
}

/// Fails if any chore does, since applying a partial result would take rights from a chore that is running.
fn load(arguments: &Arguments, sources: &Sources, settings: &Settings) -> anyhow::Result<Vec<ChoreSpec>> {
    if !arguments.params.is_empty() && arguments.chores.len() != 1 {
        return Err(Usage("--param needs the name of exactly one chore".into()).into());
    }
    let names = if arguments.chores.is_empty() { sources.chores() } else { arguments.chores.clone() };
    anyhow::ensure!(!names.is_empty(), "there are no chore files: name their folder with --schedules");
    let (mut chores, mut problems) = (Vec::new(), Vec::new());
    for name in &names {
        let overrides = library::overrides(sources, name, &arguments.params).map_err(Usage)?;
        match library::read_spec(sources, name, &overrides, settings) {
            Ok(spec) => chores.push(spec),
            Err(errors) => problems.extend(errors.iter().map(ToString::to_string)),
        }
    }
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("\nerror: "));
    Ok(chores)
}
