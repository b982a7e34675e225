//! The objects of one kind that are due for a reconcile.

use crate::bells::Bells;
use crate::context::Context;
use crate::error::Error;
use crate::objects::{Key, Object};
use crate::places::Lines;
use futures::future::OptionFuture;
use kube::runtime::reflector::{ObjectRef, Store};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use winpool_api::{WindowsHost, WindowsMachine, WindowsNodePool};

/// Reconciles only make API requests; whatever takes long runs beside them.
const RECONCILE_LIMIT: Duration = Duration::from_secs(60);
const AFTER_CONFLICT: Duration = Duration::from_millis(300);
const AFTER_ERROR: Duration = Duration::from_secs(5);

/// Each reconcile under way has a connection of its own to an API server.
const AT_ONCE: (usize, Duration) = (24, Duration::from_secs(3));
const IN_A_GROUP: (usize, Duration) = (8, RECONCILE_LIMIT);

pub trait Queued: Object {
    /// Those that are likely to hang together. `None` for one that may hang by itself, and so takes no place.
    fn group(&self) -> Option<Key>;

    /// How long wakes are gathered after a reconcile.
    fn rest(&self) -> Duration {
        Duration::ZERO
    }
}

impl Queued for WindowsNodePool {
    fn group(&self) -> Option<Key> {
        Some(Key::beside(self, &self.spec.cluster_name.0))
    }

    /// Each step of each machine wakes it, and it then goes through all of them.
    fn rest(&self) -> Duration {
        let machines = self.status.as_ref().map_or(0, |status| status.replicas.unsigned_abs());
        (Duration::from_millis(40) * machines).min(Duration::from_secs(1))
    }
}

impl Queued for WindowsMachine {
    fn group(&self) -> Option<Key> {
        Some(Key::beside(self, &self.spec.pool_name))
    }
}

impl Queued for WindowsHost {
    fn group(&self) -> Option<Key> {
        let cluster = self.leftovers().map(|leftovers| leftovers.cluster_name).unwrap_or_default();
        self.spec.bmc.is_none().then(|| Key::beside(self, &cluster))
    }
}

pub struct Queue<K: Object> {
    bells: Bells,
    lines: Lines,
    kind: PhantomData<K>,
}

impl<K: Object> Default for Queue<K> {
    fn default() -> Self {
        Self { bells: Bells::default(), lines: Lines::new(IN_A_GROUP, AT_ONCE), kind: PhantomData }
    }
}

/// Between half of it and all of it, so that what began together drifts apart.
pub fn within(period: Duration) -> Duration {
    period.mul_f64(1.0 - fastrand::f64() / 2.0)
}

pub fn reference<K: Object>(key: &Key) -> ObjectRef<K> {
    ObjectRef::new(&key.name).within(&key.namespace)
}

impl<K: Queued> Queue<K> {
    pub fn wake(&self, key: &Key) {
        self.bells.ring(key);
    }

    pub fn wake_where(&self, store: &Store<K>, is_affected: impl Fn(&K) -> bool) {
        store.state().iter().filter(|object| is_affected(object)).for_each(|object| self.wake(&Key::of(&**object)));
    }

    pub fn wake_all(&self, objects: &[Arc<K>]) {
        objects.iter().for_each(|object| self.wake(&Key::of(&**object)));
    }

    pub fn sweep(&self) {
        self.lines.forget_the_idle();
    }

    /// Objects are reconciled side by side, within limits that no slow cluster can use up. `reconcile` returns the time
    /// after which its object is due without a wake.
    pub async fn work<F>(
        &self,
        store: &Store<K>,
        context: &Arc<Context>,
        shutdown: &CancellationToken,
        reconcile: fn(Arc<K>, Arc<Context>) -> F,
    ) where
        F: Future<Output = Result<Duration, Error>> + Send + 'static,
    {
        let run = |key: Key| async move {
            let (group, rest) = store.get(&reference(&key)).map(|object| (object.group(), object.rest()))?;
            let admitted = OptionFuture::from(group.map(|group| self.lines.take(group))).await;
            // It may have changed while it stood in line.
            let object = store.get(&reference(&key)).filter(|_| !shutdown.is_cancelled())?;
            let timer = context.metrics.reconcile_seconds.with_label_values(&[K::kind(&())]).start_timer();
            // Boxed only now, so that those in line take little memory.
            let outcome = tokio::time::timeout(RECONCILE_LIMIT, Box::pin(reconcile(object, context.clone()))).await;
            drop((timer, admitted));
            let outcome = outcome.unwrap_or(Err(Error::Timeout));
            let pause = outcome.unwrap_or_else(|error| after_error::<K>(&key, &error, context));
            tokio::time::sleep(rest).await;
            Some(pause)
        };
        let answering = self.bells.answer(shutdown, run);
        self.wake_where(store, |_| true);
        answering.await;
    }
}

fn after_error<K: Object>(Key { namespace, name }: &Key, error: &Error, context: &Context) -> Duration {
    if error.is_stale() {
        return AFTER_CONFLICT;
    }
    let kind = K::kind(&());
    tracing::warn!(%kind, namespace, name, "{}", error.note());
    context.metrics.reconcile_errors.with_label_values(&[kind]).inc();
    AFTER_ERROR
}
