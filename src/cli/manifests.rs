//! `kubechore manifests`: a folder of chores as objects to apply beside an installed chart.

use std::process::ExitCode;

use anyhow::{anyhow, ensure};

use super::args::{Global, Usage};
use super::rbac::print_objects;
use crate::authoring::check::Check;
use crate::authoring::manifests::{config_maps, files, notes};
use crate::authoring::rbac::Installation;
use crate::chore::settings::Settings;
use crate::kubernetes::resource::is_dns_label;

#[derive(clap::Args)]
pub struct Arguments {
    /// Part of each object's name. Give each folder its own, or one replaces the other
    #[arg(long, default_value = "custom", value_parser = name)]
    name: String,
    /// Go on if there are only warnings, which don't keep a chore from loading
    #[arg(long)]
    allow_warnings: bool,
    /// Leave the ConfigMaps out, for a folder whose ConfigMap kustomize makes
    #[arg(long)]
    roles_only: bool,
}

fn name(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("use up to 63 lower-case letters, digits and inner dashes")
}

/// Prints nothing unless all is well, since what is left out would be taken from the cluster.
pub fn run(Arguments { name, allow_warnings, roles_only }: Arguments, global: &Global) -> anyhow::Result<ExitCode> {
    let namespace = global.namespace_offline()?;
    let settings = Settings { stand_in: global.config.is_none(), ..global.settings()? };
    let check = Check::offline(global.folders(), &settings, &[]).map_err(Usage)?;
    let (problems, excerpts): (Vec<_>, Vec<_>) = check.problems().into_iter().unzip();
    excerpts.iter().for_each(|excerpt| anstream::eprintln!("{excerpt}\n"));
    ensure!(!problems.iter().any(|problem| problem.is_error()), "the chores are broken, so nothing was printed");
    ensure!(problems.is_empty() || allow_warnings, "nothing was printed: mend the warnings, or give --allow-warnings");

    let chores = check.specs();
    let files = files(check.sources(), &chores).map_err(|why| anyhow!(why))?;
    // The rights come first, so that a chore has them when it loads.
    let mut objects = Installation::of_chart(&namespace).roles_beside_chart(&chores, &name);
    if !roles_only {
        objects.extend(config_maps(&files, &namespace, &name));
    }
    notes(&files, &chores).iter().for_each(|note| anstream::eprintln!("note: {note}"));
    print_objects(&objects, global.output)?;
    Ok(ExitCode::SUCCESS)
}
