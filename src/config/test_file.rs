//! A `*.test.yaml` file. The comments on the fields become the help text of its JSON Schema.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::yaml;
use crate::chore::EventType;
use crate::diagnostic::Diagnostic;

mod expect;
mod givens;
mod recorded;
#[cfg(test)]
mod tests;

pub use expect::{Expect, ExpectedChange, ExpectedRequest};
pub use givens::{ApiError, CannedReply, ClusterContent, CustomResource, PodLog};
pub use recorded::from_recording;

const VERSION: u32 = 1;

/// Tests of a kubechore chore.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestFile {
    /// The version of this format: 1.
    version: Option<u32>,
    /// Ignored: a place to define YAML anchors.
    #[serde(skip_serializing_if = "is_default")]
    anchors: Value,
    /// Givens for every case.
    #[serde(skip_serializing_if = "is_default")]
    pub defaults: Case,
    /// The tests. Each starts from a fresh cluster.
    pub cases: Vec<Case>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    /// The rule that this case checks.
    pub name: String,
    /// The chore under test. By default, the file's name up to its first dot.
    #[serde(skip_serializing_if = "is_default")]
    pub chore: Option<String>,
    /// An ad-hoc script under test, in place of a chore.
    #[serde(skip_serializing_if = "is_default")]
    pub adhoc: Option<Adhoc>,
    /// What `now()` gives, in RFC 3339.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    /// Overrides of the chore's params.
    #[serde(skip_serializing_if = "is_default")]
    pub params: Map<String, Value>,
    /// Overrides the chore's `dryRun`.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: Option<bool>,
    /// Custom resources that no object's kind stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Vec<CustomResource>,
    /// Manifests in the local cluster, stored as written.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: Vec<Manifest>,
    /// Named clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: BTreeMap<String, ClusterContent>,
    /// The chore's store.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Map<String, Value>,
    /// Canned replies. The first that fits answers.
    #[serde(skip_serializing_if = "is_default")]
    pub http: Vec<CannedReply>,
    /// What Pods have logged. Any other log is empty.
    #[serde(skip_serializing_if = "is_default")]
    pub logs: Vec<PodLog>,
    /// Errors that the API server gives.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Vec<ApiError>,
    #[schemars(with = "Vec<Step>")]
    pub steps: Vec<Spanned<Step>>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Adhoc {
    /// Its Rhai source.
    pub script: String,
    /// As in a chore file.
    pub permissions: Vec<Value>,
    /// As in a chore file.
    pub limits: Map<String, Value>,
}

pub type Manifest = Map<String, Value>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    /// Sets the clock.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    /// Moves the clock by a duration, such as 1h30m.
    #[serde(skip_serializing_if = "is_default")]
    pub advance: Option<String>,
    /// Manifests to store, each merged over the object of its name.
    #[serde(skip_serializing_if = "is_default")]
    pub apply: Vec<Manifest>,
    /// Objects to remove, by `kind` and `metadata`.
    #[serde(skip_serializing_if = "is_default")]
    pub delete: Vec<Manifest>,
    /// Replaces the canned replies.
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<Vec<CannedReply>>,
    /// Replaces the API errors.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Option<Vec<ApiError>>,
    /// True: end the chore's pause, and give it its budget anew.
    #[serde(skip_serializing_if = "is_default")]
    pub resume: bool,
    /// True: approve the plan that waits, in place of an `event`.
    #[serde(skip_serializing_if = "is_default")]
    pub approve: bool,
    /// Runs the script with this `event.type`.
    #[serde(skip_serializing_if = "is_default")]
    pub event: Option<EventType>,
    /// The trigger's name. By default, the one that would deliver the event.
    #[serde(skip_serializing_if = "is_default")]
    pub trigger: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: Option<bool>,
    /// What the run's calls of `now()` give in turn. The last is repeated.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub now: Vec<Timestamp>,
    /// What the run's calls of `random_text` and `uuid` give in turn. Later calls are random.
    #[serde(skip_serializing_if = "is_default")]
    pub random: Vec<String>,
    /// Of a `manual`, `http` or `hook` event.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<Value>,
    /// Who asked for an `http` run.
    #[serde(skip_serializing_if = "is_default")]
    pub caller: Option<String>,
    /// Of a `hook` event.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// Of a `convert` event, such as v2.
    #[serde(skip_serializing_if = "is_default")]
    pub to_version: Option<String>,
    /// Of a `cron` event. By default, the clock's time.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub scheduled_at: Option<Timestamp>,
    /// Of a watch event. By default, its trigger's.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// A manifest, merged over the stored object of its name; or NAMESPACE/NAME of a stored object.
    #[serde(skip_serializing_if = "is_default")]
    pub object: Option<Value>,
    /// By default, the stored object.
    #[serde(skip_serializing_if = "is_default")]
    pub old: Option<Manifest>,
    /// The object was there when the watch started.
    #[serde(skip_serializing_if = "is_default")]
    pub initial: Option<bool>,
    /// When the watch learned of the change. By default, the clock's time.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub observed_at: Option<Timestamp>,
    /// The watch learned of it by a list. By default, as `initial`.
    #[serde(skip_serializing_if = "is_default")]
    pub relisted: Option<bool>,
    /// False: hand `object` over as written, and leave the cluster alone.
    #[serde(skip_serializing_if = "is_default")]
    pub stored: Option<bool>,
    /// CREATE, UPDATE, DELETE or CONNECT.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<String>,
    /// What a CONNECT asks for, such as the `command` of an exec. The script gets it as `event.object`.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Option<Map<String, Value>>,
    /// The reviewed request's `userInfo`.
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Expect,
}

