//! One cloud account in use: its shared listing, and the pauses that keep its callers from hammering it.

use crate::{Cloud, Fault, Vm};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};
use winpool_model::Reason;

/// Well within a reconcile's limit.
const CALL_LIMIT: Duration = Duration::from_secs(25);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const FIRST_THROTTLE: Duration = Duration::from_secs(1);
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
/// Whatever a reply asks for.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A listing this young outlasts a passing failure.
const STALE_LISTING: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Pauses(Mutex<State>);

#[derive(Default)]
struct State {
    /// By kind of call and subject. An empty subject stands for all.
    until: HashMap<(&'static str, String), (Instant, Fault)>,
    last_throttle: HashMap<&'static str, Duration>,
    rejected: Option<Instant>,
}

impl Pauses {
    /// Makes the call, unless the last one's answer still holds.
    pub async fn call<T>(
        &self,
        kind: &'static str,
        subject: &str,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let (own, shared) = ((kind, subject.to_string()), (kind, String::new()));
        {
            let mut state = self.0.lock();
            state.until.retain(|_, (until, _)| *until > Instant::now());
            if let Some((_, fault)) = state.until.get(&shared).or(state.until.get(&own)) {
                return Err(fault.clone());
            }
        }
        let silent = |_| Err(Fault::Unknown(format!("the cloud gave no answer in {CALL_LIMIT:?}")));
        let outcome = timeout(CALL_LIMIT, call).await.unwrap_or_else(silent);
        let mut state = self.0.lock();
        if matches!(&outcome, Err(Fault::Retryable(why)) if why.reason == Reason::CredentialsRejected) {
            state.rejected.get_or_insert_with(Instant::now);
        }
        let last = state.last_throttle.remove(kind).unwrap_or_default();
        let (key, pause, fault) = match &outcome {
            Ok(_) | Err(Fault::Terminal(_)) => return outcome,
            Err(fault @ Fault::Busy(_, pause)) => (own, *pause, fault),
            Err(fault @ (Fault::Retryable(_) | Fault::Unknown(_))) => (own, AFTER_FAILURE, fault),
            Err(fault @ Fault::Throttled(asked)) => {
                let doubled = (last * 2).clamp(FIRST_THROTTLE, LONGEST_THROTTLE);
                state.last_throttle.insert(kind, doubled);
                (shared, doubled.max(*asked), fault)
            }
        };
        state.until.insert(key, (Instant::now() + pause.min(LONGEST_PAUSE), fault.clone()));
        outcome
    }
}

pub struct Account<C> {
    pub cloud: C,
    pub pauses: Pauses,
    /// Held while listing, so that callers who come together share one.
    listing: tokio::sync::Mutex<Option<(Instant, Arc<Vec<Vm>>)>>,
}

impl<C: Cloud> Account<C> {
    pub fn new(cloud: C) -> Self {
        Self { cloud, pauses: Pauses::default(), listing: tokio::sync::Mutex::default() }
    }

    /// Google's library never asks for a token again once it has been refused one, though the trust may be mended.
    pub fn needs_new_client(&self) -> bool {
        self.pauses.0.lock().rejected.is_some_and(|since| since.elapsed() >= AFTER_FAILURE)
    }

    pub async fn listing(&self, max_age: Duration) -> Result<Arc<Vec<Vm>>, Fault> {
        let mut kept = self.listing.lock().await;
        let within = |age| kept.as_ref().filter(|(at, _)| at.elapsed() < age).map(|(_, vms)| vms.clone());
        if let Some(vms) = within(max_age) {
            return Ok(vms);
        }
        match self.pauses.call("list", "", self.cloud.list()).await {
            Ok(vms) => Ok(kept.insert((Instant::now(), Arc::new(vms))).1.clone()),
            Err(passing @ (Fault::Throttled(_) | Fault::Unknown(_))) => within(STALE_LISTING).ok_or(passing),
            Err(lasting) => Err(lasting),
        }
    }

    /// Puts a VM that was just read in the place of what the listing has of it, so that it is not read again.
    pub async fn remember(&self, vm: &Vm) {
        if let Some((_, vms)) = self.listing.lock().await.as_mut() {
            let vms = Arc::make_mut(vms);
            vms.retain(|listed| listed.tagged.id != vm.tagged.id);
            vms.push(vm.clone());
        }
    }

    /// A later attempt's VM may have the ID of an earlier one's.
    pub async fn forget(&self, id: &str) {
        if let Some((_, vms)) = self.listing.lock().await.as_mut() {
            Arc::make_mut(vms).retain(|listed| listed.tagged.id != id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    /// The seconds at which a call that is tried every second, for subjects in turn, reaches the cloud.
    async fn reached(fault: Fault, subjects: &[&str]) -> Vec<usize> {
        let (pauses, mut seconds) = (Pauses::default(), vec![]);
        for (second, subject) in subjects.iter().cycle().take(16).enumerate() {
            let was_made = Cell::new(false);
            let call = async {
                was_made.set(true);
                Err::<(), _>(fault.clone())
            };
            assert_eq!(pauses.call("launch", subject, call).await, Err(fault.clone()));
            seconds.extend(was_made.get().then_some(second));
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn throttling_holds_back_every_machine_for_longer_each_time_and_a_wait_only_its_own() {
        assert_eq!(reached(Fault::Throttled(Duration::ZERO), &["a", "b"]).await, [0, 1, 3, 7, 15]);
        assert_eq!(reached(Fault::Throttled(Duration::from_secs(9)), &["a", "b"]).await, [0, 9]);
        assert_eq!(reached(Fault::busy("", 8), &["a", "b"]).await, [0, 1, 8, 9]);
        assert_eq!(reached(Fault::Unknown(String::new()), &["a"]).await, [0, 5, 10, 15]);
    }
}
