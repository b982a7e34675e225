//! Exponential backoff with jitter, as a pure function.

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

/// Jitter shortens a delay by up to this part of it, so that `longest` stays an upper bound.
const JITTER: f64 = 0.25;
/// Any delay has reached `longest` by then.
const MAX_DOUBLINGS: u32 = 16;

pub struct Backoff {
    pub first: SignedDuration,
    pub longest: SignedDuration,
}

impl Backoff {
    /// The delay after this many failures in a row: `first`, and twice as long after each further one.
    ///
    /// The jitter is a digest of `key`, which names what has failed. So every reconcile arrives at the same delay, also
    /// after a restart, and things that fail together do not retry together.
    pub fn delay(&self, failures: u32, key: &str) -> SignedDuration {
        self.jittered(1 << failures.saturating_sub(1).min(MAX_DOUBLINGS), failures, key)
    }

    /// The sum of the delays after each of this many failures, with the same upper bound and jitter.
    pub fn cumulative_delay(&self, failures: u32, key: &str) -> SignedDuration {
        self.jittered((1 << failures.min(MAX_DOUBLINGS)) - 1, failures, key)
    }

    fn jittered(&self, factor: i32, failures: u32, key: &str) -> SignedDuration {
        let digest = Sha256::digest(format!("{key}/{failures}"));
        let fraction = f64::from(u16::from_be_bytes([digest[0], digest[1]])) / f64::from(u16::MAX);
        self.first.saturating_mul(factor).min(self.longest).mul_f64(1.0 - JITTER * fraction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    const BACKOFF: Backoff =
        Backoff { first: SignedDuration::from_secs(100), longest: SignedDuration::from_secs(1000) };

    fn keys() -> impl Iterator<Item = String> {
        (0..50).map(|number| format!("machine-{number}"))
    }

    #[test]
    fn a_delay_doubles_up_to_its_bound_and_jitter_takes_a_quarter_at_most() {
        for (failures, delay, sum) in
            [(1, 100, 100), (2, 200, 300), (3, 400, 700), (5, 1000, 1000), (u32::MAX, 1000, 1000)]
        {
            for key in keys() {
                assert!((delay * 3 / 4..=delay).contains(&BACKOFF.delay(failures, &key).as_secs()));
                assert!((sum * 3 / 4..=sum).contains(&BACKOFF.cumulative_delay(failures, &key).as_secs()));
            }
        }
        assert_eq!(BACKOFF.cumulative_delay(0, "key"), SignedDuration::ZERO);
    }

    #[test]
    fn machines_that_fail_together_retry_apart_also_at_the_bound() {
        for failures in [1, 20] {
            let seconds: BTreeSet<_> = keys().map(|key| BACKOFF.delay(failures, &key).as_secs()).collect();
            assert!(seconds.len() > 15, "{seconds:?}");
        }
    }
}
