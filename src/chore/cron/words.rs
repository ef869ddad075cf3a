//! A cron pattern in plain words.

use cron::TimeUnitSpec;

use super::pattern::{MONTHS, Pattern, WEEKDAYS};

pub fn describe(pattern: &Pattern, zone: &str) -> String {
    let sets = &pattern.sets;
    let (seconds, minutes, hours) = (values(sets.seconds()), values(sets.minutes()), values(sets.hours()));
    let days = days(pattern);
    if hours.len() * minutes.len() <= 4 && seconds.len() == 1 {
        let second = if seconds[0] == 0 { String::new() } else { format!(":{:02}", seconds[0]) };
        let time = |hour: &u32, minute: &u32| format!("{hour:02}:{minute:02}{second}");
        let times = hours.iter().flat_map(|hour| minutes.iter().map(move |minute| time(hour, minute))).collect();
        return format!("{} at {} ({zone})", days.as_deref().unwrap_or("every day"), sentence(times));
    }
    let mut parts = Vec::new();
    if seconds != [0] {
        parts.push(rhythm(&seconds, "second", 60));
    }
    // A finer rhythm already says that every minute, or every hour, takes part.
    let has_rhythm = |parts: &[String]| parts.iter().any(|part| part.starts_with("every"));
    if !(minutes.len() == 60 && has_rhythm(&parts)) {
        parts.push(rhythm(&minutes, "minute", 60));
    }
    if !(hours.len() == 24 && has_rhythm(&parts)) {
        parts.push(rhythm(&hours, "hour", 24));
    }
    let zone = if hours.len() < 24 || days.is_some() { format!(" ({zone})") } else { String::new() };
    parts.extend(days);
    parts.join(", ") + zone.as_str()
}

fn values(set: &impl TimeUnitSpec) -> Vec<u32> {
    set.iter().collect()
}

/// `None` for every day.
fn days(pattern: &Pattern) -> Option<String> {
    let sets = &pattern.sets;
    let (days, weekdays, months) = (values(sets.days_of_month()), values(sets.days_of_week()), values(sets.months()));
    let by_number = (days.len() < 31).then(|| format!("on day {} of the month", runs(&days, |day| day.to_string())));
    let by_name =
        (weekdays.len() < 7).then(|| format!("on {}", runs(&weekdays, |day| WEEKDAYS[day as usize - 1].into())));
    let days = match (by_number, by_name) {
        (Some(by_number), Some(by_name)) => Some(format!("{by_number} and {by_name}")),
        _ if pattern.either_day => None,
        (by_number, by_name) => by_number.or(by_name),
    };
    if months.len() == 12 {
        return days;
    }
    let months = runs(&months, |month| MONTHS[month as usize - 1].into());
    Some(format!("{} in {months}", days.as_deref().unwrap_or("every day")))
}

fn rhythm(values: &[u32], unit: &str, size: u32) -> String {
    let step = values.get(1).copied().unwrap_or(size);
    let even = step < size && size.is_multiple_of(step) && values.iter().copied().eq((0..size).step_by(step as usize));
    match (even, step) {
        (true, 1) => format!("every {unit}"),
        (true, _) => format!("every {step} {unit}s"),
        _ => format!("{} {unit} {}", if unit == "hour" { "in" } else { "at" }, runs(values, |value| value.to_string())),
    }
}

/// Such as "1, 3 and 5 to 9".
fn runs(values: &[u32], name: impl Fn(u32) -> String) -> String {
    let run = |run: &[u32]| match *run {
        [first, _, .., last] => vec![format!("{} to {}", name(first), name(last))],
        _ => run.iter().copied().map(&name).collect(),
    };
    sentence(values.chunk_by(|left, right| left + 1 == *right).flat_map(run).collect())
}

fn sentence(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}
