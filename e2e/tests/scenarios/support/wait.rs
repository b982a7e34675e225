//! Polling for a state.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

/// How long an observation may stay the same. This only ends a hang, so it is longer than the five-minute retries of the
/// controller and the scheduler.
fn stall_timeout() -> Duration {
    Duration::from_secs(std::env::var("WINPOOL_PATIENCE").map_or(420, |seconds| seconds.parse().unwrap()))
}

/// Waits until `observe` gives `expected`. Each change of the observation restarts the timeout, so that a busy machine
/// gets up to three times as long.
#[track_caller]
pub fn until<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut observe: impl FnMut() -> T) {
    let began = Instant::now();
    let mut last_seen = String::new();
    let mut last_change = began;
    loop {
        let observed = observe();
        if observed == expected {
            return;
        }
        let seen = format!("{observed:?}");
        if seen != last_seen {
            last_seen = seen;
            last_change = Instant::now();
        }
        let has_time = last_change.elapsed() < stall_timeout() && began.elapsed() < stall_timeout() * 3;
        assert!(has_time, "still {last_seen}, and not {expected:?}");
        // Each poll starts a kubectl, whose CPU the other labs need.
        thread::sleep((began.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(3)));
    }
}
