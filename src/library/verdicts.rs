//! How the rehearsal of each chore's latest edit ended. It is stored, so that every replica and restart agrees.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Edit;
use crate::chore::ChoreName;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::diagnostic::Diagnostic;
use crate::fault::Fault;
use crate::run::RunRecord;

const KEY: &str = "verdict";
const FINDINGS_KEY: &str = "findings";

/// What the rehearsal of an edit has seen.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    pub tests: Vec<TestResult>,
    /// The changes of all its dry runs, up to the first that failed. Null if a test failed before that.
    pub plan: Option<RunRecord>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TestResult {
    pub file: String,
    pub name: String,
    /// Null if it passed.
    pub failure: Option<String>,
    pub line: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Passed,
    Held(Diagnostic),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    edit: String,
    files: String,
    verdict: Verdict,
}

impl Stored {
    fn json(edit: &Edit, verdict: Verdict) -> serde_json::Value {
        json!(Self { edit: edit.id.clone(), files: edit.files_id.clone(), verdict })
    }
}

#[derive(Clone)]
pub struct Verdicts(pub StateStore);

impl Verdicts {
    pub async fn of(&self, edit: &Edit) -> Result<Option<Verdict>, Fault> {
        Ok(parse(self.store(edit).read(KEY).await?.value, edit))
    }

    /// If these very files were held, the ID of that edit and why.
    pub async fn earlier_hold(&self, chore: &ChoreName, files_id: &str) -> Result<Option<(String, Diagnostic)>, Fault> {
        let stored = self.0.internal("rehearsal", chore).read(KEY).await?.value;
        Ok(match stored.and_then(|value| serde_json::from_value(value).ok()) {
            Some(Stored { edit, files, verdict: Verdict::Held(why) }) if files == files_id => Some((edit, why)),
            _ => None,
        })
    }

    /// Returns the verdict that stands, which is an earlier one if there is any.
    pub async fn settle(&self, edit: &Edit, verdict: Verdict) -> Result<Verdict, Fault> {
        let (store, stored) = (self.store(edit), Stored::json(edit, verdict.clone()));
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
        let stored = Stored::json(edit, Verdict::Passed);
        self.store(edit).put(KEY, Some(&stored), &Fence::open()).await
    }

    pub async fn keep_findings(&self, edit: &Edit, findings: &Findings) -> Result<(), Fault> {
        let stored = json!({"edit": edit.id, "findings": findings});
        self.store(edit).put(FINDINGS_KEY, Some(&stored), &Fence::open()).await
    }

    /// `None` unless a rehearsal has held this very edit.
    pub async fn findings(&self, edit: &Edit) -> Result<Option<Findings>, Fault> {
        let stored = self.store(edit).read(FINDINGS_KEY).await?.value.filter(|stored| stored["edit"] == edit.id);
        Ok(stored.and_then(|mut stored| serde_json::from_value(stored["findings"].take()).ok()))
    }

    fn store(&self, edit: &Edit) -> Store {
        self.0.internal("rehearsal", &edit.chore.spec.name)
    }
}

fn parse(value: Option<serde_json::Value>, edit: &Edit) -> Option<Verdict> {
    let stored: Stored = serde_json::from_value(value?).ok()?;
    (stored.edit == edit.id).then_some(stored.verdict)
}
