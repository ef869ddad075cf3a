//! `kubechore next`: the coming slots of a schedule.

use std::process::ExitCode;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::args::{self, Global, Output, Usage};
use crate::chore::cron;
use crate::chore::cron::Schedule;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the next slots of a cron schedule
    Next {
        /// The schedule in quotes, such as "*/5 * * * *" or "@every 30s"
        #[arg(value_name = "EXPR")]
        expression: String,
        /// An IANA time zone
        #[arg(long, env = "KUBECHORE_TIME_ZONE", default_value = "UTC", value_name = "ZONE")]
        time_zone: String,
        /// Start after this time. Without an offset, it is in the time zone [default: now]
        #[arg(long, env = "KUBECHORE_FROM", value_name = "TIME")]
        from: Option<String>,
        /// How many slots to print
        #[arg(long, env = "KUBECHORE_COUNT", default_value_t = 5, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
        count: u32,
    },
}

pub fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    let Command::Next { expression, time_zone, from, count } = command;
    let schedule = Schedule::parse(&expression, &time_zone).map_err(Usage)?;
    let zone = cron::time_zone(&time_zone).map_err(Usage)?;
    let from = from.map_or_else(|| Ok(Timestamp::now()), |text| parse_time(&text, &zone))?;
    let slots: Vec<String> = std::iter::successors(schedule.next_after(from), |slot| schedule.next_after(*slot))
        .take(count as usize)
        .map(|slot| match zone.to_offset(slot) {
            Offset::UTC => slot.to_string(),
            offset => slot.display_with_offset(offset).to_string(),
        })
        .collect();
    let text = match global.output {
        Output::Text => slots.join("\n"),
        Output::Json => serde_json::to_string_pretty(&slots)?,
    };
    args::print(&format!("{text}\n"));
    Ok(ExitCode::SUCCESS)
}

fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp, Usage> {
    text.parse()
        .or_else(|_| zone.to_timestamp(text.parse()?))
        .map_err(|_| Usage(format!("`{text}` is not a time: write it as 2030-03-31T02:00:00Z or 2030-03-31")))
}
