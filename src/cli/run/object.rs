//! `run --object`: delivers one live object as a daemon would.

use anyhow::Context;

use crate::chore::{ChoreSpec, EventType};
use crate::cli::args::Usage;
use crate::cluster::Clusters;
use crate::guard::OwnObjects;
use crate::run::RunRecord;
use crate::trigger::by_hand::{self, Delivery, Undeliverable};
use crate::trigger::watch::Outcome;

/// With `dry_run`, the finalizer is neither added nor released.
pub async fn prepare(
    spec: &ChoreSpec,
    object: &str,
    clusters: &Clusters,
    own: &OwnObjects,
    dry_run: bool,
) -> anyhow::Result<Delivery> {
    let object = object.parse().map_err(|problem| Usage(format!("--object: {problem}")))?;
    by_hand::prepare(spec, &object, clusters, own, dry_run).await.map_err(|error| match error {
        Undeliverable::Misnamed(why) => Usage(why).into(),
        other => other.into(),
    })
}

pub async fn conclude(Delivery { driver, mut entry, run }: Delivery, record: &RunRecord) -> anyhow::Result<()> {
    let concluded = driver.conclude(&mut entry, &run, record).await;
    let outcome = concluded.context("the run succeeded, but its object stays")?;
    if let Some(finalizer) = &driver.rules.finalizer {
        let fate = match (driver.dry_run, run.event.kind, outcome) {
            (true, ..) => "was left as it is; a real run with --finalizer adds and releases it",
            (false, EventType::Finalize, Outcome::Done) => "was released",
            _ if run.object.deleting && !driver.rules.holds(&run.object) => "is not on the object",
            _ => "is on the object",
        };
        anstream::eprintln!("the finalizer {finalizer} {fate}");
    }
    Ok(())
}
