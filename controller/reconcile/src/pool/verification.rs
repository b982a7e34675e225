//! Downloads and checks a release in the background, before any host is claimed or drained for it.

use crate::services::Services;
use async_trait::async_trait;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use winpool_api::release::Release;
use winpool_model::registries::Registries;
use winpool_model::release::Origin;
use winpool_model::{Reason, StatusMessage};
use winpool_observe::pool::ReleaseFinder;
use winpool_runtime::{Backoff, Key};

const FIRST_DELAY: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

type Progress = Arc<Mutex<Result<Release, StatusMessage>>>;

/// One pool's.
pub struct Verifications {
    services: Arc<Services>,
    pool: Key,
    /// There are two while the pool is held at one version and waits for the next.
    by_version: BTreeMap<String, Verification>,
}

struct Verification {
    origin: Origin,
    registries: Registries,
    progress: Progress,
    _task: AbortOnDropHandle<()>,
}

impl Verifications {
    pub fn new(services: Arc<Services>, pool: Key) -> Self {
        Self { services, pool, by_version: BTreeMap::new() }
    }

    fn start(&self, origin: Origin, registries: Registries) -> Verification {
        let downloading = Reason::Downloading.message(format!("Downloading version {}.", origin.release.version));
        let progress = Arc::new(Mutex::new(Err(downloading)));
        let verifying =
            keep_trying(self.services.clone(), self.pool.clone(), origin.clone(), registries.clone(), progress.clone());
        Verification {
            origin,
            registries,
            progress,
            _task: AbortOnDropHandle::new(tokio::spawn(verifying.in_current_span())),
        }
    }
}

#[async_trait]
impl ReleaseFinder for Verifications {
    /// Says how far it has come. Each change enqueues the pool, and an edit of the release starts it anew.
    async fn find(&mut self, origin: Origin, registries: &Registries) -> Result<Release, StatusMessage> {
        let version = origin.release.version.clone();
        // Once it has passed, other logins or CAs change nothing.
        let still_holds = |kept: &Verification| {
            kept.origin == origin && (kept.registries == *registries || kept.progress.lock().is_ok())
        };
        let kept = self.by_version.remove(&version).filter(still_holds);
        let verification = kept.unwrap_or_else(|| self.start(origin, registries.clone()));
        self.by_version.entry(version).or_insert(verification).progress.lock().clone()
    }

    fn retain(&mut self, is_wanted: &dyn Fn(&str) -> bool) {
        self.by_version.retain(|version, _| is_wanted(version));
    }
}

async fn keep_trying(services: Arc<Services>, pool: Key, origin: Origin, registries: Registries, progress: Progress) {
    let mut backoff = Backoff::new(FIRST_DELAY, LONGEST_DELAY, &services.observer.random);
    loop {
        let outcome = verify(&services, &origin, &registries).await;
        let has_passed = outcome.is_ok();
        *progress.lock() = outcome;
        services.queues.pools.enqueue(&pool);
        if has_passed {
            return tracing::info!(version = origin.release.version, "downloaded and verified a release");
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

async fn verify(services: &Services, origin: &Origin, registries: &Registries) -> Result<Release, StatusMessage> {
    let release = services.releases.discover(origin, registries).await?;
    for (name, source) in &release.files {
        services.releases.fetch(name, source, registries).await?;
    }
    Ok(release)
}
