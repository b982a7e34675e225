//! Limits on how much runs at once, which bound memory and connections, and which nothing dead can use up.

use crate::objects::Key;
use kube::Client;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceBuilder;
use winpool_model::facts::Verb;
use winpool_windows::call::Call;

/// As long as a watch lasts, so that a host is called no more often for the lack of a place.
const BETWEEN_BRIEF_WATCHES: Duration = Duration::from_secs(15);

const MANAGEMENT_REQUESTS: usize = 32;

/// These places are never passed on: all work needs this API server, and more requests only make a slow one slower.
/// A watch has one only until its answer begins.
pub fn with_places(management: Client) -> Client {
    let namespace = management.default_namespace().to_string();
    let send = move |request| {
        let management = management.clone();
        async move { management.send(request).await }
    };
    Client::new(ServiceBuilder::new().concurrency_limit(MANAGEMENT_REQUESTS).service_fn(send), namespace)
}

/// Work that takes longer than `patience` goes on, but its place goes to the next in line.
pub struct Places {
    free: Arc<Semaphore>,
    patience: Duration,
}

/// Dropping it gives it up.
pub struct Place {
    _holder: AbortOnDropHandle<()>,
}

impl Places {
    pub fn new(count: usize, patience: Duration) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), patience }
    }

    pub async fn take(&self) -> Place {
        self.hold(self.free.clone().acquire_owned().await.ok())
    }

    fn take_if_free(&self) -> Option<Place> {
        self.free.clone().try_acquire_owned().ok().map(|permit| self.hold(Some(permit)))
    }

    fn hold(&self, permit: Option<OwnedSemaphorePermit>) -> Place {
        let patience = self.patience;
        let holding = tokio::spawn(async move {
            tokio::time::sleep(patience).await;
            drop(permit);
        });
        Place { _holder: AbortOnDropHandle::new(holding) }
    }
}

/// A line for each group ahead of the common one, so that a group whose work hangs or abounds holds up no other.
pub struct Lines {
    groups: Mutex<HashMap<Key, Arc<Places>>>,
    each: (usize, Duration),
    common: Places,
}

impl Lines {
    /// Both are a count of places, and their patience.
    pub fn new(each: (usize, Duration), common: (usize, Duration)) -> Self {
        Self { groups: Mutex::default(), each, common: Places::new(common.0, common.1) }
    }

    pub async fn take(&self, group: Key) -> [Place; 2] {
        let new = || Arc::new(Places::new(self.each.0, self.each.1));
        let own = self.groups.lock().entry(group).or_insert_with(new).clone();
        [own.take().await, self.common.take().await]
    }

    pub fn forget_the_idle(&self) {
        let is_in_use = |own: &Arc<Places>| Arc::strong_count(own) > 1 || own.free.available_permits() < self.each.0;
        self.groups.lock().retain(|_, own| is_in_use(own));
    }
}

/// For calls to hosts.
pub struct Calls {
    /// Of releases, by cluster. This and the next two are held until the upload ends, and not while the host works.
    pub uploads: Lines,
    pub logins: Places,
    /// For hosts whose last call failed.
    pub retries: Places,
    staging: Places,
    watching: Places,
}

impl Default for Calls {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            uploads: Lines::new((8, seconds(30)), (16, seconds(30))),
            logins: Places::new(48, seconds(1)),
            retries: Places::new(48, seconds(1)),
            staging: Places::new(100, seconds(60)),
            watching: Places::new(48, seconds(60)),
        }
    }
}

impl Calls {
    /// For a call that stays connected while its host works. One that would only look on is made brief if there is none.
    pub async fn place_to_stay(&self, call: &mut Call) -> Option<Place> {
        let place = match call.verb {
            Verb::Stage => return Some(self.staging.take().await),
            Verb::Apply => self.watching.take_if_free(),
            Verb::Watch => timeout(BETWEEN_BRIEF_WATCHES, self.watching.take()).await.ok(),
            _ => return None,
        };
        call.arguments.is_brief = place.is_none();
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    #[tokio::test]
    async fn a_place_is_freed_when_it_is_dropped_or_kept_too_long() {
        let patient = Places::new(1, Duration::from_secs(3600));
        let first = patient.take().await;
        assert!(patient.take().now_or_never().is_none());
        drop(first);
        patient.take().await;

        let impatient = Places::new(1, Duration::from_millis(1));
        let _hanging = impatient.take().await;
        impatient.take().await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_api_server_gets_no_more_requests_until_one_is_given_up() {
        let (heard, mut requests) = tokio::sync::mpsc::unbounded_channel();
        let silent = tower::service_fn(move |_| {
            heard.send(()).unwrap();
            std::future::pending::<kube::Result<http::Response<kube::client::Body>>>()
        });
        let client = with_places(Client::new(silent, "n"));
        let ask =
            |client: Client| AbortOnDropHandle::new(tokio::spawn(async move { client.apiserver_version().await }));
        let mut asking: Vec<_> = std::iter::repeat_n(client, MANAGEMENT_REQUESTS * 2).map(ask).collect();
        for expected in [MANAGEMENT_REQUESTS, 1] {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            assert_eq!(std::iter::from_fn(|| requests.try_recv().ok()).count(), expected);
            drop(asking.remove(0));
        }
    }

    #[tokio::test]
    async fn a_switch_waits_for_no_place_but_does_not_stay_without_one() {
        let calls = Calls { watching: Places::new(1, Duration::from_secs(3600)), ..Default::default() };
        let [mut first, mut second] = [(); 2].map(|()| Call::new(Verb::Apply, String::new()));
        let _kept = calls.place_to_stay(&mut first).await;
        assert!(calls.place_to_stay(&mut second).await.is_none());
        assert_eq!([first, second].map(|call| call.arguments.is_brief), [false, true]);
    }

    #[tokio::test]
    async fn a_group_waits_only_for_its_own_work() {
        let hour = Duration::from_secs(3600);
        let (lines, key) =
            (Lines::new((1, hour), (2, hour)), |name: &str| Key { namespace: "n".into(), name: name.into() });
        let _hanging = lines.take(key("dead")).await;
        lines.forget_the_idle();
        assert!(lines.take(key("dead")).now_or_never().is_none());
        assert!(lines.take(key("healthy")).now_or_never().is_some());
    }
}
