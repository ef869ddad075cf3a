use std::cmp::Ordering;

use croner::parser::{CronParser, FixedTimeRule};
use croner::{CivilDateTime, CronDateTime, CronError, Resolution, Weekday};
use jiff::Zoned;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[track_caller]
fn assert_slots(expression: &str, zone: &str, from: &str, expected: &[&str]) {
    let schedule = Schedule::parse(expression, zone).unwrap();
    let slots = std::iter::successors(schedule.next_after(time(from)), |slot| schedule.next_after(*slot));
    let expected: Vec<_> = expected.iter().map(|slot| time(slot)).collect();
    assert_eq!(slots.take(expected.len()).collect::<Vec<_>>(), expected, "{expression}");
}

#[test]
fn sunday_is_0_and_7_and_its_name_in_any_case() {
    for expression in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN", "0 0 ? * Sunday", "@weekly", " 0\t0  * * sun "] {
        assert_slots(expression, "UTC", "2025-01-01T00:00Z", &["2025-01-05T00:00Z", "2025-01-12T00:00Z"]);
    }
    assert_slots("0 0 * * SAT-SUN", "UTC", "2025-01-01T00:00Z", &["2025-01-04T00:00Z", "2025-01-05T00:00Z"]);
}

#[test]
fn two_restricted_day_fields_are_ored() {
    let from = "2025-01-09T00:00Z";
    assert_slots("0 0 13 * 5", "UTC", from, &["2025-01-10T00:00Z", "2025-01-13T00:00Z", "2025-01-17T00:00Z"]);
    assert_slots("0 0 */10 * 5", "UTC", from, &["2025-01-10T00:00Z", "2025-01-11T00:00Z"]);
    for open in ["*/1", "1,*", "?"] {
        assert_slots(&format!("0 0 {open} * 5"), "UTC", from, &["2025-01-10T00:00Z", "2025-01-17T00:00Z"]);
    }
}

#[test]
fn steps_mean_what_they_mean_to_a_cronjob() {
    let from = "2025-01-01T00:00Z";
    assert_slots("5/20 * * * *", "UTC", from, &["2025-01-01T00:05Z", "2025-01-01T00:25Z", "2025-01-01T00:45Z"]);
    assert_slots("*/90 * * * *", "UTC", from, &["2025-01-01T01:00Z", "2025-01-01T02:00Z"]);
    assert_slots("0 0 * * 1/2", "UTC", from, &["2025-01-03T00:00Z", "2025-01-06T00:00Z"]);
    assert_slots("*/20 0 0 * * *", "UTC", from, &["2025-01-01T00:00:20Z", "2025-01-01T00:00:40Z", "2025-01-02T00:00Z"]);
}

#[test]
fn every_fires_on_multiples_since_the_epoch() {
    assert_slots("@every 7s", "Asia/Kolkata", "1970-01-01T00:00:07.5Z", &["1970-01-01T00:00:14Z"]);
    assert_slots("@every 1h30m", "UTC", "1969-12-31T23:59:59.5Z", &["1970-01-01T00:00Z", "1970-01-01T01:30Z"]);
}

#[test]
fn the_odd_spellings_that_a_cronjob_takes_are_taken() {
    for expression in ["@every .5h", "@every 20m10m", "0,,30 ? ? ? ?", "*-5/30 * * * *", "+0,030 * * JAN-mar/2 sun-sat"]
    {
        assert_slots(expression, "UTC", "2025-01-01T00:00Z", &["2025-01-01T00:30Z", "2025-01-01T01:00Z"]);
    }
}

#[test]
fn a_fixed_time_fires_once_when_the_clock_repeats_or_skips_it() {
    let zone = "America/New_York";
    assert_slots("30 1 * * *", zone, "2025-11-02T00:00-04:00", &["2025-11-02T01:30-04:00", "2025-11-03T01:30-05:00"]);
    assert_slots("30 1 * * *", zone, "2025-11-02T01:10-05:00", &["2025-11-03T01:30-05:00"]);
    let skipped = ["2025-03-09T03:00-04:00", "2025-03-10T02:00-04:00"];
    assert_slots("*/15 2 * * *", zone, "2025-03-09T01:59:59-05:00", &skipped);
    assert_slots("0 2,3 * * *", zone, "2025-03-09T00:00-05:00", &skipped);
    // Samoa went from 29 to 31 December.
    let samoa = ["2011-12-31T00:00+14:00", "2011-12-31T12:00+14:00"];
    assert_slots("0 12 * * *", "Pacific/Apia", "2011-12-29T13:00-10:00", &samoa);
}

