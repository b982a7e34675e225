//! Runs a controller's reconciles from its work queue: within limits, each in a span, and with backoff after an error.

use crate::error::Error;
use crate::services::Services;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use winpool_runtime::error::ErrorClass;
use winpool_runtime::limiter::{FairLimiter, Limit};
use winpool_runtime::{Backoff, Key, Random, WorkQueue};

/// Reconciles only make API requests. Whatever takes long runs beside them.
const RECONCILE_LIMIT: Duration = Duration::from_secs(60);
/// Each reconcile under way has a connection of its own to an API server.
const AT_ONCE: Limit = Limit { permits: 24, max_hold: Duration::from_secs(3) };
const IN_A_GROUP: Limit = Limit { permits: 8, max_hold: RECONCILE_LIMIT };

/// The delay after which the key is due without being enqueued, or `None` once its object has gone.
pub type Requeue = Option<Duration>;

pub trait Controller: Sync {
    /// For logs and metrics.
    const KIND: &str;

    fn reconcile(&self, key: &Key) -> impl Future<Output = Result<Requeue, Error>> + Send;

    /// The same for keys whose reconciles are likely to hang together. `None` for one that may hang by itself, and so is
    /// not limited.
    fn group(&self, key: &Key) -> Option<Key> {
        Some(key.clone())
    }

    /// For how long after a reconcile further wakes are gathered.
    fn rest(&self, _key: &Key) -> Duration {
        Duration::ZERO
    }
}

/// The rest of a controller that each step of each machine wakes, and that then goes through all of them.
pub fn rest_for(machines: usize) -> Duration {
    Duration::from_millis(40).saturating_mul(machines.try_into().unwrap_or(u32::MAX)).min(Duration::from_secs(1))
}

fn backoff_for(class: ErrorClass, random: &Random) -> Backoff {
    let (first, longest) = match class {
        ErrorClass::InProgress => (Duration::from_millis(300), Duration::from_secs(5)),
        ErrorClass::Retryable => (Duration::from_secs(2), Duration::from_secs(30)),
        // An edit enqueues the key at once. This is for a change elsewhere, such as of an admission policy.
        ErrorClass::Terminal => (Duration::from_secs(60), Duration::from_secs(600)),
    };
    Backoff::new(first, longest, random)
}

struct Driver<'a, C> {
    controller: &'a C,
    services: &'a Services,
    limiter: FairLimiter,
    /// For the keys whose last reconcile failed.
    backoffs: Mutex<HashMap<Key, (ErrorClass, Backoff)>>,
}

/// `keys` are those that are due at the start.
pub async fn drive<C: Controller>(
    controller: &C,
    services: &Services,
    queue: &WorkQueue,
    keys: impl FnOnce() -> Vec<Key>,
    shutdown: &CancellationToken,
) {
    services.metrics.begin_kind(C::KIND);
    let driver =
        Driver { controller, services, limiter: FairLimiter::new(IN_A_GROUP, AT_ONCE), backoffs: Mutex::default() };
    let running = queue.run(shutdown, |key| driver.run_once(key, shutdown));
    keys().iter().for_each(|key| queue.enqueue(key));
    running.await;
}

impl<C: Controller> Driver<'_, C> {
    async fn run_once(&self, key: Key, shutdown: &CancellationToken) -> Requeue {
        let permits = match self.controller.group(&key) {
            Some(group) => Some(self.limiter.acquire(group).await),
            None => None,
        };
        if shutdown.is_cancelled() {
            return None;
        }
        let span = tracing::info_span!("reconcile", kind = C::KIND, object = %key);
        let timer = self.services.metrics.reconcile_seconds.with_label_values(&[C::KIND]).start_timer();
        // Boxed only now, so that the reconciles that wait take little memory.
        let reconciling = Box::pin(self.controller.reconcile(&key).instrument(span.clone()));
        let outcome = tokio::time::timeout(RECONCILE_LIMIT, reconciling).await.unwrap_or(Err(Error::Timeout));
        drop((timer, permits));
        let requeue = match outcome {
            Ok(requeue) => {
                let earlier = self.backoffs.lock().remove(&key);
                self.count_failing(earlier.map(|(class, _)| class), None);
                requeue
            }
            Err(error) => Some(span.in_scope(|| self.after_error(&key, &error))),
        };
        drop(span);
        tokio::time::sleep(self.controller.rest(&key)).await;
        requeue
    }

    /// Backoff makes the errors of one object rare, so their rate cannot show that it keeps failing.
    fn count_failing(&self, before: Option<ErrorClass>, now: Option<ErrorClass>) {
        let count = |class: Option<ErrorClass>| i64::from(class.is_some_and(|class| class != ErrorClass::InProgress));
        self.services.metrics.failing_objects.with_label_values(&[C::KIND]).add(count(now) - count(before));
    }

    fn after_error(&self, key: &Key, error: &Error) -> Duration {
        let class = error.class();
        if class == ErrorClass::InProgress {
            tracing::debug!(%error, "the reconcile will be repeated");
        } else {
            let (kind, Key { namespace, name }) = (C::KIND, key);
            tracing::warn!(
                kind,
                namespace,
                name,
                ?class,
                error = error as &dyn std::error::Error,
                "{}",
                error.status_message()
            );
            self.services.metrics.reconcile_errors.with_label_values(&[kind]).inc();
        }
        let mut backoffs = self.backoffs.lock();
        let earlier = backoffs.remove(key);
        self.count_failing(earlier.as_ref().map(|(earlier, _)| *earlier), Some(class));
        let kept = earlier.filter(|(earlier, _)| *earlier == class);
        let mut backoff = kept.map_or_else(|| backoff_for(class, &self.services.observer.random), |(_, kept)| kept);
        let delay = backoff.next_delay();
        backoffs.insert(key.clone(), (class, backoff));
        delay
    }
}
