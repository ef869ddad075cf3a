//! Where a cron trigger stands in its schedule, whatever the wall clock does. It reads no clock itself.

use jiff::Timestamp;

use crate::chore::cron::Schedule;
use crate::clock::is_ahead;

pub struct Position {
    /// No slot up to this time is to come.
    passed: Timestamp,
    /// What `passed` was when the clock last went back.
    left_at: Option<Timestamp>,
    last_run: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing is due before this time.
    Wait(Timestamp),
    /// The newest slot that has come.
    Due(Timestamp),
    /// The clock has gone back from this time, and the schedule goes on from where it is now.
    SetBack(Timestamp),
    /// The schedule has no more slots.
    End,
}

impl Position {
    pub fn new(passed: Timestamp, last_run: Option<Timestamp>) -> Self {
        Self { passed, left_at: None, last_run }
    }

    /// Notes that a slot which was due gets a run.
    pub fn run(&mut self, slot: Timestamp) {
        self.last_run = Some(slot);
    }

    pub fn step(&mut self, schedule: &Schedule, now: Timestamp) -> Step {
        if is_ahead(self.passed, now) {
            self.left_at = Some(self.passed);
            return Step::SetBack(std::mem::replace(&mut self.passed, now));
        }
        loop {
            let Some(next) = schedule.next_after(self.passed) else { return Step::End };
            if next > now {
                return Step::Wait(next);
            }
            self.passed = schedule.latest_between(next, now).unwrap_or(next);
            // A clock that was wrong for a moment jumps back to the slot that it left.
            let is_slot_of = |time: Timestamp| self.passed <= time && schedule.next_after(self.passed) > Some(time);
            let is_return = is_ahead(now, next) && self.left_at.is_some_and(is_slot_of);
            if !is_return && self.last_run != Some(self.passed) {
                return Step::Due(self.passed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Map;

    use super::*;
    use crate::chore::TriggerKind;
    use crate::config::chore_file;

    const HOUR: i64 = 3600;
    const DAY: i64 = 24 * HOUR;

    /// The slots that fall due while the clock shows these seconds in turn. Both count from some midnight.
    fn slots(cron: &str, readings: &[i64]) -> Vec<i64> {
        let text = format!("triggers: [{{cron: '{cron}'}}]");
        let spec = chore_file::parse("job", "job.yaml", &text, &Map::new(), &Default::default()).unwrap();
        let TriggerKind::Cron(cron) = &spec.triggers[0].kind else { unreachable!() };
        let at = |second: i64| Timestamp::from_second(20_000 * DAY + second).unwrap();
        let (mut position, mut slots) = (Position::new(at(0), None), Vec::new());
        for reading in readings {
            if let Step::Due(slot) = position.step(&cron.schedule, at(*reading)) {
                position.run(slot);
                slots.push(slot.as_second() - at(0).as_second());
            }
        }
        slots
    }

    #[test]
    fn slots_go_on_after_the_clock_was_ahead_for_a_moment() {
        assert_eq!(slots("* * * * *", &[60, DAY + 61, 64, 120, 180]), [60, DAY + 60, 120, 180]);
        assert_eq!(slots("0 * * * *", &[DAY + 60, 3, HOUR + 100]), [DAY, HOUR]);
    }

    #[test]
    fn slots_go_on_while_the_clock_is_behind_and_none_is_repeated_when_it_returns() {
        assert_eq!(slots("* * * * *", &[60, 61 - DAY, 120 - DAY, 64, 120]), [60, 120 - DAY, 120]);
    }

    #[test]
    fn a_clock_that_is_set_back_across_the_last_slot_does_not_repeat_it() {
        assert_eq!(slots("0 3 * * *", &[3 * HOUR, 2 * HOUR, 3 * HOUR, DAY + 3 * HOUR]), [3 * HOUR, DAY + 3 * HOUR]);
    }

    #[test]
    fn a_small_step_back_repeats_nothing() {
        assert_eq!(slots("@every 1s", &[20, 21, 5, 6, 20, 21, 22]), [20, 21, 22]);
    }
}
