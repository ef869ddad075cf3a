//! How far each cron trigger had come.

use jiff::Timestamp;

use super::restore;
use crate::fleet::instant;
use crate::support::{Project, control_plane};

/// The release stopped on 2025-06-11, just after it ran a slot of `done`, whose next slot is in 2080.
/// No slot is caught up after ten years, so from June 2035 on a repeat of that one can no longer show here.
const TIMER: &str = r#"
triggers:
  - {name: done, cron: "@every 486000h", catchUpWithin: 3650d}
  - {name: missed, cron: "0 0 1 1 *", timeZone: Europe/Berlin, catchUpWithin: 400d}"#;

#[test]
fn a_missed_slot_is_caught_up_and_a_finished_one_is_not_repeated() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    restore(kube, &project, "stored/slots.yaml");
    let daemon = project.chore("timer", TIMER, "1").serve(&[]);

    // A trigger with no stored slot catches up nothing, so this run shows that the slot was read.
    let caught_up = daemon.await_run("timer", |run| run["trigger"] == "missed");
    let today = Timestamp::now().in_tz("Europe/Berlin").unwrap();
    let new_year = today.first_of_year().unwrap().start_of_day().unwrap();
    assert_eq!(instant(&caught_up["scheduledAt"]), new_year.timestamp());
    assert_eq!(caught_up["status"], "succeeded");

    // A requested run waits its turn behind any slot that is still to run.
    daemon.run("timer", "").ok();
    let slots: Vec<_> = daemon.runs("timer").into_iter().filter(|run| run["event"] == "cron").collect();
    assert_eq!(slots, [caught_up]);
}
