//! Cleanup removes the Shoots that nobody wants, and none that is protected or that KEB knows.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Round, Workload, run_often, uid, uids};
use crate::faults::stage::Stage;
use crate::fleet::keb::{Keb, instance, strangers};
use crate::fleet::{RUNTIMES, SHOOTS, install_chore, runtime};
use crate::support::{Api, Reply};

const PROTECTION: &str = "owner.do-not-delete";

pub struct Cleanup {
    shoots: Api,
    runtimes: Api,
    keb: Keb,
    rows: Arc<Mutex<Vec<Value>>>,
    /// Of this round.
    cases: Vec<Case>,
    closed: Vec<Standing>,
}

struct Case {
    name: String,
    standing: Standing,
    /// Of the Shoot and, if it has one, its Runtime.
    uids: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Standing {
    Protected,
    Known,
    Unwanted,
    /// KEB has it marked for deletion.
    Marked,
    /// Unwanted, until its label races with the delete.
    Disputed,
}

impl Cleanup {
    pub fn new(stage: &Stage) -> Self {
        let (keb, rows) = (Keb::start(Vec::new()), Arc::new(Mutex::new(strangers(2))));
        let (outside, truth) = (Arc::clone(&stage.outside), Arc::clone(&rows));
        keb.interfere(move |request, served| {
            let mut rows = truth.lock();
            served.clone_from(&rows);
            let Some(way) = outside.failure(&outside.keb_failures) else {
                let id = request.path.rsplit('/').next().filter(|_| request.method == "DELETE")?;
                rows.iter_mut().find(|row| row["instanceID"] == id)?["status"]["state"] = "deprovisioned".into();
                return None;
            };
            Some(match way {
                1 if request.method == "GET" => {
                    Reply::json(200, json!({"data": [rows[0]], "count": 1, "totalCount": rows.len()}))
                }
                2 if request.method == "GET" => Reply::text(200, "<html>Sign in</html>"),
                _ => Reply::text(500, ""),
            })
        });
        let namespace = stage.plane.namespace();
        let params = json!({
            "shootNamespace": namespace, "runtimeNamespace": namespace, "kebUrl": keb.url,
            "minAge": "0s", "maxDeletes": 250,
        });
        install_chore(&stage.project, "cleanup", params);
        run_often(stage, "cleanup");
        let [shoots, runtimes] = [SHOOTS, RUNTIMES].map(|resource| stage.plane.api(resource, &namespace));
        Self { shoots, runtimes, keb, rows, cases: Vec::new(), closed: Vec::new() }
    }
}

fn has_run_since(stage: &Stage, time: Timestamp) -> bool {
    let Some(term) = stage.journal().term() else { return false };
    let latest = stage.daemon(term.replica).api.get("/v1/runs?chore=cleanup&status=succeeded&limit=1").json();
    latest["items"][0]["startedAt"].as_str().is_some_and(|started| started.parse::<Timestamp>().unwrap() > time)
}

impl Workload for Cleanup {
    fn churn(&mut self, rng: &mut Rng) -> Duration {
        use Standing::*;
        if let Some(case) = self.cases.iter_mut().find(|case| case.standing == Disputed).filter(|_| rng.bool()) {
            let answer = self.shoots.try_patch(&case.name, json!({"metadata": {"labels": {PROTECTION: "true"}}}));
            assert!([200, 404].contains(&answer.status), "{answer:?}");
            case.standing = if answer.status == 200 { Protected } else { Unwanted };
        }
        let number = self.closed.len() + self.cases.len();
        let (name, standing) = (format!("shoot-{number}"), [Protected, Known, Unwanted, Marked, Disputed][number % 5]);
        let state = match standing {
            Known => rng.choice(["succeeded", "provisioning", "suspended", "failed"]),
            Marked => Some("deprovisioning"),
            Protected => rng.bool().then_some("deprovisioning"),
            Unwanted | Disputed => None,
        };
        self.rows.lock().extend(state.map(|state| instance(&name, state)));
        let mut uids = Vec::new();
        // The label of a disputed Shoot may rightly come too late for its Runtime.
        if standing != Disputed {
            uids.push(uid(&self.runtimes.create(runtime(&name, &name))));
        }
        let label = if standing == Protected { "true" } else { "false" };
        uids.push(uid(&self.shoots.create(json!({"metadata": {"name": name, "labels": {PROTECTION: label}}}))));
        self.cases.push(Case { name, standing, uids });
        Duration::from_millis(500)
    }

    fn audit(&mut self, stage: &Stage, round: &Round) -> Vec<String> {
        // That a Shoot is still there proves nothing until cleanup has met it.
        let unmet = (!has_run_since(stage, round.churned_until)).then(|| "cleanup has not run since the churn".into());
        let (stored, asked) = ([uids(&self.shoots), uids(&self.runtimes)].concat(), self.keb.deprovisioned());
        let complain = |Case { name, standing, uids }: &Case| {
            let left = uids.iter().filter(|uid| stored.contains(uid)).count();
            let was_asked = asked.contains(&format!("instance-of-{name}"));
            match standing {
                Standing::Protected | Standing::Known => {
                    (left < uids.len() || was_asked).then(|| format!("cleanup removed a {standing:?} Shoot, {name}"))
                }
                _ => (left > 0 || was_asked != (*standing == Standing::Marked))
                    .then(|| format!("cleanup has not dealt with {name}, which is {standing:?}")),
            }
        };
        self.cases.iter().filter_map(complain).chain(unmet).collect()
    }

    /// Clears the Shoots away, and KEB's rows only after them, so that a long run stays small.
    fn close(&mut self, stage: &Stage) {
        for api in [&self.shoots, &self.runtimes] {
            stage.plane.client.send("DELETE", &api.path, &[], "").ok();
        }
        *self.rows.lock() = strangers(2);
        self.closed.extend(self.cases.drain(..).map(|case| case.standing));
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        let count = |wanted| self.closed.iter().filter(|standing| **standing == wanted).count();
        vec![
            ("protected Shoots", count(Standing::Protected)),
            ("Shoots that KEB knows", count(Standing::Known)),
            ("Shoots that cleanup had to remove", count(Standing::Unwanted) + count(Standing::Marked)),
        ]
    }
}
