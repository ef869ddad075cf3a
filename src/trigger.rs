//! Turns cron slots and watch events into runs.
