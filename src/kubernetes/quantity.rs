//! Kubernetes quantities with exact arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// Each is a thousand times the one before.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `500m` or `2Gi`. As in Kubernetes, it is a whole number of billionths, below 2^63 units.
#[derive(Debug, Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    /// Only decides how it is written.
    binary: bool,
}

impl Quantity {
    fn new(nanos: i128, binary: bool) -> Option<Self> {
        (nanos.checked_abs()? <= i128::from(i64::MAX) * NANOS_PER_UNIT).then_some(Self { nanos, binary })
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::new(self.nanos + other.nanos, if self.nanos == 0 { other.binary } else { self.binary })
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self { nanos: -other.nanos, ..other })
    }

    pub fn checked_mul(self, factor: i64) -> Option<Self> {
        Self::new(self.nanos.checked_mul(factor.into())?, self.binary)
    }

    /// In whole units, rounded away from zero.
    pub fn to_int(self) -> i64 {
        divide_away_from_zero(self.nanos, NANOS_PER_UNIT) as i64
    }

    /// In thousandths, rounded away from zero.
    pub fn to_millis(self) -> Option<i64> {
        divide_away_from_zero(self.nanos, NANOS_PER_UNIT / 1000).try_into().ok()
    }

    pub fn to_float(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }
}

fn divide_away_from_zero(value: i128, divisor: i128) -> i128 {
    value / divisor + (value % divisor).signum()
}

/// The powers of ten and of two that a suffix stands for.
fn scale(suffix: &str) -> Option<(i64, u32)> {
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((index as i64 * 3 - 9, 0));
    }
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((0, index as u32 * 10));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0))
}

/// `digits` × 10^`tens` × 2^`twos`, rounded up.
fn magnitude(mut digits: impl Iterator<Item = u8>, tens: i64, twos: u32) -> Option<i128> {
    let number = digits.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    let number = number.checked_mul(1 << twos)?;
    match u32::try_from(tens.abs()).ok().and_then(|exponent| 10_i128.checked_pow(exponent)) {
        _ if number == 0 => Some(0),
        power if tens >= 0 => number.checked_mul(power?),
        Some(power) => Some(divide_away_from_zero(number, power)),
        None => Some(1),
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Never a part of it, since half of a secret value would not be masked.
        let shown = || if text.len() > 60 { "…" } else { text };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_number = whole.len() + fraction.len() > 0 && !fraction.contains('.');
        let Some((tens, twos)) = scale(suffix).filter(|_| is_number) else {
            return Err(format!(
                "`{}` is not a quantity: write a number with an optional suffix, such as 500m, 2 or 64Mi",
                shown()
            ));
        };
        let fraction = fraction.trim_end_matches('0');
        magnitude(whole.bytes().chain(fraction.bytes()), tens + 9 - fraction.len() as i64, twos)
            .and_then(|nanos| Self::new(if text.starts_with('-') { -nanos } else { nanos }, twos > 0))
            .ok_or_else(|| format!("`{}` is too large for a quantity, or has too many digits", shown()))
    }
}

/// The canonical form: a whole number with the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        let (mut number, base, mut suffixes) =
            if self.binary && self.nanos % NANOS_PER_UNIT == 0 && self.nanos.abs() >= 1024 * NANOS_PER_UNIT {
                (self.nanos / NANOS_PER_UNIT, 1024, &BINARY_SUFFIXES[..])
            } else {
                (self.nanos, 1000, &DECIMAL_SUFFIXES[..])
            };
        while number % base == 0 && suffixes.len() > 1 {
            number /= base;
            suffixes = &suffixes[1..];
        }
        write!(f, "{number}{}", suffixes[0])
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// An amount of bytes, such as `64Mi`.
pub fn parse_bytes(text: &str) -> Option<u64> {
    u64::try_from(text.parse::<Quantity>().ok()?.to_int()).ok()
}

/// For messages.
pub fn format_bytes(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{}Mi", bytes >> 20) } else { format!("{bytes} bytes") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn a_quantity_is_written_in_its_canonical_form() {
        #[rustfmt::skip]
        let cases = [
            ("1.5", "1500m"), ("1.5Gi", "1536Mi"), ("1024Mi", "1Gi"), ("1000", "1k"), ("0.5Ki", "512"), ("+.5", "500m"),
            ("-2.", "-2"), ("1e3", "1k"), ("12E-1", "1200m"), ("1E", "1E"), ("0Gi", "0"), ("1.0001Ki", "1024102400u"),
        ];
        for (text, canonical) in cases {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn an_amount_is_never_rounded_down() {
        assert_eq!(quantity("0.1n"), quantity("1n"));
        assert_eq!(quantity("1e-2000000000"), quantity("1n"));
        assert_eq!(quantity("1001m").to_int(), 2);
        assert_eq!(quantity("1001u").to_millis(), Some(2));
    }

    #[test]
    fn what_kubernetes_would_not_read_is_refused() {
        for text in ["", ".", "Gi", "1K", "1gi", "1GB", "1 Gi", "1..2", "--1", "1e", "1e1.5", "NaN"] {
            assert!(text.parse::<Quantity>().unwrap_err().contains("such as 500m"), "{text}");
        }
    }

    #[test]
    fn overflow_is_an_error_rather_than_a_wrong_amount() {
        for text in ["8Ei", "10E", "1e2000000000"] {
            assert!(text.parse::<Quantity>().unwrap_err().contains("too large"), "{text}");
        }
        assert_eq!(quantity("7Ei").checked_add(quantity("1Ei")), None);
        assert_eq!(quantity("7Ei").checked_mul(i64::MAX), None);
    }

    fn any_quantity() -> impl Strategy<Value = Quantity> {
        "-?[0-9]{1,3}(\\.[0-9]{1,4})?(n|u|m||k|M|G|T|Ki|Mi|Gi|Ti|e-3|e6)".prop_map(|text| quantity(&text))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn writing_and_reading_loses_nothing(a in any_quantity(), b in any_quantity()) {
            let sum = a.checked_add(b).unwrap();
            prop_assert_eq!(quantity(&sum.to_string()), sum);
            prop_assert_eq!(sum.checked_sub(b), Some(a));
        }

        #[test]
        fn multiplying_is_repeated_adding(a in any_quantity(), times in 0..50_i64) {
            prop_assert_eq!((0..times).try_fold(Quantity::default(), |sum, _| sum.checked_add(a)), a.checked_mul(times));
        }

        #[test]
        fn suffixes_agree_with_integer_arithmetic(number in 0..8000_i64, power in 1..6_usize) {
            let binary = quantity(&format!("{number}{}", BINARY_SUFFIXES[power]));
            let decimal = quantity(&format!("{number}{}", DECIMAL_SUFFIXES[power + 3]));
            prop_assert_eq!(binary.to_int(), number << (10 * power));
            prop_assert_eq!(decimal.to_int(), number * 1000_i64.pow(power as u32));
            prop_assert!(decimal <= binary);
        }

        #[test]
        fn any_text_is_refused_or_read_back_the_same(text in "[-+0-9.eEKMGimn]{0,45}|[0-9]{0,45}[.eE]-?[0-9]{0,12}|\\PC{0,9}") {
            if let Ok(parsed) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity(&parsed.to_string()), parsed);
            }
        }
    }
}
