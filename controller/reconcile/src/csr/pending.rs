//! The certificate requests of one cluster that nobody has answered. The others are not kept.

use futures::StreamExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::ResourceExt;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use winpool_observe::cluster::HostedClient;
use winpool_runtime::error::cause;
use winpool_runtime::{Random, WatchEvent};

pub struct PendingRequest {
    pub request: Csr,
    was_refused: AtomicBool,
}

struct Entry {
    request: Arc<PendingRequest>,
    judged: Option<Instant>,
}

type Entries = Mutex<BTreeMap<String, Entry>>;

pub struct PendingRequests {
    pub connection_id: u64,
    entries: Arc<Entries>,
    _watch: AbortOnDropHandle<()>,
}

impl PendingRequest {
    pub fn is_first_refusal(&self) -> bool {
        !self.was_refused.swap(true, Ordering::Relaxed)
    }
}

impl PendingRequests {
    pub fn watch(client: &HostedClient, random: &Random, on_request: impl Fn() + Send + 'static) -> Self {
        let (entries, mut events) = (Arc::<Entries>::default(), client.reader.watch_with_backoff::<Csr>(None, random));
        let filled = entries.clone();
        let watch = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event.map(|event| take_in(&filled, event)) {
                    Ok(true) => on_request(),
                    Ok(false) => {}
                    Err(error) => tracing::info!(error = cause(&error), "the watch of certificate requests failed"),
                }
            }
        });
        Self { connection_id: client.connection_id, entries, _watch: AbortOnDropHandle::new(watch) }
    }

    /// Those that are new or were last judged `period` ago. They count as judged from now.
    pub fn take_due(&self, period: Duration) -> Vec<Arc<PendingRequest>> {
        let mut due = vec![];
        for entry in
            self.entries.lock().values_mut().filter(|entry| entry.judged.is_none_or(|at| at.elapsed() >= period))
        {
            entry.judged = Some(Instant::now());
            due.push(entry.request.clone());
        }
        due
    }

    pub fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }
}

/// True if there is now a request to judge.
fn take_in(entries: &Entries, event: WatchEvent<Csr>) -> bool {
    let is_pending =
        |request: &Csr| request.status.as_ref().and_then(|status| status.conditions.as_ref()).is_none_or(Vec::is_empty);
    let mut entries = entries.lock();
    match event {
        WatchEvent::Apply(request) | WatchEvent::InitApply(request) if is_pending(&request) => {
            let name = request.name_any();
            let request = Arc::new(PendingRequest { request, was_refused: AtomicBool::new(false) });
            entries.insert(name, Entry { request, judged: None });
            return true;
        }
        WatchEvent::Apply(request) | WatchEvent::Delete(request) => drop(entries.remove(&request.name_any())),
        WatchEvent::Init => entries.clear(),
        WatchEvent::InitApply(_) | WatchEvent::InitDone => {}
    }
    false
}
