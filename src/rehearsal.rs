//! Decides whether an edit may go live: its tests must pass, and so must a dry run on the live objects.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use crate::authoring::testing::Suite;
use crate::cluster::lease::Leadership;
use crate::diagnostic::Diagnostic;
use crate::duration::backoff;
use crate::fault::{ErrorKind, Fault};
use crate::library::{self, Edit, Findings, TestResult, Verdict, Verdicts};
use crate::run::Change;
use crate::trigger::Surveyor;

/// How often a replica looks for the leader's verdict, or for a person's word on an edit that is held.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const SHOWN_CHANGES: usize = 5;
/// The findings have to fit in one ConfigMap, beside the verdict.
const KEPT_PLAN_BYTES: usize = 128 << 10;
const KEPT_TESTS: usize = 50;
const KEPT_FAILURE_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Rehearser {
    pub surveyor: Surveyor,
    pub verdicts: Verdicts,
    pub leadership: Leadership,
}

impl library::Rehearser for Rehearser {
    fn follow(&self, edit: Arc<Edit>, report: Box<dyn Fn(Verdict) + Send + Sync>) -> BoxFuture<'static, ()> {
        let this = self.clone();
        Box::pin(async move {
            let (mut reported, mut failures, mut is_settled, mut retry_at) = (None, 0, false, Instant::now());
            while reported != Some(Verdict::Passed) {
                let verdict = match this.verdict(&edit, Instant::now() >= retry_at).await {
                    Ok(verdict) => {
                        is_settled = verdict.is_some();
                        verdict
                    }
                    Err(_) if is_settled => None,
                    Err(fault) => {
                        failures += 1;
                        retry_at = Instant::now() + backoff(LOOK_EVERY, LONGEST_PAUSE, failures);
                        Some(undecided(&edit, &fault))
                    }
                };
                if let Some(verdict) = verdict.filter(|verdict| Some(verdict) != reported.as_ref()) {
                    report(reported.insert(verdict).clone());
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        })
    }
}

impl Rehearser {
    /// `None` while the leader has none yet.
    async fn verdict(&self, edit: &Arc<Edit>, may_rehearse: bool) -> Result<Option<Verdict>, Fault> {
        match self.verdicts.of(edit).await? {
            None if may_rehearse && self.leadership.is_leader() => {
                self.verdicts.settle(edit, self.rehearse(edit).await?).await.map(Some)
            }
            stored => Ok(stored),
        }
    }

    /// An error says nothing of the edit, and is worth another try.
    async fn rehearse(&self, edit: &Arc<Edit>) -> Result<Verdict, Fault> {
        let mut findings = Findings::default();
        let verdict = self.judge(edit, &mut findings).await?;
        findings.tests.sort_by_key(|test| test.failure.is_none());
        findings.tests.truncate(KEPT_TESTS);
        if verdict != Verdict::Passed
            && let Err(fault) = self.verdicts.keep_findings(edit, &findings).await
        {
            tracing::warn!(chore = edit.chore.spec.name.as_str(), "can't store what its rehearsal found: {fault}");
        }
        Ok(verdict)
    }

    async fn judge(&self, edit: &Arc<Edit>, findings: &mut Findings) -> Result<Verdict, Fault> {
        let spec = &edit.chore.spec;
        let held = |problem: Diagnostic| {
            let hint = format!("change it, or overrule this with `kubechore accept {}`", spec.name);
            Ok(Verdict::Held(
                Diagnostic { message: format!("the edit is held, because {}", problem.message), ..problem }
                    .with_hint(hint),
            ))
        };
        // A test's cluster is held in the daemon's own memory, where no limit binds a tenant.
        if spec.name.tenant().is_none() {
            findings.tests = run_tests(edit.clone()).await?;
        }
        if let Some((test, why)) = findings.tests.iter().find_map(|test| Some((test, test.failure.as_ref()?))) {
            let problem = Diagnostic::error(&test.file, format!("the test `{}` fails: {why}", test.name));
            return held(Diagnostic { line: test.line, ..problem });
        }
        let survey = self.surveyor.survey(&edit.chore, edit.running.as_ref()).await?;
        findings.plan = Some(survey.record.cut_to(KEPT_PLAN_BYTES));
        let Some(objection) = survey.objection(spec) else { return Ok(Verdict::Passed) };
        let error = survey.failures.first().map(|(_, error)| error);
        // The Roles that an edit needs often come a moment after it.
        if error.is_some_and(|error| matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Forbidden)) {
            return Err(Fault::unavailable(objection));
        }
        let file = error.and_then(|error| error.file.clone()).unwrap_or_else(|| spec.script.clone());
        let problem = Diagnostic::error(file, format!("{objection}. {}", summary(&survey.record.changes)));
        held(Diagnostic { line: error.and_then(|error| error.line), ..problem })
    }
}

fn undecided(edit: &Edit, fault: &Fault) -> Verdict {
    let problem =
        Diagnostic::error(&edit.chore.spec.script, format!("the edit is held, and will be rehearsed again: {fault}"));
    Verdict::Held(problem.with_hint(format!("`kubechore accept {}` overrules this", edit.chore.spec.name)))
}

/// Tests compile scripts and parse large files, which takes a deep stack and must not hold up the triggers.
async fn run_tests(edit: Arc<Edit>) -> Result<Vec<TestResult>, Fault> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let run = move || -> std::io::Result<Vec<TestResult>> {
        let (runtime, mut results) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Vec::new());
        for (file, text) in edit.sources.tests_of(edit.chore.spec.name.as_str()) {
            runtime.block_on(Suite::among(&edit.sources, file, text.clone()).run("", |outcome| {
                let (line, failure) = outcome.failure.map_or((None, None), |it| (it.line, Some(it.message)));
                let failure = failure.map(|text| text[..text.floor_char_boundary(KEPT_FAILURE_BYTES)].into());
                results.push(TestResult { file: outcome.file, name: outcome.name, failure, line });
            }));
        }
        Ok(results)
    };
    let failed = |why: &dyn std::fmt::Display| Fault::unavailable(format!("its tests can't be run: {why}"));
    let thread = std::thread::Builder::new().name("rehearsal".into()).stack_size(64 << 20);
    thread.spawn(move || _ = sender.send(run())).map_err(|error| failed(&error))?;
    outcome.await.map_err(|error| failed(&error))?.map_err(|error| failed(&error))
}

/// A plan in one line, short enough for an Event.
fn summary(changes: &[Change]) -> String {
    let counted: Vec<String> =
        changes.iter().filter(|change| change.cost().writes > 0).map(ToString::to_string).collect();
    match counted.len() {
        0 => "Up to there it planned no change".into(),
        1..=SHOWN_CHANGES => format!("The plan: {}", counted.join(", ")),
        count => format!("The plan: {}, and {} more", counted[..SHOWN_CHANGES].join(", "), count - SHOWN_CHANGES),
    }
}
