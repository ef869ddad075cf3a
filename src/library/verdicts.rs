//! How the rehearsal of each chore's latest edit ended. It is stored, so that every replica and restart agrees.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Edit;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::diagnostic::Diagnostic;
use crate::fault::Fault;

const KEY: &str = "verdict";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Passed,
    Held(Diagnostic),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    edit: String,
    verdict: Verdict,
}

#[derive(Clone)]
pub struct Verdicts(pub StateStore);

impl Verdicts {
    pub async fn of(&self, edit: &Edit) -> Result<Option<Verdict>, Fault> {
        Ok(parse(self.store(edit).read(KEY).await?.value, edit))
    }

    /// Returns the verdict that stands, which is an earlier one if there is any.
    pub async fn settle(&self, edit: &Edit, verdict: Verdict) -> Result<Verdict, Fault> {
        let (store, stored) = (self.store(edit), json!(Stored { edit: edit.id.clone(), verdict: verdict.clone() }));
        loop {
            let reading = store.read(KEY).await?;
            if let Some(earlier) = parse(reading.value, edit) {
                return Ok(earlier);
            }
            if store.swap(KEY, reading.shard_version.as_deref(), Some(&stored), &Fence::open()).await? {
                return Ok(verdict);
            }
        }
    }

    pub async fn overrule(&self, edit: &Edit) -> Result<(), Fault> {
        let stored = json!(Stored { edit: edit.id.clone(), verdict: Verdict::Passed });
        self.store(edit).put(KEY, Some(&stored), &Fence::open()).await
    }

    fn store(&self, edit: &Edit) -> Store {
        self.0.internal("rehearsal", &edit.chore.spec.name)
    }
}

fn parse(value: Option<serde_json::Value>, edit: &Edit) -> Option<Verdict> {
    let stored: Stored = serde_json::from_value(value?).ok()?;
    (stored.edit == edit.id).then_some(stored.verdict)
}
