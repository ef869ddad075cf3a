//! `kubechore manifests`: a folder of chores as objects to apply beside an installed chart.

use std::process::ExitCode;

use anyhow::{anyhow, ensure};

use super::args::{Global, Usage};
use super::rbac::print_objects;
use crate::authoring::check::Check;
use crate::authoring::manifests::{config_maps, files, notes};
use crate::authoring::rbac::Installation;
use crate::chore::settings::{Settings, Tenants};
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
    /// The chores are those of the tenant with this namespace. -n is still the installation's
    #[arg(long, value_name = "NAMESPACE", value_parser = name)]
    tenant: Option<String>,
}

fn name(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("use up to 63 lower-case letters, digits and inner dashes")
}

/// Prints nothing unless all is well, since what is left out would be taken from the cluster.
pub fn run(
    Arguments { name, allow_warnings, roles_only, tenant }: Arguments,
    global: &Global,
) -> anyhow::Result<ExitCode> {
    let namespace = global.namespace_offline()?;
    let settings = match &tenant {
        Some(tenant) => tenant_settings(tenant, global)?,
        None => Settings { stand_in: global.config.is_none(), ..global.settings()? },
    };
    let check = Check::offline(global.folders(), &settings, &[]).map_err(Usage)?;
    let (problems, excerpts): (Vec<_>, Vec<_>) = check.problems().into_iter().unzip();
    excerpts.iter().for_each(|excerpt| anstream::eprintln!("{excerpt}\n"));
    ensure!(!problems.iter().any(|problem| problem.is_error()), "the chores are broken, so nothing was printed");
    ensure!(problems.is_empty() || allow_warnings, "nothing was printed: mend the warnings, or give --allow-warnings");

    let chores = check.specs();
    let files = files(check.sources(), &chores).map_err(|why| anyhow!(why))?;
    // The rights come first, so that a chore has them when it loads.
    let installation = Installation::of_chart(&namespace);
    let mut objects = match &settings.tenant {
        Some(tenant) => installation.roles_of_tenant(&tenant.account, &chores, &name),
        None => installation.roles_beside_chart(&chores, &name),
    };
    if !roles_only {
        objects.extend(config_maps(&files, tenant.as_ref().unwrap_or(&namespace), &name));
    }
    notes(&files, &chores).iter().for_each(|note| anstream::eprintln!("note: {note}"));
    print_objects(&objects, global.output)?;
    Ok(ExitCode::SUCCESS)
}

fn tenant_settings(tenant: &str, global: &Global) -> anyhow::Result<Settings> {
    // The context's namespace is likely the tenant's own, and the rights would go to the wrong account.
    if global.namespace.as_deref().is_none_or(|installation| installation == tenant) {
        return Err(Usage("--tenant needs -n with the installation's namespace, which is never a tenant".into()).into());
    }
    let settings = global.settings()?;
    if global.config.is_some() {
        let terms = settings.tenants.as_ref().ok_or_else(|| anyhow!("the config has no `tenants`"))?;
        return Ok(settings.for_tenant(terms, tenant));
    }
    // With no config at hand, the ceilings are left to the daemon.
    let terms = Tenants { max_chores: usize::MAX, max_limits: settings.max_limits, ..Tenants::default() };
    Ok(Settings { egress: None, stand_in: !cfg!(target_os = "linux"), ..settings.for_tenant(&terms, tenant) })
}
