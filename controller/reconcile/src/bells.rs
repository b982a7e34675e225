//! Runs each woken thing's work, one run at a time for each, and again when it is woken or its time has come.
//!
//! kube's own scheduler goes through all that wait at every step of one, which grows with the square of a fleet.

use crate::objects::Key;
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

/// Empty on a standby replica, so that nothing piles up there.
#[derive(Default)]
pub struct Bells(Mutex<Option<Followed>>);

struct Followed {
    bells: HashMap<Key, Arc<Notify>>,
    newcomers: UnboundedSender<(Key, Arc<Notify>)>,
}

impl Bells {
    pub fn ring(&self, key: &Key) {
        let mut followed = self.0.lock();
        let Some(Followed { bells, newcomers }) = followed.as_mut() else { return };
        let new = |key: &Key| {
            let bell = Arc::new(Notify::new());
            // It is closed only at shutdown.
            let _ = newcomers.unbounded_send((key.clone(), bell.clone()));
            bell
        };
        bells.entry(key.clone()).or_insert_with_key(new).notify_one();
    }

    /// Bells are heard from this call on. `run` returns the time until its next run, or `None` for what has gone.
    /// The future ends once the runs that were under way at `shutdown` have.
    pub fn answer<F: Future<Output = Option<Duration>>>(
        &self,
        shutdown: &CancellationToken,
        run: impl Fn(Key) -> F + Copy,
    ) -> impl Future<Output = ()> {
        let (newcomers, arriving) = unbounded();
        *self.0.lock() = Some(Followed { bells: HashMap::new(), newcomers });
        arriving.take_until(shutdown.cancelled()).for_each_concurrent(None, move |(key, bell)| async move {
            let mut pause = Some(Duration::ZERO);
            while let Some(most) = pause {
                let due = async {
                    let _ = timeout(most, bell.notified()).await;
                    sleep(DEBOUNCE).await;
                    has_rung(&bell);
                };
                let Some(()) = shutdown.run_until_cancelled(due).await else { return };
                pause = run(key.clone()).await.or_else(|| self.forget_unless_rung(&key, &bell));
            }
        })
    }

    fn forget_unless_rung(&self, key: &Key, bell: &Notify) -> Option<Duration> {
        let mut followed = self.0.lock();
        if has_rung(bell) {
            return Some(Duration::ZERO);
        }
        followed.as_mut()?.bells.remove(key);
        None
    }
}

/// Since it was last asked or awaited.
fn has_rung(bell: &Notify) -> bool {
    std::pin::pin!(bell.notified()).enable()
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::Instant;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds at which runs of 10 seconds begin, and the one at which all has ended. The clock is simulated.
    async fn runs(rings: &[u32], pause: Option<Duration>, end: u32) -> (Vec<u64>, u64) {
        let (bells, shutdown, begun) = (Bells::default(), CancellationToken::new(), Mutex::new(vec![]));
        let (key, start) = (Key { namespace: "n".into(), name: "a".into() }, Instant::now());
        bells.ring(&key);
        let run = |_| async {
            begun.lock().push(start.elapsed().as_secs());
            sleep(10 * SECOND).await;
            pause
        };
        let ringing = async {
            for at in rings {
                tokio::time::sleep_until(start + *at * SECOND).await;
                bells.ring(&key);
            }
            tokio::time::sleep_until(start + end * SECOND).await;
            shutdown.cancel();
        };
        tokio::join!(bells.answer(&shutdown, run), ringing);
        (begun.into_inner(), start.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn rings_during_a_run_give_one_more_and_cut_a_pause_short() {
        assert_eq!(runs(&[1, 1, 3, 4, 30], Some(60 * SECOND), 120).await, (vec![1, 11, 30, 100], 120));
    }

    #[tokio::test(start_paused = true)]
    async fn what_has_gone_runs_again_only_if_it_is_rung_even_as_it_goes() {
        assert_eq!(runs(&[1, 5, 50], None, 120).await, (vec![1, 11, 50], 120));
    }

    #[tokio::test(start_paused = true)]
    async fn a_shutdown_waits_for_a_run_and_begins_no_other() {
        assert_eq!(runs(&[1, 2], Some(SECOND), 5).await, (vec![1], 11));
    }
}
