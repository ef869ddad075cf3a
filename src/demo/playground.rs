//! Pods that come and go, for a first chore to greet, and carts for a wrong edit to delete.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::part::Part;
use crate::cluster::embedded::Embedded;

const NAMESPACE: &str = "playground";
const CARTS: &str = "carts";
const APPS: [&str; 3] = ["shop", "search", "mailer"];
const TICK: Duration = Duration::from_secs(5);

pub fn part() -> Arc<dyn Part> {
    Arc::new(Playground)
}

struct Playground;

impl Part for Playground {
    fn seed(&self, cluster: &Embedded) -> Result<(), String> {
        for name in ["default", super::NAMESPACE, NAMESPACE, CARTS] {
            cluster.put(json!({"kind": "Namespace", "metadata": {"name": name}}))?;
        }
        for number in 1..=10 {
            let metadata = json!({"name": format!("cart-{number:02}"), "namespace": CARTS});
            cluster.put(json!({"kind": "ConfigMap", "metadata": metadata, "data": {"items": number.to_string()}}))?;
        }
        (0..APPS.len()).try_for_each(|number| cluster.put(pod(number)).map(drop))
    }

    fn live(self: Arc<Self>, cluster: Embedded) -> BoxFuture<'static, Result<(), String>> {
        Box::pin(async move {
            for number in APPS.len().. {
                tokio::time::sleep(TICK).await;
                cluster.put(pod(number))?;
                cluster.remove(&pod(number - APPS.len()))?;
            }
            Ok(())
        })
    }
}

fn pod(number: usize) -> Value {
    let app = APPS[number % APPS.len()];
    json!({
        "kind": "Pod",
        "metadata": {"name": format!("{app}-{}", number / APPS.len() + 1), "namespace": NAMESPACE, "labels": {"app": app}},
        "spec": {"containers": [{"name": app, "image": format!("registry.example.com/{app}:1")}]},
        "status": {"phase": "Running"},
    })
}
