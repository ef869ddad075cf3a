//! No ClusterSet's cap is passed.
//!
//! Only this workload frees room, and it counts the usage just before it does. So it sees every peak.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Round, Workload};
use crate::admission::k3k::cluster;
use crate::faults::stage::Stage;
use crate::fleet::{install_chore, text};
use crate::support::{Api, eventually};

const CAP: u64 = 6;
const RACERS: usize = 3;
/// A failed create may hold its room for a while, but one name counts once, so few names leave some room.
const NAMES: u32 = 7;

pub struct Quota {
    clusters: Api,
    sets: Api,
    peak: u64,
    admitted: usize,
    refused: usize,
}

impl Quota {
    pub fn new(stage: &Stage) -> Self {
        install_chore(&stage.project, "clusterset", json!({}));
        let namespace = stage.plane.namespace();
        let [clusters, sets] = ["clusters.k3k.io", "clustersets.k3k.io"].map(|it| stage.plane.api(it, &namespace));
        sets.create(json!({"metadata": {"name": "team"}, "spec": {"maxLimits": {"cpu": CAP}}}));
        Self { clusters, sets, peak: 0, admitted: 0, refused: 0 }
    }

    fn count(&mut self) -> (Vec<Value>, u64) {
        let stored = self.clusters.list();
        let used = stored.iter().map(|cluster| 1 + cluster["spec"]["agents"].as_u64().unwrap()).sum();
        self.peak = self.peak.max(used);
        (stored, used)
    }
}

/// One cpu for its server, and one for each agent.
fn sized(name: &str, agents: u64) -> Value {
    cluster(name, json!({"agents": agents, "clusterLimit": {"serverLimit": {"cpu": 1}, "workerLimit": {"cpu": 1}}}))
}

impl Workload for Quota {
    fn prepare(&mut self, stage: &Stage) {
        let path = format!("{}?dryRun=All", self.clusters.path);
        eventually("the webhook to answer", || {
            let body = stage.plane.client.post(&path, sized("probe", CAP)).body;
            body.contains("no room") || stage.daemon(0).runs("clusterset").iter().any(|run| run["trigger"] == "quota")
        });
    }

    fn churn(&mut self, rng: &mut Rng) -> Duration {
        let (stored, _) = self.count();
        let clusters = &self.clusters;
        let answers = thread::scope(|scope| {
            let racers = [(); RACERS].map(|()| {
                let name = format!("cluster-{}", rng.u32(..NAMES));
                let agents = stored.iter().find(|it| it["metadata"]["name"] == name).map(|it| &it["spec"]["agents"]);
                scope.spawn(move || match agents.and_then(Value::as_u64) {
                    Some(agents) => clusters.try_patch(&name, json!({"spec": {"agents": agents + 1}})),
                    None => clusters.try_create(sized(&name, 0)),
                })
            });
            racers.map(|racer| racer.join().unwrap())
        });
        let refused = answers.iter().filter(|answer| answer.body.contains("no room")).count();
        self.refused += refused;
        self.admitted += answers.iter().filter(|answer| answer.status < 300).count();
        if let Some(cluster) = rng.choice(self.count().0).filter(|_| refused > 0) {
            self.clusters.try_delete(text(&cluster["metadata"]["name"]));
        }
        Duration::from_millis(700)
    }

    fn audit(&mut self, _: &Stage, _: &Round) -> Vec<String> {
        let (_, used) = self.count();
        let summary = self.sets.get("team").unwrap()["status"]["summary"].take();
        let passed = (self.peak > CAP).then(|| format!("the quota of {CAP} was passed: {} were in use", self.peak));
        let is_stale = summary != format!("cpu {used}/{CAP}");
        passed
            .into_iter()
            .chain(is_stale.then(|| format!("the set reports {summary}, but {used} are in use")))
            .collect()
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        vec![("Clusters admitted or grown", self.admitted), ("Clusters refused for lack of room", self.refused)]
    }
}
