//! The migration moves every object and loses no Secret, though it deletes the orphans among them.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::{Round, Workload, run_often};
use crate::faults::stage::Stage;
use crate::fleet::install_chore;
use crate::fleet::migrate::Site;

/// So many stay for later rounds. The rest is cleared away, so that a long run stays small.
const KEPT: usize = 10;

pub struct Migration {
    site: Site,
    names: Vec<String>,
    made: usize,
    orphans: usize,
}

impl Migration {
    pub fn new(stage: &Stage) -> Self {
        let site = Site::on(&stage.plane);
        let params = json!({"namespace": site.project.namespace, "oldControllerStopped": true, "deleteOrphans": true});
        install_chore(&stage.project, "migrate", params);
        run_often(stage, "migrate");
        Self { site, names: Vec::new(), made: 0, orphans: 0 }
    }
}

impl Workload for Migration {
    fn churn(&mut self, rng: &mut Rng) -> Duration {
        if rng.u8(..4) == 0 {
            self.orphans += 1;
            self.site.add_secret(&format!("orphan-{}", self.orphans), "nobody");
        } else {
            self.made += 1;
            let name = format!("cluster-{}", self.made);
            // In the other order, the Secret would be an orphan for a moment.
            self.site.old.create(self.site.object(&name));
            self.site.add_secret(&format!("kubeconfig-{name}"), &name);
            self.names.push(name);
        }
        Duration::from_millis(500)
    }

    fn audit(&mut self, _: &Stage, _: &Round) -> Vec<String> {
        let Site { old, new, secrets, .. } = &self.site;
        let (old, new, secrets) = (old.names(), new.list(), secrets.names());
        let mut complaints: Vec<_> = old.iter().map(|name| format!("{name} is not migrated")).collect();
        for name in &self.names {
            let spec = &self.site.object(name)["spec"];
            if !old.contains(name) && !new.iter().any(|it| it["metadata"]["name"] == *name && it["spec"] == *spec) {
                complaints.push(format!("the migration lost {name}"));
            }
            if !secrets.contains(&format!("kubeconfig-{name}")) {
                complaints.push(format!("the migration lost the Secret of {name}"));
            }
        }
        complaints.extend(secrets.iter().filter(|it| it.starts_with("orphan-")).map(|it| format!("{it} is left")));
        complaints
    }

    fn close(&mut self, _: &Stage) {
        for name in self.names.drain(..self.names.len().saturating_sub(KEPT)) {
            self.site.secrets.try_delete(&format!("kubeconfig-{name}"));
            self.site.new.try_delete(&name);
        }
    }

    fn tally(&self, _: &Stage) -> Vec<(&'static str, usize)> {
        vec![("migrated objects with a Secret", self.made), ("orphaned Secrets", self.orphans)]
    }
}
