//! Kubernetes' resource quantities, such as `500m`, `2Gi` and `1e3`.
//!
//! The crate kube_quantity is not used: it refuses `1Ei`, accepts `--1` and `1e3Ki`, which the kubelet refuses, and its
//! conversions to integers drop fractions and overflow.

const BINARY_SUFFIXES: [(&str, u32); 6] = [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("Pi", 50), ("Ei", 60)];
const DECIMAL_SUFFIXES: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];
/// A number of this many digits still fits a `u128` once it is multiplied by the largest binary suffix.
const SIGNIFICANT_DIGITS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    is_negative: bool,
    /// The magnitude in billionths, rounded up as Kubernetes rounds it. It saturates.
    nanos: u128,
    is_int64: bool,
}

impl Quantity {
    /// Follows the grammar of `resource.Quantity`, so it takes no white space and needs a digit.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let whole_digits = whole.trim_start_matches('0').len().max(1);
        let is_negative = text.starts_with('-');

        if let Some(bits) = look_up(&BINARY_SUFFIXES, suffix) {
            // Kubernetes keeps an integer only where it estimates, at three digits for each ten bits, that one fits.
            let is_int64 = fraction.is_empty() && whole_digits + bits as usize * 3 / 10 <= 14;
            return Some(Self { is_negative, nanos: nanos(whole, fraction, bits, 0)?, is_int64 });
        }
        let exponent = match look_up(&DECIMAL_SUFFIXES, suffix) {
            Some(exponent) => exponent,
            None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
        };
        let nanos = nanos(whole, fraction, 0, exponent)?;
        let is_whole = usize::try_from(exponent).is_ok_and(|zeros| zeros >= fraction.len());
        let fits = whole_digits + fraction.len() <= 18 && i64::try_from(nanos / 1_000_000_000).is_ok();
        Some(Self { is_negative, nanos, is_int64: is_whole && fits })
    }

    /// In thousandths, rounded away from zero. It saturates.
    pub fn millis(self) -> i64 {
        let magnitude = i64::try_from(self.nanos.div_ceil(1_000_000)).unwrap_or(i64::MAX);
        if self.is_negative { -magnitude } else { magnitude }
    }

    pub fn as_f64(self) -> f64 {
        let magnitude = self.nanos as f64 / 1e9;
        if self.is_negative { -magnitude } else { magnitude }
    }

    /// Whether Go's `Quantity.AsInt64` succeeds. That depends on the spelling: it fails for `1.5Gi` and for `1000m`.
    pub fn is_int64(self) -> bool {
        self.is_int64
    }
}

/// The quantity in thousandths, or `None` if the text is no quantity.
pub fn millis(text: &str) -> Option<i64> {
    Quantity::parse(text).map(Quantity::millis)
}

fn look_up<T: Copy>(suffixes: &[(&str, T)], suffix: &str) -> Option<T> {
    suffixes.iter().find(|(known, _)| *known == suffix).map(|(_, scale)| *scale)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// WHOLE.FRACTION × 2^bits × 10^exponent, in billionths.
fn nanos(whole: &str, fraction: &str, bits: u32, exponent: i32) -> Option<u128> {
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some(0);
    }
    let (kept, dropped) = digits.split_at(digits.len().min(SIGNIFICANT_DIGITS));
    let round_up = u128::from(dropped.bytes().any(|digit| digit != b'0'));
    let mantissa = (kept.parse::<u128>().ok()? + round_up) << bits;
    let power = i64::from(exponent) + 9 + dropped.len() as i64 - fraction.len() as i64;
    let scale = 10_u128.saturating_pow(power.unsigned_abs().try_into().unwrap_or(u32::MAX));
    Some(if power < 0 { mantissa.div_ceil(scale) } else { mantissa.saturating_mul(scale) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suffix_and_exponent_is_read_exactly_and_rounded_up() {
        for (text, expected) in [
            ("500m", 500),
            ("+1.5", 1500),
            ("-.5", -500),
            ("2.", 2000),
            ("1.5Gi", 1500 << 30),
            ("1e3", 1_000_000),
            ("25E-2", 250),
            ("2100u", 3),
            ("1n", 1),
            ("9007199254740993m", 9_007_199_254_740_993),
            ("1.000000000000000000000000000001", 1001),
            ("1E", i64::MAX),
            ("99999999999999999999999Ei", i64::MAX),
            ("1e2147483647", i64::MAX),
            ("1e-2147483648", 1),
            ("0e2147483647", 0),
        ] {
            assert_eq!(millis(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn anything_else_is_no_quantity() {
        for text in
            ["", "Gi", ".", "--1", " 1", "1 Gi", "1K", "1GB", "1,5", "1.1.M", "1e", "1e3Ki", "1e1.5", "inf", "１"]
        {
            assert_eq!(millis(text), None, "{text}");
        }
    }

    #[test]
    fn only_some_spellings_are_integers_to_go() {
        let is_int64 = |text| Quantity::parse(text).unwrap().is_int64();
        assert_eq!(["50Mi", "1.5k", "99999Gi", "9E"].map(is_int64), [true; 4]);
        assert_eq!(["1.5Gi", "1000m", "100000Gi", "1Pi", "10E"].map(is_int64), [false; 5]);
    }
}
