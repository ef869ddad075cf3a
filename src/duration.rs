//! Durations as Kubernetes users write them: `30s`, `1h30m`, `1.5h`, `7d`.

use std::time::Duration;

use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::diagnostic::quotable;

/// Parses a duration that may be negative. A day is 24 hours.
pub fn parse_signed(text: &str) -> Result<SignedDuration, String> {
    let text = text.trim();
    if text == "0" {
        return Ok(SignedDuration::ZERO);
    }
    text.parse::<SignedDuration>()
        .or_else(|_| text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| {
            let shown = quotable(text);
            format!("`{shown}` is not a duration: write a number and a unit, such as 30s, 5m, 1h30m or 7d")
        })
}

/// Parses a duration that must not be negative.
pub fn parse(text: &str) -> Result<Duration, String> {
    Duration::try_from(parse_signed(text)?).map_err(|_| format!("`{text}` is negative: give 0s or more"))
}

/// The form that `parse_signed` reads back, such as `1h30m`.
pub fn format_signed(duration: SignedDuration) -> String {
    SpanPrinter::new().designator(Designator::Compact).spacing(Spacing::None).duration_to_string(&duration)
}

pub fn format(duration: Duration) -> String {
    format_signed(SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}

/// `base` doubled `failures` times, up to `cap`, less up to a fifth so that retries spread out.
pub fn backoff(base: Duration, cap: Duration, failures: u32) -> Duration {
    base.saturating_mul(1 << failures.min(20)).min(cap).mul_f64(1.0 - fastrand::f64() / 5.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_and_days_are_read_and_written_back() {
        for (text, seconds) in [("30s", 30), ("1h30m", 5400), ("1.5h", 5400), ("7d", 604_800), ("-2m", -120), ("0", 0)]
        {
            let parsed = parse_signed(text).unwrap();
            assert_eq!(parsed.as_secs(), seconds, "{text}");
            assert_eq!(parse_signed(&format_signed(parsed)), Ok(parsed));
        }
    }

    #[test]
    fn a_duration_needs_a_unit_of_fixed_length() {
        for text in ["30", "", "1mo", "1y", "soon"] {
            assert!(parse(text).unwrap_err().contains("such as 30s"), "{text}");
        }
        assert!(parse("-1s").unwrap_err().contains("negative"));
    }
}
