//! What every observation is made with.

use crate::cache::ManagementCache;
use crate::sources::Sources;
use std::collections::HashMap;
use std::sync::Arc;
use winpool_api::platform::PlatformKind;
use winpool_model::{Reason, StatusMessage};
use winpool_net::kubeconfig::HostedApi;
use winpool_provider::ProviderReader;
use winpool_runtime::{Clock, Connector, Random, Reader};

pub struct Observer {
    /// Of the management cluster.
    pub reader: Reader,
    pub cache: Arc<ManagementCache>,
    pub providers: HashMap<PlatformKind, Arc<dyn ProviderReader>>,
    /// Opens clients of hosted clusters, which `hosted_api` says where to find.
    pub connector: Arc<dyn Connector>,
    pub hosted_api: HostedApi,
    pub clock: Arc<dyn Clock>,
    pub random: Random,
}

impl Observer {
    pub fn provider(&self, platform: PlatformKind) -> Result<&dyn ProviderReader, StatusMessage> {
        self.providers.get(&platform).map(Arc::as_ref).ok_or_else(|| Self::lacks(platform))
    }

    pub fn lacks(platform: PlatformKind) -> StatusMessage {
        Reason::InvalidPlatformConfig
            .message(format!("This build of winpool lacks the platform {platform}. Use one that has it."))
    }

    pub fn sources(&self, namespace: &str) -> Sources {
        Sources::new(self.reader.clone(), namespace)
    }
}
