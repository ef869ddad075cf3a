//! One pass over the CRDs that chores convert.

use std::collections::BTreeMap;

use crate::admission::Context;
use crate::admission::certificates::Authorities;
use crate::admission::conversion::{Converter, converters};
use crate::admission::definition::Definition;
use crate::admission::options::Endpoint;
use crate::cluster::lease::Fence;
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::resource::ResourceName;
use crate::library::Snapshot;

pub struct Conversions<'a> {
    context: &'a Context,
    endpoint: &'a Endpoint,
    all: Vec<Conversion<'a>>,
}

struct Conversion<'a> {
    /// The one that is registered comes first, and then those that may be.
    converters: Vec<Converter<'a>>,
    definition: Result<Definition, Fault>,
}

impl<'a> Conversions<'a> {
    pub async fn read(context: &'a Context, endpoint: &'a Endpoint, snapshot: &'a Snapshot) -> Self {
        let mut by_resource = BTreeMap::<&ResourceName, Vec<Converter<'_>>>::new();
        converters(snapshot).for_each(|converter| by_resource.entry(converter.resource).or_default().push(converter));
        let mut all = Vec::new();
        for (resource, mut converters) in by_resource {
            let definition = Definition::read(context.clusters.local(), resource).await;
            let is_registered =
                |it: &Converter<'_>| definition.as_ref().is_ok_and(|crd| crd.is_sent_to(endpoint, &it.path()));
            converters.sort_by_key(|it| (it.chore.spec.suspend, !is_registered(it), it.chore.spec.dry_run));
            all.push(Conversion { converters, definition });
        }
        Self { context, endpoint, all }
    }

    /// False if a CRD that may trust only the present certificate could not be read just now.
    pub fn are_known(&self) -> bool {
        !self.all.iter().any(|it| it.definition.as_ref().is_err_and(|fault| fault.kind == ErrorKind::Unavailable))
    }

    /// The CAs that each CRD trusts which is converted here.
    pub fn bundles(&self) -> impl Iterator<Item = Authorities> {
        self.all.iter().filter_map(|it| it.registered(self.endpoint)).map(Definition::bundle)
    }

    pub async fn register(&mut self, bundle: &str, fence: &Fence) {
        for conversion in &mut self.all {
            let is_registered = conversion.registered(self.endpoint).is_some();
            let (Ok(definition), first) = (&mut conversion.definition, conversion.converters[0]) else { continue };
            if is_registered || why_not(self.context, first, definition).is_none() {
                let client_config = self.endpoint.client_config(&first.path(), bundle);
                let (cluster, namespace) = (self.context.clusters.local(), &self.context.namespace);
                match definition.register(cluster, namespace, client_config, fence).await {
                    // Someone else wrote first. The next pass starts from that.
                    Err(fault) if fault.kind == ErrorKind::Conflict => {}
                    Err(fault) => conversion.definition = Err(fault),
                    Ok(()) => {}
                }
            }
        }
    }

    /// Says in the status what each trigger waits for. `problem` is what keeps this replica from serving any.
    ///
    /// Returns whether none waits for the leader.
    pub fn report(&self, problem: Option<&str>) -> bool {
        let mut is_settled = true;
        for conversion @ Conversion { converters, definition } in &self.all {
            let first = converters[0];
            let waiting = match definition {
                Err(fault) => Some(fault.message.clone()),
                Ok(_) if conversion.registered(self.endpoint).is_some() => None,
                Ok(definition) => why_not(self.context, first, definition).or_else(|| {
                    is_settled = false;
                    Some("the leader has not registered it on the CRD yet".into())
                }),
            };
            first.report(&self.context.status, problem.map(Into::into).or(waiting));
            for other in &converters[1..] {
                let why = format!("the chore {} converts {} already", first.chore.spec.name, first.resource);
                other.report(&self.context.status, Some(why));
            }
        }
        is_settled
    }
}

impl Conversion<'_> {
    fn registered(&self, endpoint: &Endpoint) -> Option<&Definition> {
        self.definition.as_ref().ok().filter(|definition| definition.is_sent_to(endpoint, &self.converters[0].path()))
    }
}

/// Why a converter that is not registered stays so.
fn why_not(context: &Context, converter: Converter<'_>, definition: &Definition) -> Option<String> {
    if context.dry_run || converter.chore.spec.dry_run || converter.chore.spec.suspend {
        return Some("it doesn't register on the CRD while it is suspended or in dry run".into());
    }
    definition.why_anothers(&context.namespace)
}
