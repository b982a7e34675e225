//! Each part of a pool's blueprint by itself, so that one fault hides as few others as it can.

use super::Onlooker;
use crate::pool::releases::{self, Usable};
use crate::pool::{blueprint, launch};
use futures::future::OptionFuture;
use winpool_api::WindowsNodePool;
use winpool_api::launch::Launch;
use winpool_api::release::Release;
use winpool_api::state::PoolState;
use winpool_api::version::Version;
use winpool_model::StatusMessage;
use winpool_model::facts::{ClusterFacts, HostRequirements, PodNetwork};
use winpool_plan::release::{check_skew, wanted_version};
use winpool_plan::settings::kubelet;
use winpool_windows::LiveConfig;

/// `None` is a part that an earlier fault keeps from being looked at.
pub struct Review {
    /// The control plane's version.
    pub cluster: Result<Version, StatusMessage>,
    pub advice: Vec<StatusMessage>,
    pub network: Option<Result<Network, StatusMessage>>,
    pub node: Result<(), StatusMessage>,
    pub release: Option<Result<Release, StatusMessage>>,
    /// Without a launch where the machines exist beforehand.
    pub platform: Option<Result<Option<Launch>, StatusMessage>>,
    pub host_requirements: Option<HostRequirements>,
}

pub struct Network {
    pub kind: PodNetwork,
    /// The controller would turn on OVN's hybrid overlay.
    pub is_to_be_enabled: bool,
}

impl Onlooker {
    /// `downloads` has each of the release's files fetched and checked too.
    pub async fn review(&self, pool: &WindowsNodePool, downloads: bool) -> Review {
        let (context, machines) = (&self.context, self.machines_of(pool));
        let sight = self.sight(&pool.spec.cluster_name.0).await;
        let node = blueprint::node_facts(context, pool).await.map(drop);
        let usable = winpool_model::format1::pool_state(pool).and_then(|state| {
            let (hosted, guest) = blueprint::own_cluster(pool, &state, &sight, &machines)?;
            guest.access.clone().and(guest.registries.clone())?;
            Ok((blueprint::control_plane(hosted, guest)?, hosted, guest, state))
        });
        let (control_plane, hosted, guest, state) = match usable {
            Ok(usable) => usable,
            Err(fault) => {
                let cluster = Err(fault);
                return Review {
                    cluster,
                    advice: vec![],
                    network: None,
                    node,
                    release: None,
                    platform: None,
                    host_requirements: None,
                };
            }
        };

        let facts = blueprint::ground(context, pool, &state, &sight, &machines, false).await.map(|ground| ground.facts);
        let version = wanted_version(&pool.spec, &state, control_plane);
        let usable = match check_skew(version, control_plane) {
            Ok(()) => {
                let facts = facts.as_ref().ok();
                OptionFuture::from(facts.map(|facts| self.release(pool, &state, control_plane, facts, downloads))).await
            }
            Err(skew) => Some(Err(skew)),
        };
        let held_back = usable.iter().flatten().filter_map(|usable| usable.held_back.as_ref());
        // With its pinned image, the pool would not try its credentials.
        let unpinned = PoolState { template: None, ..state.clone() };
        let has_overlay = !guest.network.overlay.hybrid_cluster_network.is_empty();
        let settings = pool.spec.node.clone().unwrap_or_default();
        Review {
            cluster: Ok(control_plane),
            advice: guest.advice.notes(&pool.spec).chain(held_back).cloned().collect(),
            host_requirements: facts.as_ref().ok().map(|facts| LiveConfig::new(facts, &settings).host_requirements),
            network: Some(facts.map(|facts| Network {
                kind: facts.network,
                is_to_be_enabled: matches!(facts.network, PodNetwork::OvnHybridOverlay { .. }) && !has_overlay,
            })),
            node: node.and_then(|()| kubelet::check(&settings, version.kubernetes_minor())),
            release: usable.map(|usable| usable.map(|usable| usable.release)),
            platform: Some(
                launch::resolve(context, pool, &unpinned, &machines, hosted, &version.to_string(), None).await,
            ),
        }
    }

    async fn release(
        &self,
        pool: &WindowsNodePool,
        state: &PoolState,
        control_plane: Version,
        facts: &ClusterFacts,
        downloads: bool,
    ) -> Result<Usable, StatusMessage> {
        let usable = releases::usable(&self.context, pool, state, control_plane, facts).await?;
        for (name, source) in usable.release.files.iter().filter(|_| downloads) {
            self.context.cache.fetch(name, source, &usable.registries).await?;
        }
        Ok(usable)
    }
}
