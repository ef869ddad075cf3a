//! Chores that loop, eat memory, hang, always fail or flood their state, beside those that have to keep their guarantees.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::{Round, Workload, install_own};
use crate::faults::stage::Stage;
use crate::fleet::text;
use crate::support::{Api, Mock};

/// More than the daemon has workers.
const OBJECTS: u32 = 30;
/// Each chore, the kind of error that ends its runs, and what the tally calls that.
const NEIGHBOURS: [(&str, &str, &str); 5] = [
    ("looping", "Timeout", "rounds in which a looping neighbour was ended"),
    ("hungry", "MemoryLimit", "rounds in which a hungry neighbour was ended"),
    ("hung", "Timeout", "rounds in which a hung neighbour was ended"),
    ("failing", "Script", "rounds in which a neighbour kept failing"),
    ("flooding", "LimitExceeded", "rounds in which a neighbour flooded its state"),
];

pub struct Neighbours {
    maps: Api,
    _hung_service: Mock,
    /// By the round's number.
    ended: BTreeSet<(&'static str, usize)>,
}

impl Neighbours {
    pub fn new(stage: &Stage) -> Self {
        let (namespace, hung_service) = (stage.plane.namespace(), Mock::silent());
        let maps = stage.plane.api("configmaps", &namespace);
        for n in 0..OBJECTS {
            maps.create(json!({"metadata": {"name": format!("bait-{n}")}}));
        }
        let on_all = json!({"watch": "configmaps", "namespace": namespace});
        // A loop takes a whole core, and the suite has to get by with two.
        let now_and_then = json!({"cron": "@every 3s"});
        for (name, trigger, limits) in [
            ("looping", &now_and_then, json!({"timeout": "1s"})),
            ("hungry", &on_all, json!({"memory": "48Mi"})),
            ("hung", &on_all, json!({"timeout": "5s"})),
            ("failing", &on_all, json!({})),
            ("flooding", &now_and_then, json!({"stateBytes": "256Ki"})),
        ] {
            let url = format!("{}/", hung_service.url);
            let permissions = json!([{"url": url, "methods": ["GET"]}]);
            let params = json!({"fault": name, "url": url});
            let file = json!({"triggers": [trigger], "limits": limits, "permissions": permissions, "params": params});
            install_own(stage, name, "neighbour.rhai", file);
        }
        Self { maps, _hung_service: hung_service, ended: BTreeSet::new() }
    }
}

impl Workload for Neighbours {
    fn churn(&mut self, rng: &mut Rng) -> Duration {
        self.maps.patch(&format!("bait-{}", rng.u32(..OBJECTS)), json!({"data": {"n": rng.u32(..).to_string()}}));
        Duration::from_millis(500)
    }

    fn audit(&mut self, stage: &Stage, round: &Round) -> Vec<String> {
        let Some(term) = stage.journal().term() else { return Vec::new() };
        let mut complaints = Vec::new();
        for (chore, kind, tally) in NEIGHBOURS {
            let status = stage.daemon(term.replica).api.get(&format!("/v1/chores/{chore}")).json();
            if status["lastRun"]["status"] == "succeeded" {
                complaints.push(format!("{chore} was not stopped"));
            }
            if status["health"] == "failing" && text(&status["failing"][0]["kind"]) == kind {
                self.ended.insert((tally, round.number));
            }
        }
        complaints
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        NEIGHBOURS.map(|(_, _, tally)| (tally, self.ended.iter().filter(|(what, _)| *what == tally).count())).into()
    }
}
