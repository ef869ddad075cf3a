//! Times and durations.

use std::cmp::Ordering;
use std::fmt;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};
use rhai::{Array, Dynamic};

use super::Api;
use super::ordering::bind_ordered;
use crate::duration;
use crate::script::error::{Throws, invalid, quote};
use crate::script::host::Host;
use crate::script::run::host;
use crate::script::{limits, memory, show};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const MAX_FORMAT_BYTES: usize = 200;

/// An instant. Its zone only decides how its parts are read.
#[derive(Debug, Clone)]
pub struct Time(Zoned);

impl Time {
    /// Cut to the precision of its text, so that it equals itself once stored and read back.
    pub fn utc(instant: Timestamp) -> Self {
        Self(Timestamp::from_microsecond(instant.as_microsecond()).unwrap_or(instant).to_zoned(TimeZone::UTC))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let wrong = |_| format!("{} is not a time: write it like 2026-01-02T15:04:05Z", quote(text));
        text.parse().map(Self::utc).map_err(wrong)
    }

    pub fn timestamp(&self) -> Timestamp {
        self.0.timestamp()
    }

    pub fn rfc3339(&self) -> String {
        format!("{:.0}", self.0.timestamp())
    }

    fn nanos(&self) -> i128 {
        self.0.timestamp().as_nanosecond()
    }

    fn moved(&self, nanos: i128) -> Throws<Self> {
        let instant = self.0.timestamp().checked_add(span(Some(nanos))?);
        Ok(Self(instant.map_err(|_| invalid("the time is out of range"))?.to_zoned(self.0.time_zone().clone())))
    }

    fn format(&self, pattern: &str) -> Throws<String> {
        if pattern.len() > MAX_FORMAT_BYTES {
            return Err(invalid(format!("a time format may have at most {MAX_FORMAT_BYTES} bytes")));
        }
        jiff::fmt::strtime::format(pattern, &self.0).map_err(|error| invalid(format!("bad time format: {error}")))
    }
}

/// `MicroTime` fields demand exactly six digits, and `Time` fields accept them.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.0.timestamp())
    }
}

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.nanos() == other.nanos()
    }
}

impl Eq for Time {}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos().cmp(&other.nanos())
    }
}

pub fn now() -> Throws<Time> {
    Ok(Time::utc(*host(Host::now)?))
}

/// A duration, or its text.
pub fn to_duration(value: Dynamic) -> Throws<SignedDuration> {
    value.try_cast_result().or_else(|value: Dynamic| match value.as_immutable_string_ref() {
        Ok(text) => duration::parse_signed(&text).map_err(invalid),
        Err(_) => Err(invalid(format!("a duration is text such as \"30s\", not {}", show::type_name(&value)))),
    })
}

fn to_time(value: Dynamic) -> Throws<Time> {
    value.try_cast_result().or_else(|value: Dynamic| match value.as_immutable_string_ref() {
        Ok(text) => Time::parse(&text).map_err(invalid),
        Err(_) => Err(invalid(format!("a time is text such as 2026-01-02T15:04:05Z, not {}", show::type_name(&value)))),
    })
}

fn parse_time(text: &str, patterns: Array) -> Throws<Time> {
    let mut problems = Vec::new();
    for pattern in patterns {
        limits::tick()?;
        let pattern = pattern.into_string().map_err(|found| invalid(format!("a time format is text, not {found}")))?;
        // A mistake in the pattern shows here, and so is not blamed on the text.
        Time::utc(Timestamp::UNIX_EPOCH).format(&pattern)?;
        match read_by_pattern(text, &pattern) {
            Ok(time) => return Ok(time),
            Err(problem) => problems.push(format!("by {} {problem}", quote(&pattern))),
        }
    }
    if problems.is_empty() {
        return Err(invalid("`parse_time` needs a pattern, such as %Y-%m-%d"));
    }
    Err(invalid(format!("{} is not a time: {}", quote(text), problems.join("; "))))
}

/// The library's own errors may quote a part of the text, and a part of a Secret would not be masked.
fn read_by_pattern(text: &str, pattern: &str) -> Result<Time, &'static str> {
    let parts = jiff::fmt::strtime::parse(pattern, text).map_err(|_| "it doesn't fit")?;
    if parts.iana_time_zone().is_some() || parts.timestamp().is_some() {
        return Err("it has a zone's name or a Unix time, which this can't read: use `%z`, or `unix_time`");
    }
    let civil = parts.to_datetime().map_err(|_| "it lacks a year, a month or a day, or there is no such day")?;
    if civil.year() < 1000 {
        return Err("its year needs four digits");
    }
    parts.offset().unwrap_or(Offset::UTC).to_timestamp(civil).map(Time::utc).map_err(|_| "it is out of range")
}

