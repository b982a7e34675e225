//! One process's way to the world. Requests take time, fail and lose their replies, and a dead process gets no answer.

use crate::tally::Seen;
use crate::time::{Millis, SECOND, timestamp};
use crate::world::{ProcessId, Service, World, trace};
use crate::{faults, oracle};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;
use winpool_runtime::Clock;

#[derive(Clone)]
pub struct Shared {
    world: Arc<Mutex<World>>,
    start: Instant,
    /// Tells the run's loop that the agenda or the processes may have changed.
    pub news: Arc<Notify>,
}

impl Shared {
    pub fn new(world: World) -> Self {
        let start = Instant::now() - Duration::from_millis(world.uptime as u64);
        Self { world: Arc::new(Mutex::new(world)), start, news: Arc::default() }
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.set_uptime(self.start.elapsed().as_millis() as Millis);
        world
    }
}

#[derive(Clone)]
pub struct Link {
    pub shared: Shared,
    pub process: ProcessId,
}

#[derive(Debug)]
pub enum Failure {
    NotCarriedOut,
    ReplyLost,
}

pub async fn sleep(duration: Millis) {
    if duration > 0 {
        tokio::time::sleep(Duration::from_millis(duration as u64)).await;
    }
}

fn latency(world: &mut World) -> Millis {
    if !world.chance(world.scenario.odds.slow_request) {
        return world.pick(&[0, 0, 1, 3, 15]);
    }
    let latency = world.pick(&[1, 5, 20]) * SECOND;
    trace!(world, "a request takes {latency} ms");
    world.saw(Seen::SlowRequest);
    world.quiet_since = world.quiet_since.max(world.uptime + latency - 5 * SECOND);
    oracle::on_slow_request(world, latency);
    latency
}

impl Link {
    pub async fn act<T>(&self, action: impl FnOnce(&mut World) -> T) -> T {
        match self.act_if_alive(action) {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    }

    fn act_if_alive<T>(&self, action: impl FnOnce(&mut World) -> T) -> Option<T> {
        let world = &mut *self.shared.lock();
        if !world.processes.is_alive(self.process) {
            return None;
        }
        let (changes, version, due) = (world.changes, world.store.log.len(), world.agenda.next_due());
        let outcome = action(world);
        world.settle_controllers_write();
        if world.changes != changes || world.store.log.len() != version {
            faults::after_write(world);
        }
        let is_alive = world.processes.is_alive(self.process);
        if world.agenda.next_due() != due || !is_alive {
            self.shared.news.notify_one();
        }
        is_alive.then_some(outcome)
    }

    /// The delay comes before the request is carried out, or else before its reply.
    pub async fn request<T>(
        &self,
        service: Service,
        is_write: bool,
        action: impl FnOnce(&mut World) -> T,
    ) -> Result<T, Failure> {
        let (delay, is_reply_late) = self.act(|world| (latency(world), world.random.bool())).await;
        if !is_reply_late {
            sleep(delay).await;
        }
        let attempt = |world: &mut World| {
            world.saw(Seen::Request);
            if world.is_down(service) {
                return Err(Failure::NotCarriedOut);
            }
            if world.chance(world.scenario.odds.failed_request) {
                world.saw(Seen::FailedRequest);
                return Err(Failure::NotCarriedOut);
            }
            let outcome = action(world);
            if is_write && world.chance(world.scenario.odds.lost_reply) {
                trace!(world, "the reply to a write is lost");
                world.saw(Seen::LostReply);
                return Err(Failure::ReplyLost);
            }
            Ok(outcome)
        };
        let outcome = self.act(attempt).await;
        if is_reply_late {
            sleep(delay).await;
        }
        outcome
    }
}

impl Clock for Link {
    fn now(&self) -> Timestamp {
        timestamp(self.shared.lock().now)
    }
}
