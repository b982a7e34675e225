//! What every source of machines has to offer. A provider knows nothing of SSH or of Nodes.

#[cfg(feature = "suite")]
pub mod suite;

use async_trait::async_trait;
use std::sync::Arc;
use winpool_api::host::Leftovers;
use winpool_api::launch::{Site, Template};
use winpool_api::platform::Tag;
use winpool_api::pool::PoolSpec;
use winpool_api::{WindowsHost, WindowsMachine};
use winpool_model::facts::SelectedHost;
use winpool_model::facts::{Instance, PowerChange, Size, Tagged};
use winpool_model::hosted::HostedCluster;
use winpool_model::{Reason, StatusMessage};

/// Every method can be repeated after a crash at any point. None waits for long: work that is still under way is
/// [`Error::Refused`] with a reason that is no trouble.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Gives the machine an instance, or finds the one that an earlier call gave it. Returns the instance's ID.
    async fn create(&self, machine: &WindowsMachine, pool: &PoolSpec) -> Result<String, Error>;

    /// `None` only when the platform says that the machine has no such instance.
    async fn get(&self, machine: &WindowsMachine, id: &str) -> Result<Option<Instance>, Error>;

    /// Gives up whatever the machine has, recorded or not, and succeeds once all of it is gone. `leftovers` says what
    /// could not be cleaned off it.
    async fn delete(&self, machine: &WindowsMachine, leftovers: Option<&Leftovers>) -> Result<(), Error>;

    /// For a change that the instance's `switch` offers. On and Off succeed only once it is so.
    async fn power(&self, _machine: &WindowsMachine, _change: PowerChange) -> Result<(), Error> {
        Err(Reason::InvalidPlatformConfig.message("The platform cannot switch its machines' power.").into())
    }

    /// The hardware of the pool's next machine, if the platform tells.
    async fn size(&self, _provisioning: &ProvisionRequest<'_>) -> Result<Option<Size>, Error> {
        Ok(None)
    }

    /// In place of `size`, where a machine's `wantedHost` chooses among hosts that differ. They are in the order in which
    /// they would be claimed.
    async fn selected_hosts(&self, _provisioning: &ProvisionRequest<'_>) -> Result<Option<Vec<SelectedHost>>, Error> {
        Ok(None)
    }

    /// `None` if the machines exist beforehand.
    fn factory(&self) -> Option<&dyn Factory> {
        None
    }

    /// The controller offers its watch, to spare the API server. A provider works without it too.
    fn follow(&self, _hosts: Arc<dyn Inventory>) {}

    /// The instance as that watch shows it, which is only good for seeing that a machine needs nothing. `None` says
    /// nothing.
    fn recall(&self, _machine: &WindowsMachine, _id: &str) -> Option<Instance> {
        None
    }
}

/// The watched `WindowsHost`s. They may lag, but never go back.
pub trait Inventory: Send + Sync {
    fn host(&self, namespace: &str, name: &str) -> Option<Arc<WindowsHost>>;
    fn hosts(&self, namespace: &str) -> Vec<Arc<WindowsHost>>;
}

/// What a provider that makes its machines offers as well. Those have a `spec.launch`.
#[async_trait]
pub trait Factory: Send + Sync {
    /// Where the pool's VMs go, and the user's tags for them.
    fn site(&self, provisioning: &ProvisionRequest) -> Result<(Site, Vec<Tag>), StatusMessage>;

    /// Fills in the defaults and finds the exact image. The template's digests are left to the caller.
    async fn resolve(&self, provisioning: &ProvisionRequest<'_>, site: &Site) -> Result<Template, Error>;

    /// Whether `create` is to get a first-boot script with a host key in it, and that key's public half in the launch. It
    /// delivers the first such script, and `host_key` tells which that was.
    fn takes_host_key(&self) -> bool {
        false
    }

    /// Sees the first-boot script through, for an instance that publishes its host key.
    async fn host_key(&self, machine: &WindowsMachine) -> Result<String, Error>;

    /// Puts `tags` in the place of those in the machine's launch. Other people's tags stay. A platform whose
    /// `site` gives no tags has none to change.
    async fn retag(&self, _machine: &WindowsMachine, _tags: &[Tag]) -> Result<(), Error> {
        Ok(())
    }

    async fn list(&self, namespace: &str, site: &Site) -> Result<Vec<Tagged>, Error>;

    /// Begins to delete a listed VM.
    async fn discard(&self, namespace: &str, site: &Site, vm: &Tagged) -> Result<(), Error>;
}

/// What a pool asks of its platform.
pub struct ProvisionRequest<'a> {
    pub namespace: &'a str,
    pub pool: &'a PoolSpec,
    pub hosted: &'a HostedCluster,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The platform cannot do it now, and the note says what would help.
    #[error(transparent)]
    Retryable(StatusMessage),
    /// This attempt to create has failed for good, and will leave nothing. The next needs a new idempotency key.
    #[error(transparent)]
    Terminal(StatusMessage),
    /// The outcome is unknown, so the call is to be repeated.
    #[error(transparent)]
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

impl From<StatusMessage> for Error {
    fn from(note: StatusMessage) -> Self {
        Self::Retryable(note)
    }
}

impl Error {
    pub fn unknown(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Unknown(Box::new(cause))
    }
}
