//! What one chore has changed, and how often it has failed, in each minute of the last hour.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::chore::brakes::Cost;

const MINUTES: i64 = 60;

/// The real runs that ended in one minute. The present one also has those that have gone on for a while.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Minute {
    #[schema(value_type = String)]
    pub start: Timestamp,
    /// The deletes are among these.
    pub writes: u64,
    pub deletes: u64,
    pub failures: u64,
}

/// The oldest comes first, and quiet minutes are left out.
#[derive(Debug, Clone, Default)]
pub struct Activity(VecDeque<Minute>);

impl Activity {
    pub fn add(&mut self, now: Timestamp, cost: Cost, has_failed: bool) {
        let start = Timestamp::from_second(now.as_second() / 60 * 60).unwrap_or(now);
        let known = self.0.pop_back_if(|last| last.start == start);
        let Minute { writes, deletes, failures, .. } =
            known.unwrap_or(Minute { start, writes: 0, deletes: 0, failures: 0 });
        let failures = failures + u64::from(has_failed);
        self.0.push_back(Minute { start, writes: writes + cost.writes, deletes: deletes + cost.deletes, failures });
        if self.0.len() > MINUTES as usize {
            self.0.pop_front();
        }
    }

    pub fn last_hour(&self, now: Timestamp) -> Vec<Minute> {
        self.0.iter().filter(|minute| now.duration_since(minute.start).as_mins() < MINUTES).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_add_up_by_the_minute_and_count_for_an_hour() {
        let (mut activity, at) = (Activity::default(), |second| Timestamp::from_second(second).unwrap());
        activity.add(at(0), Cost::WRITE, false);
        activity.add(at(60), Cost::DELETE, false);
        activity.add(at(119), Cost::WRITE, true);
        assert_eq!(activity.last_hour(at(3599)).len(), 2);
        assert_eq!(activity.last_hour(at(3600)), [Minute { start: at(60), writes: 2, deletes: 1, failures: 1 }]);
    }
}