fn span(nanos: Option<i128>) -> Throws<SignedDuration> {
    let seconds = nanos.and_then(|nanos| i64::try_from(nanos / NANOS_PER_SECOND).ok());
    let (nanos, seconds) = nanos.zip(seconds).ok_or_else(|| invalid("the duration is out of range"))?;
    Ok(SignedDuration::new(seconds, (nanos % NANOS_PER_SECOND) as i32))
}

fn step(length: SignedDuration) -> Throws<i128> {
    Some(length.as_nanos()).filter(|nanos| *nanos > 0).ok_or_else(|| invalid("this needs a duration above zero"))
}

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<Time>("Time").set_custom_type::<SignedDuration>("Duration");
    declare_times(api);
    declare_durations(api);
}

fn declare_times(api: &mut Api) {
    api.declare(
        "now() -> Time",
        "The present time. In an object, in state or in `${…}` a time becomes UTC text with six digits after the \
         seconds, which suits both `Time` and `MicroTime` fields.",
    )
    .example(r#"now() > time("2026-01-01T00:00:00Z")"#, "true")
    .bind(now);

    api.declare(
        "time(text) -> Time",
        "Reads an RFC 3339 time, to the microsecond. It throws on anything else, a missing field included.",
    )
    .example(r#"time("2026-03-02T12:00:00+01:00")"#, r#""2026-03-02T11:00:00.000000Z""#)
    .bind(to_time);

    api.declare(
        "parse_time(text, patterns) -> Time",
        "Reads a time by a `strftime` pattern, or by the first in an array that fits the whole text. Without `%z` \
         (`+0100`) or `%:z` (`+01:00`) the time is UTC, and a date alone is its midnight. It throws on a year before 1000, which is likelier a short \
         year or a day.",
    )
    .yielding()
    .example(r#"parse_time("17.1.2030", ["%Y-%m-%d", "%d.%m.%Y"])"#, r#""2030-01-17T00:00:00.000000Z""#)
    .bind(|text: &str, pattern: &str| parse_time(text, vec![pattern.into()]))
    .bind(parse_time);

    api.declare("unix_time(seconds) -> Time", "The time that many seconds after 1970 began.")
        .example("unix_time(86400)", r#""1970-01-02T00:00:00.000000Z""#)
        .bind(|seconds: i64| Time::utc(Timestamp::UNIX_EPOCH).moved(i128::from(seconds) * NANOS_PER_SECOND));

    let operators = api
        .declare(
            "Time operators",
            "A time plus or minus a duration is a time, and a time minus a time is a duration. Comparisons, `min` and \
             `max` work. `==` also accepts the text of a time; `<` and its kin throw on anything but a time.",
        )
        .example(r#"now() - time("2026-03-01T09:00:00Z") > duration("24h")"#, "true");
    bind_ordered(operators, Time::parse, Time::to_string)
        .named("+")
        .bind(|time: Time, length: SignedDuration| time.moved(length.as_nanos()))
        .bind(|length: SignedDuration, time: Time| time.moved(length.as_nanos()))
        .named("-")
        .bind(|time: Time, length: SignedDuration| time.moved(-length.as_nanos()))
        .bind(|a: Time, b: Time| span(Some(a.nanos() - b.nanos())));

    let mut parts = api
        .declare(
            "Time properties",
            "`year`, `month`, `day`, `hour`, `minute`, `second`, `weekday` (`Mon` to `Sun`) and `unix` (seconds).",
        )
        .example(
            r#"let at = time("2026-03-02T09:30:00Z");
[at.year, at.hour, at.weekday, at.unix]"#,
            r#"[2026, 9, "Mon", 1772443800]"#,
        );
    type Part = fn(&Zoned) -> i64;
    let numbers: [(&str, Part); 7] = [
        ("get$year", |time| time.year().into()),
        ("get$month", |time| time.month().into()),
        ("get$day", |time| time.day().into()),
        ("get$hour", |time| time.hour().into()),
        ("get$minute", |time| time.minute().into()),
        ("get$second", |time| time.second().into()),
        ("get$unix", |time| time.timestamp().as_second()),
    ];
    for (name, part) in numbers {
        parts = parts.named(name).bind(move |time: &mut Time| part(&time.0));
    }
    parts.named("get$weekday").bind(|time: &mut Time| time.format("%a"));

    api.declare("time.in_zone(zone) -> Time", "The same instant, with its properties and `format` in that time zone.")
        .example(r#"time("2026-03-02T09:30:00Z").in_zone("Asia/Tokyo").hour"#, "18")
        .bind(|time: &mut Time, zone: &str| -> Throws<Time> {
            let unknown = |_| invalid(format!("{} is not a time zone: use a name like Europe/Berlin", quote(zone)));
            // The database caches zones for the whole process.
            let found = memory::uncounted(|| TimeZone::get(zone).map_err(drop));
            Ok(Time(time.0.with_time_zone((*found).clone().map_err(unknown)?)))
        });

    api.declare("time.format(pattern) -> string", "Formats a time with `strftime` directives.")
        .example(r#"time("2026-03-02T09:30:00Z").format("backup-%Y%m%d")"#, r#""backup-20260302""#)
        .bind(|time: &mut Time, pattern: &str| time.format(pattern));

    api.declare("time.rfc3339() -> string", "The time in UTC and whole seconds, as `kubectl` shows it.")
        .example(r#"time("2026-03-02T10:30:00.5+01:00").rfc3339()"#, r#""2026-03-02T09:30:00Z""#)
        .bind(|time: &mut Time| time.rfc3339());

    api.declare(
        "value.truncate(step)",
        "A duration cut to a multiple of `step`, or a time cut to such a multiple since 1970 began in UTC.",
    )
    .example(
        r#"[time("2026-03-02T09:30:00Z").truncate(duration("1h")), duration("100s").truncate(duration("1m"))]"#,
        r#"["2026-03-02T09:00:00.000000Z", "1m"]"#,
    )
    .bind(|time: &mut Time, length: SignedDuration| time.moved(-time.nanos().rem_euclid(step(length)?)))
    .bind(|whole: SignedDuration, length: SignedDuration| {
        span(Some(whole.as_nanos() - whole.as_nanos() % step(length)?))
    });
}

fn declare_durations(api: &mut Api) {
    type Span = SignedDuration;

    api.declare("duration(text) -> Duration", "Reads a duration such as `30s`, `1h30m` or `7d`. A day is 24 hours.")
        .example(r#"duration("90m")"#, r#""1h30m""#)
        .bind(to_duration);

    let operators = api
        .declare(
            "Duration operators",
            "`+` and `-` with a duration, `*` and `/` with an int, and `/` with a duration, which gives a float. They \
             compare as times do.",
        )
        .example(r#"[duration("1s") * 90, duration("1d") / duration("16h")]"#, r#"["1m30s", 1.5]"#);
    bind_ordered(operators, duration::parse_signed, |length| duration::format_signed(*length))
        .named("+")
        .bind(|a: Span, b: Span| span(Some(a.as_nanos() + b.as_nanos())))
        .named("-")
        .bind(|a: Span, b: Span| span(Some(a.as_nanos() - b.as_nanos())))
        .bind(|length: Span| span(Some(-length.as_nanos())))
        .named("*")
        .bind(|length: Span, factor: i64| span(length.as_nanos().checked_mul(factor.into())))
        .bind(|factor: i64, length: Span| span(length.as_nanos().checked_mul(factor.into())))
        .named("/")
        .bind(|length: Span, divisor: i64| span(length.as_nanos().checked_div(divisor.into())))
        .bind(|a: Span, b: Span| step(b).map(|b| a.as_nanos() as f64 / b as f64));

    api.declare(
        "Duration properties",
        "The whole length: `millis` and `seconds` as ints, cut toward zero, and `minutes`, `hours` and `days` as floats.",
    )
    .example(r#"[duration("90m").seconds, duration("90m").hours]"#, "[5400, 1.5]")
    .named("get$millis")
    .bind(|length: &mut Span| i64::try_from(length.as_millis()).map_err(|_| invalid("too many millis for an int")))
    .named("get$seconds")
    .bind(|length: &mut Span| length.as_secs())
    .named("get$minutes")
    .bind(|length: &mut Span| length.as_secs_f64() / 60.0)
    .named("get$hours")
    .bind(|length: &mut Span| length.as_secs_f64() / 3600.0)
    .named("get$days")
    .bind(|length: &mut Span| length.as_secs_f64() / 86_400.0);
}
