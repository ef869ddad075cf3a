//! Cron schedules with the meaning that a CronJob gives them.

use jiff::Timestamp;

#[derive(Debug, Clone, PartialEq)]
pub struct Schedule {
    pub expression: String,
    pub time_zone: String,
}

impl Schedule {
    /// The first slot strictly after `time`.
    pub fn next_after(&self, _time: Timestamp) -> Option<Timestamp> {
        todo!()
    }

    /// The newest slot in `after < slot <= until`.
    pub fn latest_between(&self, _after: Timestamp, _until: Timestamp) -> Option<Timestamp> {
        todo!()
    }

    /// The schedule in plain words, such as "every day at 03:00 (Europe/Berlin)".
    pub fn describe(&self) -> String {
        todo!()
    }
}