pub fn is_test_file(file: &str) -> bool {
    !file.starts_with('.') && (file.ends_with(".test.yaml") || file.ends_with(".test.yml"))
}

pub fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<TestFile>().to_value()
}

/// Reads a file, and refuses whatever would make a test check less than it seems to.
pub fn parse(file: &str, text: &str) -> Result<TestFile, Diagnostic> {
    let tests: TestFile = yaml::parse_large(file, text)?;
    let refuse = |message: &str, hint: &str| Err(Diagnostic::error(file, message).with_hint(hint));
    if let Some(version) = tests.version.filter(|version| *version != VERSION) {
        return refuse(
            &format!("the file has format {version}, and this release reads {VERSION}"),
            "upgrade kubechore",
        );
    }
    if !tests.defaults.name.is_empty() || !tests.defaults.steps.is_empty() {
        return refuse("`defaults` can't hold `name` or `steps`", "move them into a case");
    }
    if tests.cases.is_empty() {
        return refuse("the file has no test", "add one under `cases`");
    }
    for (index, case) in tests.cases.iter().enumerate() {
        if case.name.trim().is_empty() {
            return refuse(&format!("case {} has no `name`", index + 1), "name it after the rule that it checks");
        }
        for step in &case.steps {
            if let Some(problem) = step.value.problem() {
                return Err(Diagnostic::error(file, problem).at(line_of(step), 1));
            }
        }
        if case.steps.iter().all(|step| step.value.event.is_none()) {
            let hint = "add a step such as `- event: manual` under `steps`";
            return refuse(&format!("the case `{}` never runs the script", case.name), hint);
        }
    }
    Ok(tests)
}

pub fn line_of(step: &Spanned<Step>) -> u32 {
    step.referenced.line() as u32
}

impl Step {
    fn problem(&self) -> Option<String> {
        let is = |test: fn(EventType) -> bool| self.event.is_some_and(test);
        let (any, watch, review) = (self.event.is_some(), is(EventType::is_watch), is(EventType::is_admission));
        let converts = self.event == Some(EventType::Convert);
        let has_old = review || matches!(self.event, Some(EventType::Modified | EventType::Unmatched));
        let keys = [
            ("trigger", self.trigger.is_some(), any),
            ("attempt", self.attempt.is_some(), any),
            ("dryRun", self.dry_run.is_some(), any),
            (
                "body",
                self.body.is_some(),
                matches!(self.event, Some(EventType::Manual | EventType::Http | EventType::Hook)),
            ),
            ("headers", !self.headers.is_empty(), self.event == Some(EventType::Hook)),
            ("toVersion", self.to_version.is_some(), converts),
            ("scheduledAt", self.scheduled_at.is_some(), self.event == Some(EventType::Cron)),
            ("cluster", self.cluster.is_some(), watch),
            ("initial", self.initial.is_some(), watch),
            ("observedAt", self.observed_at.is_some(), watch),
            ("relisted", self.relisted.is_some(), watch),
            ("now", !self.now.is_empty(), any),
            ("random", !self.random.is_empty(), any),
            ("caller", self.caller.is_some(), self.event == Some(EventType::Http)),
            ("object", self.object.is_some(), watch || review || converts),
            ("stored", self.stored.is_some(), watch || review),
            ("old", self.old.is_some(), has_old),
            ("operation", self.operation.is_some(), review),
            ("options", self.options.is_some(), review),
            ("user", self.user.is_some(), review),
            ("expect.verdict", self.expect.verdict.is_some(), review),
            ("approve", self.approve, !any),
            ("expect", self.expect.is_about_a_run(), any || self.approve),
        ];
        if let Some((key, ..)) = keys.iter().find(|(_, given, fits)| *given && !fits) {
            return Some(match self.event {
                Some(event) => format!("`{key}` has no meaning for the event `{}`", event.as_str()),
                None => format!("this `{key}` needs an `event` in the same step: is there a `-` too many?"),
            });
        }
        if self.operation.as_deref().is_some_and(|operation| !super::keys::OPERATIONS.contains(&operation)) {
            return Some("`operation` must be CREATE, UPDATE, DELETE or CONNECT".into());
        }
        if converts
            && (self.to_version.is_none() || !self.object.as_ref().is_some_and(|it| it["apiVersion"].is_string()))
        {
            return Some("a `convert` event needs a `toVersion`, and an `object` with its `apiVersion`".into());
        }
        if (watch || review) && self.object.is_none() {
            return Some("this event needs an `object`: a manifest, or NAMESPACE/NAME of a stored one".into());
        }
        (*self == Self::default()).then(|| "the step does nothing: give it an `event` or an `advance`".into())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
