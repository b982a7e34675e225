//! Randomness for names and jitter. It is never used for a secret.

use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

/// Clones draw from one sequence.
#[derive(Clone, Default)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn with_seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub fn u64(&self) -> u64 {
        self.0.lock().u64(..)
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        self.0.lock().shuffle(items);
    }

    /// Between half of the period and all of it, so that work which began together drifts apart.
    pub fn jitter(&self, period: Duration) -> Duration {
        period.mul_f64(1.0 - self.0.lock().f64() / 2.0)
    }
}
