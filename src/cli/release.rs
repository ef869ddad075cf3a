//! The release command: takes the finalizers of removed chores off their objects.

use std::process::ExitCode;
use std::sync::Arc;

use super::args::{self, Global};
use crate::chore::{finalizer_prefix, shortened};
use crate::cluster::Cluster;
use crate::cluster::lease::Fence;
use crate::fault::Fault;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::{Api, ListOptions, Object};
use crate::trigger::finalizer::Finalizer;

#[derive(clap::Args)]
pub struct Arguments {
    /// The chores whose finalizers go
    #[arg(value_name = "CHORE", required_unless_present = "all")]
    chores: Vec<String>,
    /// Those of every chore
    #[arg(long, conflicts_with = "chores")]
    all: bool,
    /// Look only at this resource (repeatable) [default: every resource]
    #[arg(long, value_name = "RESOURCE")]
    resource: Vec<ResourceName>,
    /// Look only in this namespace
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    in_namespace: Option<String>,
    /// A cluster of the config [default: the local one]
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    cluster: String,
    /// Only list what would be released
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: Arguments, global: &Global) -> anyhow::Result<ExitCode> {
    let settings = global.settings()?;
    args::runtime()?.block_on(async {
        let (clusters, _) = global.connect(&settings).await?;
        let cluster = clusters.get(&arguments.cluster)?;
        let (apis, mut faults) = searched(cluster, &arguments.resource).await?;
        let mut released = 0;
        for api in apis.iter().filter(|api| api.namespaced || arguments.in_namespace.is_none()) {
            if let Err(fault) = release(cluster, api, &arguments, &mut released).await {
                faults.push(fault.during(&api.resource));
            }
        }
        anstream::eprintln!(
            "{released} finalizers {}",
            if arguments.dry_run { "would be released" } else { "released" }
        );
        faults.iter().for_each(|fault| anstream::eprintln!("error: {fault}"));
        Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

/// The resources to look at, and what went wrong in finding them. One that isn't installed has no objects.
async fn searched(cluster: &Cluster, named: &[ResourceName]) -> Result<(Vec<Arc<Api>>, Vec<Fault>), Fault> {
    if named.is_empty() {
        let (apis, faults) = cluster.discover_all().await?;
        let can_hold = |api: &Api| ["list", "patch"].iter().all(|verb| api.verbs.iter().any(|served| served == verb));
        return Ok((apis.into_iter().filter(can_hold).map(Arc::new).collect(), faults));
    }
    let (mut apis, mut faults) = (Vec::new(), Vec::new());
    for resource in named {
        match cluster.resolve(resource).await {
            Ok(api) => apis.push(api),
            Err(fault) if fault.is_missing_resource() => anstream::eprintln!("nothing to release: {fault}"),
            Err(fault) => faults.push(fault),
        }
    }
    Ok((apis, faults))
}

async fn release(cluster: &Cluster, api: &Api, arguments: &Arguments, released: &mut usize) -> Result<(), Fault> {
    let is_meant = |finalizer: &&String| {
        let owner = finalizer.strip_prefix(&finalizer_prefix());
        owner.is_some_and(|owner| arguments.all || arguments.chores.iter().any(|chore| shortened(chore) == owner))
    };
    let mut holders = Vec::new();
    let keep = |object: Object| {
        holders.extend(object.finalizers.iter().any(|finalizer| is_meant(&finalizer)).then(|| Arc::new(object)))
    };
    cluster
        .list_each(
            api,
            arguments.in_namespace.as_deref(),
            &ListOptions { metadata_only: true, ..Default::default() },
            keep,
        )
        .await?;
    for object in holders {
        for name in object.finalizers.iter().filter(is_meant) {
            if !arguments.dry_run {
                Finalizer { cluster, resource: &api.resource, name, fence: &Fence::open() }
                    .set(object.clone(), false)
                    .await?;
            }
            let place = object.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
            args::print(&format!("{} {place}{} {name}\n", api.resource, object.name));
            *released += 1;
        }
    }
    Ok(())
}
