//! The fields of a cron expression, matched on the wall clock.
//!
//! This is the one user of the `cron` crate, which reads an expression differently from a CronJob: it numbers Sunday
//! as 1, ANDs the day fields and refuses some steps. So it gets plain numeric ranges, and holds the resulting sets.

use cron::TimeUnitSpec;
use jiff::civil::{Date, DateTime, Time};

/// The longest wait for a date that exists: 29 February, across a year such as 2100.
const MAX_DAYS_AHEAD: usize = 8 * 366;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Debug, Clone)]
pub struct Pattern {
    pub sets: cron::Schedule,
    /// Both day fields are restricted, so either may match.
    pub either_day: bool,
    /// The schedule is a rhythm rather than a time of day, so it ignores changes of the clock.
    pub wildcard_hour: bool,
}

impl Pattern {
    /// Takes five or six fields in lower case.
    pub fn parse(expression: &str) -> Result<Self, String> {
        let fields: Vec<&str> = expression.split_whitespace().collect();
        let [second, minute, hour, day, month, weekday] = match fields[..] {
            [minute, hour, day, month, weekday] => ["0", minute, hour, day, month, weekday],
            _ => fields.as_slice().try_into().map_err(|_| {
                format!(
                    "it needs five fields (minute, hour, day of month, month, day of week), \
                     or six with seconds first, but it has {}",
                    fields.len()
                )
            })?,
        };
        let (hours, days, weekdays) = (HOUR.terms(hour)?, DAY.terms(day)?, WEEKDAY.terms(weekday)?);
        let weekday_numbers = weekdays.iter().flat_map(|term| (term.first..=term.last).step_by(term.step as usize));
        let numeric = [
            ranges(&SECOND.terms(second)?),
            ranges(&MINUTE.terms(minute)?),
            ranges(&hours),
            ranges(&days),
            ranges(&MONTH.terms(month)?),
            weekday_numbers.map(|number| (number % 7 + 1).to_string()).collect::<Vec<_>>().join(","),
        ];
        let sets: cron::Schedule = numeric.join(" ").parse().map_err(|error: cron::error::Error| error.to_string())?;
        let is_open = |terms: &[Term]| terms.iter().any(|term| term.star && term.step == 1);
        let pattern = Self {
            either_day: !is_open(&days) && !is_open(&weekdays),
            wildcard_hour: hours.iter().any(|term| term.star) || sets.hours().count() == 24,
            sets,
        };
        match pattern.first_from(DateTime::constant(2000, 1, 1, 0, 0, 0, 0)) {
            Some(_) => Ok(pattern),
            None => Err("it would never fire, because none of its months has such a day".into()),
        }
    }

    /// The first match at or after `start`.
    pub fn first_from(&self, start: DateTime) -> Option<DateTime> {
        let dates = std::iter::successors(Some(start.date()), |date| date.tomorrow().ok()).take(MAX_DAYS_AHEAD);
        dates.filter(|date| self.matches(*date)).find_map(|date| {
            let earliest = if date == start.date() { start.time() } else { Time::midnight() };
            Some(date.to_datetime(self.first_time_from(earliest)?))
        })
    }

    fn matches(&self, date: Date) -> bool {
        let day = self.sets.days_of_month().includes(date.day() as u32);
        let weekday = self.sets.days_of_week().includes(date.weekday().to_sunday_one_offset() as u32);
        self.sets.months().includes(date.month() as u32)
            && if self.either_day { day || weekday } else { day && weekday }
    }

    fn first_time_from(&self, start: Time) -> Option<Time> {
        let (start_hour, start_minute) = (start.hour() as u32, start.minute() as u32);
        self.sets.hours().range(start_hour..).find_map(|hour| {
            self.sets.minutes().range(if hour == start_hour { start_minute } else { 0 }..).find_map(|minute| {
                let earliest = if (hour, minute) == (start_hour, start_minute) { start.second() as u32 } else { 0 };
                let second = self.sets.seconds().range(earliest..).next()?;
                Time::new(hour as i8, minute as i8, second as i8, 0).ok()
            })
        })
    }
}

/// One item of a field's list.
struct Term {
    first: u32,
    last: u32,
    step: u32,
    star: bool,
}

fn ranges(terms: &[Term]) -> String {
    let range = |Term { first, last, step, .. }: &Term| {
        if *step > last - first { first.to_string() } else { format!("{first}-{last}/{step}") }
    };
    terms.iter().map(range).collect::<Vec<_>>().join(",")
}

struct Unit {
    name: &'static str,
    min: u32,
    /// Where `*` and an open step end.
    end: u32,
    max: u32,
    words: &'static [&'static str],
}

const SECOND: Unit = Unit { name: "second", min: 0, end: 59, max: 59, words: &[] };
const MINUTE: Unit = Unit { name: "minute", min: 0, end: 59, max: 59, words: &[] };
const HOUR: Unit = Unit { name: "hour", min: 0, end: 23, max: 23, words: &[] };
const DAY: Unit = Unit { name: "day of month", min: 1, end: 31, max: 31, words: &[] };
const MONTH: Unit = Unit { name: "month", min: 1, end: 12, max: 12, words: &MONTHS };
const WEEKDAY: Unit = Unit { name: "day of week", min: 0, end: 6, max: 7, words: &WEEKDAYS };

impl Unit {
    fn terms(&self, field: &str) -> Result<Vec<Term>, String> {
        let items: Vec<&str> = field.split(',').filter(|item| !item.is_empty()).collect();
        if items.is_empty() {
            return Err(format!("the {} is empty", self.name));
        }
        items.into_iter().map(|item| self.term(item)).collect()
    }

    fn term(&self, item: &str) -> Result<Term, String> {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        // A CronJob reads `*-5` as `*`.
        let star = matches!(range.split('-').next(), Some("*" | "?"));
        let (first, last) = match range.split_once('-') {
            _ if star => (self.min, self.end),
            Some((first, last)) => match (self.number(first)?, self.number(last)?) {
                // In `sat-sun`, Sunday is the 7.
                (first @ 1.., 0) if self.max > self.end => (first, self.max),
                bounds => bounds,
            },
            None => {
                self.number(range).map(|first| (first, if step.is_some() { self.end.max(first) } else { first }))?
            }
        };
        if first > last {
            return Err(format!("the {} range `{range}` runs backwards: split it in two", self.name));
        }
        let step = step.map_or(Some(1), |step| step.parse().ok().filter(|step| *step > 0));
        let step = step.ok_or_else(|| format!("the step in `{item}` must be a whole number above 0"))?;
        Ok(Term { first, last, step, star })
    }

    fn number(&self, text: &str) -> Result<u32, String> {
        let is_word = |word: &&str| text.len() >= 3 && word.to_lowercase().starts_with(text);
        let number = text.parse().ok().or_else(|| Some(self.min + self.words.iter().position(is_word)? as u32));
        number.filter(|number| (self.min..=self.max).contains(number)).ok_or_else(|| {
            let example = self.words.get(1).map(|word| format!(", or a name such as {}", &word[..3]));
            let Self { name, min, max, .. } = self;
            format!("the {name} must be from {min} to {max}{}, but it is `{text}`", example.unwrap_or_default())
        })
    }
}
