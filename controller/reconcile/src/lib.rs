//! The controller: watches, gathers facts, carries out what `winpool-plan` decides, and reports.

mod bells;
mod clusters;
mod context;
mod error;
mod host;
mod index;
mod lease;
mod link;
mod machine;
mod metrics;
mod objects;
pub mod onlooker;
mod orphans;
mod passwords;
mod places;
mod pool;
mod queue;
mod sources;
mod ssh_keys;
mod tolerant;
mod visit;
mod watches;

pub use clusters::{HostedApi, hosted_cluster_resource};
pub use error::cause;
pub use lease::{LeaseLost, NAME as LEASE_NAME};
pub use metrics::Metrics;

use context::{Context, Role};
use lease::Lease;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use winpool_api::platform::PlatformKind;
use winpool_provider::Provider;
pub use winpool_release::{Cache, Options as CacheOptions};

/// How long reconciles under way may take to finish at shutdown. Each is safe to cut off.
const GRACE: Duration = Duration::from_secs(5);
const SWEEP: Duration = Duration::from_secs(30);

pub struct Settings {
    pub client: kube::Client,
    pub providers: HashMap<PlatformKind, Arc<dyn Provider>>,
    pub cache: Cache,
    pub hosted_api: HostedApi,
    pub lease_namespace: String,
    /// Tells this replica from the others.
    pub identity: String,
    pub metrics: Metrics,
}

/// Runs until `shutdown`. `on_ready` is called once the management cluster has been read, on standby replicas too.
pub async fn run(settings: Settings, on_ready: impl FnOnce(), shutdown: CancellationToken) -> Result<(), LeaseLost> {
    let mut lease = Lease::new(settings.client.clone(), &settings.lease_namespace, &settings.identity);
    // Only now, since a renewal must not wait in line.
    let client = places::with_places(settings.client);
    let (context, writers) = Context::new(Settings { client, ..settings }, Role::Controller);
    let inventory = Arc::new(watches::Hosts(context.stores.hosts.clone()));
    context.providers.values().for_each(|provider| provider.follow(inventory.clone()));
    let _watches = AbortOnDropHandle::new(tokio::spawn(watches::run(context.clone(), writers)));
    let elected = async {
        context.stores.filled().await;
        on_ready();
        lease.acquire().await;
    };
    if shutdown.run_until_cancelled(elected).await.is_none() {
        return Ok(());
    }
    tracing::info!("leading");
    context.metrics.lead(&context);
    context.stores.machines.state().iter().for_each(|machine| context.metrics.durations.follow(machine));

    // In a task of its own, so that a flood of reconciles delays neither a renewal nor giving up.
    let mut leading = JoinSet::new();
    leading.spawn(lead(context.clone(), shutdown.clone()));
    let outcome = tokio::select! {
        lost = lease.keep() => Err(lost),
        Some(ended) = leading.join_next() => match ended.map_err(JoinError::try_into_panic) {
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            _ => Ok(()),
        },
        () = async { shutdown.cancelled().await; tokio::time::sleep(GRACE).await } => Ok(()),
    };
    leading.shutdown().await;
    context.stop();
    if outcome.is_ok() {
        lease.release().await;
    }
    outcome
}

async fn lead(context: Arc<Context>, shutdown: CancellationToken) {
    let (context, shutdown) = (&context, &shutdown);
    let (stores, queues) = (&context.stores, &context.queues);
    tokio::join!(
        queues.pools.work(&stores.pools, context, shutdown, pool::reconcile),
        queues.machines.work(&stores.machines, context, shutdown, machine::reconcile),
        queues.hosts.work(&stores.hosts, context, shutdown, host::reconcile),
        shutdown.run_until_cancelled(async {
            loop {
                tokio::time::sleep(SWEEP).await;
                context.sweep();
            }
        }),
        shutdown.run_until_cancelled(async {
            loop {
                tokio::time::sleep(SWEEP).await;
                orphans::sweep(context).await;
            }
        }),
    );
}
