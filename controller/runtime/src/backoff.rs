//! Exponential backoff with jitter, for retries of I/O.

use crate::random::Random;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use std::time::Duration;

pub struct Backoff {
    builder: ExponentialBuilder,
    delays: ExponentialBackoff,
}

impl Backoff {
    /// The delays double from `first` to `longest`. Jitter takes up to half off each.
    pub fn new(first: Duration, longest: Duration, random: &Random) -> Self {
        // backon's jitter adds up to the whole of a delay.
        let builder = ExponentialBuilder::new()
            .with_min_delay(first / 2)
            .with_max_delay(longest / 2)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(random.u64());
        Self { builder, delays: builder.build() }
    }

    pub fn next_delay(&mut self) -> Duration {
        // Without a limit of attempts, the delays never end.
        self.delays.next().unwrap_or_default()
    }

    pub fn reset(&mut self) {
        self.delays = self.builder.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_differ_between_users() {
        let random = Random::with_seed(1);
        let [mut one, mut other] =
            [(); 2].map(|()| Backoff::new(Duration::from_secs(2), Duration::from_secs(16), &random));
        for most in [2, 4, 8, 16, 16, 16].map(Duration::from_secs) {
            let delay = one.next_delay();
            assert!((most / 2..=most).contains(&delay), "{delay:?} of {most:?}");
            assert_ne!(delay, other.next_delay());
        }
        one.reset();
        assert!(one.next_delay() <= Duration::from_secs(2));
    }
}
