//! The job of `stamp.py` as a kube-rs controller, with no guard, history, metrics or log.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

/// As many calls as kubechore has in flight.
const CONCURRENCY: u16 = 20;

struct Stamper {
    maps: Api<ConfigMap>,
    cache: Store<ConfigMap>,
    /// The benchmark learns from the stamp when the cache is full.
    tells_cache_size: bool,
}

async fn stamp(map: Arc<ConfigMap>, stamper: Arc<Stamper>) -> kube::Result<Action> {
    let wanted = map.data.iter().find_map(|data| data.get("n"));
    if map.annotations().get("seen") == wanted {
        return Ok(Action::await_change());
    }
    let annotations = match stamper.tells_cache_size {
        true => json!({"seen": wanted, "held": stamper.cache.len().to_string()}),
        false => json!({"seen": wanted}),
    };
    let patch = json!({"metadata": {"annotations": annotations}});
    stamper.maps.patch(&map.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(Action::await_change())
}

fn retry(_: Arc<ConfigMap>, _: &kube::Error, _: Arc<Stamper>) -> Action {
    Action::requeue(Duration::from_secs(1))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let maps = Api::namespaced(Client::try_default().await?, &env::var("NAMESPACE")?);
    let controller = Controller::new(maps.clone(), watcher::Config::default().labels("bench=yes"))
        .with_config(controller::Config::default().concurrency(CONCURRENCY));
    let stamper = Stamper { maps, cache: controller.store(), tells_cache_size: !env::var("HOLD")?.is_empty() };
    controller.run(stamp, retry, Arc::new(stamper)).count().await;
    Ok(())
}
