//! Limits on how much runs at once. They bound memory and connections, and work that hangs cannot use them up.

use crate::key::Key;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy)]
pub struct Limit {
    pub permits: usize,
    /// Work that takes longer keeps running, but its permit is released.
    pub max_hold: Duration,
}

pub struct Limiter {
    semaphore: Arc<Semaphore>,
    max_hold: Duration,
}

/// Dropping it releases it.
pub struct Permit {
    _holder: AbortOnDropHandle<()>,
}

impl Limiter {
    pub fn new(limit: Limit) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(limit.permits)), max_hold: limit.max_hold }
    }

    pub async fn acquire(&self) -> Permit {
        // The semaphore is never closed.
        self.hold(self.semaphore.clone().acquire_owned().await.ok())
    }

    pub fn try_acquire(&self) -> Option<Permit> {
        self.semaphore.clone().try_acquire_owned().ok().map(|permit| self.hold(Some(permit)))
    }

    fn hold(&self, permit: Option<OwnedSemaphorePermit>) -> Permit {
        let max_hold = self.max_hold;
        let holding = tokio::spawn(async move {
            tokio::time::sleep(max_hold).await;
            drop(permit);
        });
        Permit { _holder: AbortOnDropHandle::new(holding) }
    }
}

/// A limiter for each group ahead of a shared one, so that a group whose work hangs or abounds holds up no other.
pub struct FairLimiter {
    /// A group's semaphore lasts while one of its permits is held or awaited.
    groups: Mutex<HashMap<Key, Weak<Semaphore>>>,
    per_group: Limit,
    shared: Limiter,
}

impl FairLimiter {
    pub fn new(per_group: Limit, shared: Limit) -> Self {
        Self { groups: Mutex::default(), per_group, shared: Limiter::new(shared) }
    }

    pub async fn acquire(&self, group: Key) -> [Permit; 2] {
        [self.limiter_of(group).acquire().await, self.shared.acquire().await]
    }

    fn limiter_of(&self, group: Key) -> Limiter {
        let mut groups = self.groups.lock();
        if let Some(semaphore) = groups.get(&group).and_then(Weak::upgrade) {
            return Limiter { semaphore, max_hold: self.per_group.max_hold };
        }
        groups.retain(|_, semaphore| semaphore.strong_count() > 0);
        let limiter = Limiter::new(self.per_group);
        groups.insert(group, Arc::downgrade(&limiter.semaphore));
        limiter
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_permit_is_released_when_it_is_dropped_or_held_too_long() {
        let long = Limiter::new(Limit { permits: 1, max_hold: HOUR });
        let first = long.acquire().await;
        assert!(long.acquire().now_or_never().is_none());
        drop(first);
        long.acquire().await;

        let short = Limiter::new(Limit { permits: 1, max_hold: Duration::from_millis(1) });
        let _hanging = short.acquire().await;
        short.acquire().await;
    }

    #[tokio::test]
    async fn a_group_waits_only_for_its_own_work() {
        let limiter = FairLimiter::new(Limit { permits: 1, max_hold: HOUR }, Limit { permits: 2, max_hold: HOUR });
        let _hanging = limiter.acquire(Key::global("dead")).await;
        assert!(limiter.acquire(Key::global("healthy")).now_or_never().is_some());
        assert!(limiter.acquire(Key::global("dead")).now_or_never().is_none());
    }
}
