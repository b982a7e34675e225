//! Keeps a host's Secret from being deleted while it is needed to clean the host.

use crate::error::Error;
use crate::services::Services;
use k8s_openapi::api::core::v1::Secret;
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;
use winpool_api::keys::FINALIZER;
use winpool_api::state::HostStateSpec;
use winpool_model::host::Host;
use winpool_model::record::Record;
use winpool_observe::records;
use winpool_plan::host::needed_secret;
use winpool_runtime::Key;

const RECHECK: Duration = Duration::from_secs(60);

/// When each Secret was last seen held. Many hosts share one, and need not each read it. Under the lock, one host lets go
/// of a Secret only while no other takes hold of it.
#[derive(Default)]
pub struct SecretHolds(Mutex<HashMap<Key, Instant>>);

fn recorded_secret(record: &Record<HostStateSpec>) -> Option<Key> {
    Some(Key::beside(record, record.spec.as_ref().ok()?.held_secret.as_ref()?))
}

impl SecretHolds {
    /// Holds the Secret that the host's record names.
    pub async fn keep(&self, services: &Services, host: &Host) -> Result<(), Error> {
        let Some(secret) = host.record.as_deref().and_then(recorded_secret) else { return Ok(()) };
        let mut seen = self.0.lock().await;
        seen.retain(|_, at| at.elapsed() < RECHECK);
        if !seen.contains_key(&secret) && set(services, &secret, true).await? {
            seen.insert(secret, Instant::now());
        }
        Ok(())
    }

    /// Lets go of the Secret that the host's record names, unless another host needs it.
    pub async fn release(&self, services: &Services, record: Option<&Record<HostStateSpec>>) -> Result<(), Error> {
        let Some((record, secret)) = record.zip(record.and_then(recorded_secret)) else { return Ok(()) };
        let mut seen = self.0.lock().await;
        let needs_it =
            |other: &Host| other.metadata.name != record.metadata.name && needed_secret(other) == Some(&secret.name);
        // The watch may only keep a hold. The host that it shows as the last to let go comes here too.
        if !services.cache().hosts(&secret.namespace).iter().any(needs_it) {
            seen.remove(&secret);
            let live: Vec<Host> = records::list(&services.observer.reader, &secret.namespace).await?;
            set(services, &secret, live.iter().any(needs_it)).await?;
        }
        Ok(())
    }
}

/// False if there is no such Secret, or it is on its way out.
async fn set(services: &Services, key: &Key, is_held: bool) -> Result<bool, Error> {
    let Some(secret) = services.observer.reader.get::<Secret>(key).await? else { return Ok(false) };
    services.writer.set_finalizer(&secret, FINALIZER, is_held).await?;
    Ok(secret.metadata.deletion_timestamp.is_none())
}
