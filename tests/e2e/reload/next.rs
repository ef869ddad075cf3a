//! `kubechore next`.

use crate::support::Project;

#[test]
fn slots_are_printed_one_a_line_in_the_zone() {
    let args = ["next", "30 2 * * *", "--time-zone=Europe/Berlin", "--from=2030-03-30", "--count=3"];
    let slots = Project::offline().cli(&args).success().stdout;
    assert_eq!(slots, "2030-03-30T02:30:00+01:00\n2030-03-31T03:00:00+02:00\n2030-04-01T02:30:00+02:00\n");
}

#[test]
fn a_bad_schedule_zone_or_time_is_wrong_usage() {
    let project = Project::offline();
    project.cli(&["next", "0 0 31 4 *"]).exits(2).says("never fire");
    project.cli(&["next", "@daily", "--time-zone=Berlin"]).exits(2).says("Europe/Berlin");
    project.cli(&["next", "@daily", "--from=tomorrow"]).exits(2).says("not a time");
}