#[test]
fn a_wildcard_hour_runs_through_both_copies_of_an_hour() {
    let zone = "America/New_York";
    let both = ["2025-11-02T01:30-04:00", "2025-11-02T01:00-05:00", "2025-11-02T01:30-05:00", "2025-11-02T02:00-05:00"];
    assert_slots("*/30 * * * *", zone, "2025-11-02T01:00-04:00", &both);
    assert_slots("30 * * * *", zone, "2025-03-09T01:30-05:00", &["2025-03-09T03:30-04:00"]);
}

#[test]
fn a_leap_day_is_found_across_a_century() {
    assert_slots("0 0 29 feb *", "Europe/Berlin", "2096-03-01T00:00Z", &["2104-02-29T00:00+01:00"]);
}

#[test]
fn a_bad_schedule_names_its_fault() {
    for (expression, fault) in [
        ("0 0 30 2 *", "never fire"),
        ("* * * *", "five fields"),
        ("", "five fields"),
        ("60 * * * *", "minute must be from 0 to 59"),
        ("0 0 L * *", "day of month must be"),
        ("0 0 * * 5#2", "day of week must be"),
        ("*/0 * * * *", "above 0"),
        ("0 22-2 * * *", "backwards"),
        ("@every 0s", "must be positive"),
        ("@every -5s", "must be positive"),
        ("@every 5", "not a duration"),
        ("@reboot", "startup: true"),
        ("CRON_TZ=UTC 0 0 * * *", "timeZone"),
    ] {
        let error = Schedule::parse(expression, "UTC").unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
    for zone in ["Europe/Berln", "Berlin"] {
        assert!(Schedule::parse("@daily", zone).unwrap_err().contains("did you mean `Europe/Berlin`"));
    }
}

#[test]
fn schedules_read_as_plain_words() {
    for (expression, words) in [
        ("0 3 * * *", "every day at 03:00 (Europe/Berlin)"),
        ("* * * * *", "every minute"),
        ("*/5 * * * *", "every 5 minutes"),
        ("*/10 * * * * *", "every 10 seconds"),
        ("15 * * * *", "at minute 15, every hour"),
        ("0 9,17 * * 1-5", "on Monday to Friday at 09:00 and 17:00 (Europe/Berlin)"),
        ("*/30 9-17 1 jan *", "every 30 minutes, in hour 9 to 17, on day 1 of the month in January (Europe/Berlin)"),
        ("@every 90s", "every 1m30s"),
    ] {
        assert_eq!(Schedule::parse(expression, "Europe/Berlin").unwrap().describe(), words);
    }
}

/// Lets croner work on this version of jiff.
#[derive(Clone)]
struct Oracle(Zoned);

impl CronDateTime for Oracle {
    fn to_civil(&self) -> CivilDateTime {
        let at = &self.0;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as u32);
        CivilDateTime::from_ymd_hms(at.year().into(), month, day, hour, minute, second).unwrap()
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset() as u32)
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as i8);
        let wall_time = jiff::civil::datetime(at.year() as i16, month, day, hour, minute, second, 0);
        let readings = self.0.time_zone().to_ambiguous_zoned(wall_time);
        let (earlier, later) = (Self(readings.clone().earlier().unwrap()), Self(readings.clone().later().unwrap()));
        Ok(match readings.offset() {
            AmbiguousOffset::Unambiguous { .. } => Resolution::Single(earlier),
            AmbiguousOffset::Fold { .. } => Resolution::Ambiguous(earlier, later),
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}

fn agrees_with_croner(expression: &str, zone: &str, from: Timestamp) -> Result<(), TestCaseError> {
    // croner has no rule that looks at the hour alone, so it is told which kind of schedule this is.
    let wildcard_hour = expression.rsplit(' ').nth(3).is_some_and(|hour| hour.starts_with('*'));
    let rule = if wildcard_hour { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
    let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(rule).build();
    let oracle = parser.parse(expression).unwrap();
    let mut at = Oracle(from.to_zoned(time_zone(zone).unwrap()));
    let Ok(schedule) = Schedule::parse(expression, zone) else {
        prop_assert!(oracle.find_next_occurrence(&at, false).is_err(), "only croner takes {expression}");
        return Ok(());
    };
    for _ in 0..8 {
        let ours = schedule.next_after(at.0.timestamp());
        at = oracle.find_next_occurrence(&at, false).unwrap();
        prop_assert_eq!(ours, Some(at.0.timestamp()));
    }
    Ok(())
}

/// Numbers and ranges, with no `*`.
fn restricted(min: u32, max: u32) -> impl Strategy<Value = String> {
    let term = (min..=max, min..=max, 1..=max / 2, 0..3).prop_map(|(one, other, step, form)| match form {
        0 => one.to_string(),
        1 => format!("{}-{}", one.min(other), one.max(other)),
        _ => format!("{}-{}/{step}", one.min(other), one.max(other)),
    });
    prop::collection::vec(term, 1..4).prop_map(|terms| terms.join(","))
}

fn field(min: u32, max: u32) -> impl Strategy<Value = String> {
    prop_oneof![Just("*".to_owned()), (2..=max / 2).prop_map(|step| format!("*/{step}")), restricted(min, max)]
}

fn expression() -> impl Strategy<Value = String> {
    (prop::option::of(field(0, 59)), field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 6)).prop_map(
        |(second, minute, hour, day, month, weekday)| {
            format!("{} {minute} {hour} {day} {month} {weekday}", second.unwrap_or_default()).trim().to_owned()
        },
    )
}

fn instant() -> impl Strategy<Value = Timestamp> {
    (946_684_800..4_000_000_000_i64).prop_map(|second| Timestamp::from_second(second).unwrap())
}

/// A zone, and a time up to three hours before its clock changes.
fn before_a_change() -> impl Strategy<Value = (&'static str, Timestamp)> {
    let zones = ["Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"];
    (prop::sample::select(zones.to_vec()), instant(), 1..10_800_i64).prop_map(|(zone, after, lead)| {
        let change = time_zone(zone).unwrap().following(after).next().unwrap().timestamp();
        (zone, change - SignedDuration::from_secs(lead))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_expression_agrees_with_croner(expression in expression(), from in instant()) {
        agrees_with_croner(&expression, "Asia/Kathmandu", from)?;
    }

    #[test]
    fn a_change_of_the_clock_agrees_with_croner(
        minute in field(0, 59),
        hour in prop_oneof![r"\*(/2)?", restricted(0, 4), Just("23".to_owned())],
        (zone, from) in before_a_change(),
    ) {
        agrees_with_croner(&format!("{minute} {hour} * * *"), zone, from)?;
    }

    #[test]
    fn the_latest_slot_is_the_last_that_stepping_reaches(
        minute in field(0, 59), hour in field(0, 23), (zone, after) in before_a_change(), span in 0..30_000_i64,
    ) {
        let schedule = Schedule::parse(&format!("{minute} {hour} * * *"), zone).unwrap();
        let until = after + SignedDuration::from_secs(span);
        let slots = std::iter::successors(schedule.next_after(after), |slot| schedule.next_after(*slot));
        prop_assert_eq!(schedule.latest_between(after, until), slots.take_while(|slot| *slot <= until).last());
    }

    #[test]
    fn any_text_is_refused_or_moves_forward(
        text in r"(([-*/,?0-9]{1,4}|[*0-7]|\PC{0,3}|mon|4294967295) ){4,6}|@every [-0-9.]{1,12}[a-zµ]{0,2}",
    ) {
        if let Ok(schedule) = Schedule::parse(&text, "Europe/Berlin") {
            prop_assert!(!schedule.describe().is_empty());
            prop_assert!(schedule.next_after(Timestamp::UNIX_EPOCH) > Some(Timestamp::UNIX_EPOCH));
            prop_assert!(schedule.next_after(Timestamp::MIN).is_none_or(|slot| slot > Timestamp::MIN));
            prop_assert_eq!(schedule.next_after(Timestamp::MAX), None);
        }
    }
}
