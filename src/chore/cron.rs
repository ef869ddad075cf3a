//! Cron schedules with the meaning that a CronJob gives them.

use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use self::pattern::Pattern;
use crate::diagnostic::closest;
use crate::duration;

mod pattern;
mod words;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Schedule {
    pub expression: String,
    pub time_zone: String,
    zone: TimeZone,
    rule: Rule,
}

#[derive(Debug, Clone)]
enum Rule {
    /// Multiples of this many seconds since the Unix epoch.
    Every(i64),
    Calendar(Box<Pattern>),
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.expression == other.expression && self.time_zone == other.time_zone
    }
}

impl Schedule {
    pub fn parse(expression: &str, time_zone: &str) -> Result<Self, String> {
        let zone = self::time_zone(time_zone)?;
        if expression.len() > 1000 {
            return Err("the schedule is longer than 1,000 characters: use ranges and steps".into());
        }
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let rule = parse_rule(&expression.to_lowercase())
            .map_err(|cause| format!("`{expression}` is not a valid schedule: {cause}"))?;
        Ok(Self { expression, time_zone: zone.iana_name().unwrap_or("UTC").into(), zone, rule })
    }

    /// The first slot strictly after `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = whole_seconds(time);
        match &self.rule {
            Rule::Every(period) => Timestamp::from_second((second.div_euclid(*period) + 1) * period).ok(),
            Rule::Calendar(pattern) => self.next_on_calendar(pattern, Timestamp::from_second(second).ok()?),
        }
    }

    /// The newest slot in `after < slot <= until`.
    pub fn latest_between(&self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let next = |second| self.next_after(Timestamp::from_second(second).ok()?).filter(|slot| *slot <= until);
        // Bisects for the last second that still has a slot ahead, so years of downtime cost a few dozen steps.
        let (mut has_slot, mut has_none) = (whole_seconds(after), whole_seconds(until));
        let mut latest = next(has_slot)?;
        while has_none - has_slot > 1 {
            let middle = has_slot.midpoint(has_none);
            match next(middle) {
                Some(slot) => (latest, has_slot) = (slot, middle),
                None => has_none = middle,
            }
        }
        Some(latest)
    }

    /// The schedule in plain words, such as "every day at 03:00 (Europe/Berlin)".
    pub fn describe(&self) -> String {
        match &self.rule {
            Rule::Every(period) => format!("every {}", duration::format_signed(SignedDuration::from_secs(*period))),
            Rule::Calendar(pattern) => words::describe(pattern, &self.time_zone),
        }
    }

    /// Walks from one change of the zone's offset to the next. Between two, the wall clock and real time agree.
    fn next_on_calendar(&self, pattern: &Pattern, after: Timestamp) -> Option<Timestamp> {
        let (mut in_force_at, mut from) = (after, after.checked_add(SECOND).ok()?);
        loop {
            let offset = self.zone.to_offset(in_force_at);
            let wall_time = pattern.first_from(offset.to_datetime(from))?;
            let slot = offset.to_timestamp(wall_time).ok()?;
            if let Some(change) = self.zone.following(in_force_at).next().filter(|change| change.timestamp() <= slot) {
                let skipped = wall_time < change.offset().to_datetime(change.timestamp());
                if skipped && !pattern.wildcard_hour {
                    return Some(change.timestamp());
                }
                (in_force_at, from) = (change.timestamp(), change.timestamp());
                continue;
            }
            let readings = self.zone.to_ambiguous_timestamp(wall_time).offset();
            let repeated = matches!(readings, AmbiguousOffset::Fold { after, .. } if after == offset);
            if !repeated || pattern.wildcard_hour {
                return Some(slot);
            }
            from = slot.checked_add(SECOND).ok()?;
        }
    }
}

/// A zone from the built-in database, so that every host gives a schedule the same meaning.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    let zones = TimeZoneDatabase::bundled();
    zones.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let names: Vec<String> = zones.available().map(|name| name.to_string()).collect();
        let by_city =
            names.iter().find(|known| known.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
        let typo = || closest(name, names.iter().map(String::as_str).filter(|known| known.contains('/')));
        let shown: String = name.chars().take(60).collect();
        match by_city.map(String::as_str).or_else(typo) {
            Some(right) => format!("`{shown}` is not a time zone: did you mean `{right}`?"),
            None => format!("`{shown}` is not a time zone: use an IANA name, such as Europe/Berlin or UTC"),
        }
    })
}

fn whole_seconds(time: Timestamp) -> i64 {
    time.as_second() - i64::from(time.subsec_nanosecond() < 0)
}

/// A CronJob also takes `.5h`, and units in any order.
fn go_duration(text: &str) -> Option<SignedDuration> {
    let letters: Vec<char> = text.chars().collect();
    let mut parts = letters.chunk_by(|left, right| !left.is_alphabetic() || right.is_alphabetic());
    let parse = |part: &[char]| duration::parse_signed(&format!("0{}", String::from_iter(part))).ok();
    let first = parse(parts.next()?)?;
    parts.try_fold(first, |sum, part| sum.checked_add(parse(part)?))
}

fn parse_rule(expression: &str) -> Result<Rule, String> {
    if let Some(interval) = expression.strip_prefix("@every") {
        let interval = duration::parse_signed(interval).or_else(|error| go_duration(interval.trim()).ok_or(error))?;
        if !interval.is_positive() {
            return Err("the interval must be positive".into());
        }
        if interval > SignedDuration::from_hours(24 * 36_500) {
            return Err("it would never fire".into());
        }
        // A CronJob rounds the same way.
        return Ok(Rule::Every(interval.as_secs().max(1)));
    }
    let fields = match expression {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        "@reboot" => return Err("use the trigger `startup: true`".into()),
        _ if expression.starts_with('@') => {
            return Err("use @yearly, @monthly, @weekly, @daily, @hourly, or @every with an interval".into());
        }
        _ if expression.starts_with("tz=") || expression.starts_with("cron_tz=") => {
            return Err("give the zone on its own, as `timeZone`".into());
        }
        fields => fields,
    };
    Pattern::parse(fields).map(|pattern| Rule::Calendar(Box::new(pattern)))
}

#[cfg(test)]
mod tests;
