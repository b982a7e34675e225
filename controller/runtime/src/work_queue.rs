//! Runs the work for each enqueued key, one run at a time for each, and again when it is enqueued or its delay has passed.
//!
//! kube's own scheduler goes through all waiting keys at every step of one, which grows with the square of a fleet.

use crate::key::Key;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const DEBOUNCE: Duration = Duration::from_millis(20);

/// It ignores keys until it runs, so that nothing piles up on a standby replica.
#[derive(Default)]
pub struct WorkQueue(Mutex<Option<Running>>);

struct Running {
    signals: HashMap<Key, Arc<Notify>>,
    new_keys: UnboundedSender<(Key, Arc<Notify>)>,
}

impl WorkQueue {
    pub fn enqueue(&self, key: &Key) {
        let mut running = self.0.lock();
        let Some(Running { signals, new_keys }) = running.as_mut() else { return };
        if let Some(signal) = signals.get(key) {
            return signal.notify_one();
        }
        let signal = Arc::new(Notify::new());
        signals.insert(key.clone(), signal.clone());
        // The channel is closed only at shutdown.
        let _ = new_keys.unbounded_send((key.clone(), signal));
    }

    /// Keys are accepted from this call on. `work` returns the delay until its next run, or `None` for a key whose object
    /// has gone. The future ends once the runs that were under way at `shutdown` have.
    pub fn run<F: Future<Output = Option<Duration>>>(
        &self,
        shutdown: &CancellationToken,
        work: impl Fn(Key) -> F + Copy,
    ) -> impl Future<Output = ()> {
        let (new_keys, arriving) = unbounded();
        *self.0.lock() = Some(Running { signals: HashMap::new(), new_keys });
        arriving.take_until(shutdown.cancelled()).for_each_concurrent(None, move |(key, signal)| async move {
            let mut next_delay = Some(Duration::ZERO);
            while let Some(delay) = next_delay {
                let due = async {
                    let _ = timeout(delay, signal.notified()).await;
                    sleep(DEBOUNCE).await;
                    take_signal(&signal);
                };
                let Some(()) = shutdown.run_until_cancelled(due).await else { return };
                next_delay = work(key.clone()).await.or_else(|| self.forget_unless_enqueued(&key, &signal));
            }
        })
    }

    fn forget_unless_enqueued(&self, key: &Key, signal: &Notify) -> Option<Duration> {
        let mut running = self.0.lock();
        if take_signal(signal) {
            return Some(Duration::ZERO);
        }
        running.as_mut()?.signals.remove(key);
        None
    }
}

/// True if the key was enqueued since its signal was last taken or awaited.
fn take_signal(signal: &Notify) -> bool {
    std::pin::pin!(signal.notified()).enable()
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::Instant;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds at which runs of 10 seconds begin, and the one at which all has ended. The clock is simulated.
    async fn runs(enqueued_at: &[u32], delay: Option<Duration>, end: u32) -> (Vec<u64>, u64) {
        let (queue, shutdown, begun) = (WorkQueue::default(), CancellationToken::new(), Mutex::new(vec![]));
        let (key, start) = (Key::new("n", "a"), Instant::now());
        queue.enqueue(&key);
        let work = |_| async {
            begun.lock().push(start.elapsed().as_secs());
            sleep(10 * SECOND).await;
            delay
        };
        let enqueuing = async {
            for at in enqueued_at {
                tokio::time::sleep_until(start + *at * SECOND).await;
                queue.enqueue(&key);
            }
            tokio::time::sleep_until(start + end * SECOND).await;
            shutdown.cancel();
        };
        tokio::join!(queue.run(&shutdown, work), enqueuing);
        (begun.into_inner(), start.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn enqueuing_during_a_run_gives_one_more_and_cuts_a_delay_short() {
        assert_eq!(runs(&[1, 1, 3, 4, 30], Some(60 * SECOND), 120).await, (vec![1, 11, 30, 100], 120));
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_has_gone_runs_again_only_if_it_is_enqueued_even_as_it_goes() {
        assert_eq!(runs(&[1, 5, 50], None, 120).await, (vec![1, 11, 50], 120));
    }

    #[tokio::test(start_paused = true)]
    async fn a_shutdown_waits_for_a_run_and_begins_no_other() {
        assert_eq!(runs(&[1, 2], Some(SECOND), 5).await, (vec![1], 11));
    }
}
