//! Downloads and checks a release before any host is claimed or drained for it.

use crate::context::Context;
use crate::objects::Key;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use winpool_api::release::Release;
use winpool_model::registries::Registries;
use winpool_model::release::Origin;
use winpool_model::{Reason, StatusMessage};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

type Outcome = Result<Release, StatusMessage>;

/// One pool's, by version. It has two while it is held at one version and waits for the next.
pub type Verifications = HashMap<String, Verification>;

pub struct Verification {
    of: (Origin, Registries),
    outcome: watch::Receiver<Outcome>,
    _task: AbortOnDropHandle<()>,
}

/// How far it has come. Each change wakes the pool, and an edit of the release starts it anew.
pub fn check(context: &Arc<Context>, pool: Key, origin: Origin, registries: Registries) -> Outcome {
    let (mut of_all_pools, version) = (context.verifications.lock(), origin.release.version.clone());
    let (verifications, of) = (of_all_pools.entry(pool.clone()).or_default(), (origin, registries));
    // Once it has passed, other logins or CAs change nothing.
    let kept = verifications
        .remove(&version)
        .filter(|kept| kept.of.0 == of.0 && (kept.of.1 == of.1 || kept.outcome.borrow().is_ok()));
    let verification = kept.unwrap_or_else(|| {
        let (sender, outcome) =
            watch::channel(Err(Reason::Downloading.message(format!("Downloading version {}.", of.0.release.version))));
        let task = tokio::spawn(persist(context.clone(), pool.clone(), of.clone(), sender));
        Verification { of, outcome, _task: AbortOnDropHandle::new(task) }
    });
    verifications.entry(version).or_insert(verification).outcome.borrow().clone()
}

/// Ends those of the pool's whose version is not wanted.
pub fn retain(context: &Context, pool: &Key, is_wanted: impl Fn(&str) -> bool) {
    if let Some(verifications) = context.verifications.lock().get_mut(pool) {
        verifications.retain(|version, _| is_wanted(version));
    }
}

async fn persist(
    context: Arc<Context>,
    pool: Key,
    (origin, registries): (Origin, Registries),
    outcome: watch::Sender<Outcome>,
) {
    let mut pause = FIRST_PAUSE;
    loop {
        let now = verify(&context, &origin, &registries).await;
        let has_passed = now.is_ok();
        outcome.send_modify(|told| *told = now);
        context.queues.pools.wake(&pool);
        if has_passed {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

async fn verify(context: &Context, origin: &Origin, registries: &Registries) -> Outcome {
    let release = context.cache.discover(origin, registries).await?;
    for (name, source) in &release.files {
        context.cache.fetch(name, source, registries).await?;
    }
    Ok(release)
}
