//! Calls to one host: one at a time, in the background, and less often while they fail.

use crate::context::Context;
use crate::objects::Key;
use crate::visit::{Errand, Outcome, visit};
use jiff::Timestamp;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use winpool_model::facts::{Login, Verb};
use winpool_model::{Reason, StatusMessage};
use winpool_plan::host::LastCall;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Link {
    /// What was learnt holds only while this stays the same.
    premise: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seen: Seen,
    has_unread_report: bool,
    running: Option<(Verb, AbortOnDropHandle<()>)>,
    pause: Duration,
    not_before: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Seen {
    pub last_call: LastCall,
    /// The key of the host that last let the controller in.
    pub host_key: Option<String>,
    answers: u64,
}

pub struct Request<'a, F> {
    pub verb: Verb,
    /// What the call was decided from.
    pub seen: &'a Seen,
    pub namespace: String,
    pub login: Login,
    pub prepare: F,
}

impl Link {
    pub fn of(links: &Mutex<HashMap<Key, Arc<Self>>>, key: Key, premise: String) -> Arc<Self> {
        let mut links = links.lock();
        let kept = links.remove(&key).filter(|link| link.premise == premise);
        links.entry(key).or_insert(kept.unwrap_or_else(|| Arc::new(Self { premise, state: Mutex::default() }))).clone()
    }

    pub fn seen(&self) -> Seen {
        self.state.lock().read(Timestamp::now())
    }

    pub fn is_calling(&self, verb: Verb) -> bool {
        self.state.lock().running.as_ref().is_some_and(|(running, _)| *running == verb)
    }

    /// Does nothing if a call is under way or has answered since `seen`: `wake` is due then anyway.
    pub fn start<F>(
        self: &Arc<Self>,
        context: &Arc<Context>,
        request: Request<F>,
        wake: impl FnOnce(&Context) + Send + 'static,
    ) where
        F: Future<Output = Result<Errand, StatusMessage>> + Send + 'static,
    {
        let Request { verb, seen, namespace, login, prepare } = request;
        let mut state = self.state.lock();
        let cuts_in = |running: Verb| match verb {
            Verb::Remove | Verb::Revert => running != verb,
            Verb::Commit => running == Verb::Watch,
            _ => false,
        };
        if seen.answers != state.seen.answers || state.running.as_ref().is_some_and(|(running, _)| !cuts_in(*running)) {
            return;
        }
        // What was staged is being replaced, so no switch may count on it.
        let report = state.seen.last_call.report.as_mut().filter(|_| verb == Verb::Stage);
        report.and_then(|(report, _)| report.install.as_mut()).into_iter().for_each(|install| install.staged = None);

        let (link, context, not_before) = (Arc::downgrade(self), context.clone(), state.not_before);
        let has_failed = state.seen.last_call.trouble.is_some();
        let task = tokio::spawn(async move {
            tokio::time::sleep_until(not_before.unwrap_or_else(Instant::now)).await;
            let outcome = match prepare.await {
                Ok(mut errand) => {
                    let _staying = context.calls.place_to_stay(&mut errand.call).await;
                    let line = if has_failed { &context.calls.retries } else { &context.calls.logins };
                    errand.places.push(line.take().await);
                    // Boxed, so that a call takes little memory while it is in line.
                    Ok(Box::pin(visit(&context, &namespace, &login, errand)).await)
                }
                Err(unprepared) => Err(unprepared),
            };
            if let Some(link) = link.upgrade() {
                // Dropping its own handle aborts this task only at an await, and none follows.
                link.state.lock().finish(verb, outcome, Timestamp::now());
                wake(&context);
            }
        });
        state.running = Some((verb, AbortOnDropHandle::new(task)));
    }
}

impl State {
    /// A report ages from its first reading. In a long line it would be stale by then, as would each next one, for ever.
    fn read(&mut self, now: Timestamp) -> Seen {
        if std::mem::take(&mut self.has_unread_report) {
            self.seen.last_call.report.iter_mut().for_each(|(_, at)| *at = now);
        }
        self.seen.clone()
    }

    fn finish(&mut self, verb: Verb, outcome: Result<Outcome, StatusMessage>, now: Timestamp) {
        let last = &mut self.seen.last_call;
        let error = match outcome {
            Err(unprepared) => Some(unprepared),
            // The last report stands, or an inspection would succeed between two failed uploads and end the pauses.
            Ok(Outcome { reply, host_key: Some(_) }) if verb == Verb::Stage && reply.report.is_none() => reply.error,
            Ok(Outcome { reply, host_key }) => {
                (last.verb, last.report) = (Some(verb), reply.report.map(|report| (report, now)));
                self.has_unread_report = true;
                self.seen.host_key = host_key.map(|key| key.to_string());
                reply.error
            }
        };
        let since = last.trouble.as_ref().map_or(now, |(_, since)| *since);
        let is_switching = matches!(verb, Verb::Apply | Verb::Watch | Verb::Commit);
        self.pause = match &error {
            None => Duration::ZERO,
            // A new vSwitch or a reboot, which ends by itself. Finding that out adds a quarter to the outage at most.
            Some(error) if is_switching && error.reason == Reason::HostUnreachable => {
                (now.duration_since(since).unsigned_abs() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
            }
            Some(_) => (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
        };
        last.trouble = error.map(|error| (error, since));
        self.not_before = Some(Instant::now() + self.pause);
        self.seen.answers += 1;
        self.running = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use winpool_plan::host::FRESH;
    use winpool_windows::call::Reply;

    #[test]
    fn a_report_is_fresh_for_its_first_reader_however_long_that_stood_in_line() {
        let (mut state, came) = (State::default(), Timestamp::UNIX_EPOCH);
        let reply = Reply { report: Some(Default::default()), error: None };
        state.finish(Verb::Inspect, Ok(Outcome { reply, host_key: None }), came);
        let [first, second] = [2, 4].map(|waits| came + FRESH * waits);
        assert_eq!([first, second].map(|now| state.read(now).last_call.report.unwrap().1), [first, first]);
    }
}
