//! The plans that wait for approval, each in a ConfigMap of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chore::labels_for;
use crate::cluster::packed::{Holder, MAX_BYTES, Metadata, Packed, pack, unpack};
use crate::fault::{ErrorKind, Fault};
use crate::run::RunRecord;
use crate::run::event::Event;
use crate::run::plan::Plan;

const LABEL: &str = "kubechore.dev/plan";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WaitingPlan {
    /// What a person is shown.
    pub record: RunRecord,
    pub plan: Plan,
    /// The script's `event.body`.
    pub body: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
}

impl WaitingPlan {
    /// The event that it was planned for.
    pub fn event(&self) -> Event {
        let RunRecord { event, trigger, attempt, scheduled_at, caller, .. } = self.record.clone();
        Event {
            trigger,
            attempt,
            scheduled_at,
            caller,
            body: self.body.clone(),
            headers: self.headers.clone(),
            ..Event::new(event)
        }
    }
}

#[derive(Clone)]
pub struct Plans(Packed);

impl Plans {
    pub fn new(packed: Packed) -> Self {
        Self(packed)
    }

    pub async fn store(&self, waiting: &WaitingPlan) -> Result<(), Fault> {
        let bytes = pack(&serde_json::to_vec(waiting).map_err(|error| Fault::invalid(error.to_string()))?);
        if bytes.len() > MAX_BYTES {
            return Err(Fault::invalid("it is too large: have the script do less in one run"));
        }
        let labels = labels_for(LABEL, waiting.record.chore.as_str());
        let metadata = Metadata { name: name(&waiting.record.id), labels, ..Metadata::default() };
        self.0.create(Holder::ConfigMap, &metadata, &bytes, true).await.map(drop)
    }

    /// Removes the plan. Of all who try, on any replica, only one gets true.
    pub async fn claim(&self, id: &str) -> Result<bool, Fault> {
        self.0.delete(Holder::ConfigMap, &name(id)).await
    }

    pub async fn get(&self, id: &str) -> Result<Option<WaitingPlan>, Fault> {
        self.read(&name(id)).await
    }

    /// One that can't be read is left out, with a warning.
    pub async fn list(&self) -> Result<Vec<WaitingPlan>, Fault> {
        let mut plans = Vec::new();
        for metadata in self.0.list(Holder::ConfigMap, LABEL).await? {
            match self.read(&metadata.name).await {
                Err(fault) if fault.kind == ErrorKind::Invalid => tracing::warn!("a waiting plan is left out: {fault}"),
                read => plans.extend(read?),
            }
        }
        Ok(plans)
    }

    async fn read(&self, name: &str) -> Result<Option<WaitingPlan>, Fault> {
        let Some(bytes) = self.0.read(Holder::ConfigMap, name).await? else { return Ok(None) };
        let plan = unpack(&bytes).ok().and_then(|text| serde_json::from_str(&text).ok());
        plan.map(Some).ok_or_else(|| Fault::invalid(format!("the ConfigMap `{name}` is damaged: delete it")))
    }
}

fn name(id: &str) -> String {
    format!("kubechore-plan-{id}")
}
