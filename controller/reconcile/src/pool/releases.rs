//! Finds the release that a pool's nodes are to run.

use super::verification;
use crate::context::{Context, Role};
use crate::objects::Key;
use crate::sources::Sources;
use std::sync::Arc;
use winpool_api::WindowsNodePool;
use winpool_api::release::Release;
use winpool_api::state::PoolState;
use winpool_api::text::LocalReference;
use winpool_api::version::Version;
use winpool_model::StatusMessage;
use winpool_model::facts::ClusterFacts;
use winpool_model::registries::Registries;
use winpool_model::release::{Base, CRICTL, needed_files};
use winpool_plan::release;
use winpool_plan::settings::kubelet;

pub struct Usable {
    pub release: Release,
    /// What it is fetched with.
    pub registries: Registries,
    /// Why it is of the version that the pool has, and not of the control plane's.
    pub held_back: Option<StatusMessage>,
}

pub async fn usable(
    context: &Arc<Context>,
    pool: &WindowsNodePool,
    state: &PoolState,
    control_plane: Version,
    facts: &ClusterFacts,
) -> Result<Usable, StatusMessage> {
    let wanted = release::wanted_version(&pool.spec, state, control_plane);
    let fallback = release::fallback_version(&pool.spec, state, control_plane);
    let versions: Vec<_> = fallback.iter().chain([&wanted]).map(Version::to_string).collect();
    verification::retain(context, &Key::of(pool), |version| versions.iter().any(|own| own == version));

    let mut needed = needed_files(facts.network, facts.platform);
    needed.extend(pool.spec.node.iter().flat_map(|node| &node.pre_pull_images).flatten().next().map(|_| CRICTL));
    let search = Search { context, pool, state, control_plane, needed, of_cluster: &facts.registries };
    let found = search.find(wanted).await;
    let Some(kept) = fallback else { return found };
    // A feature gate that the next minor has removed holds the pool back as a missing release does.
    let node = pool.spec.node.clone().unwrap_or_default();
    match found.and_then(|found| kubelet::check_release(&node, &found.release).map(|()| found)) {
        Err(cause) => {
            let held_back = Some(release::held_back(kept, wanted, &cause));
            search.find(kept).await.map(|found| Usable { held_back, ..found }).map_err(|_| cause)
        }
        suitable => suitable,
    }
}

struct Search<'a> {
    context: &'a Arc<Context>,
    pool: &'a WindowsNodePool,
    state: &'a PoolState,
    control_plane: Version,
    needed: Vec<&'static str>,
    of_cluster: &'a Registries,
}

impl Search<'_> {
    async fn find(&self, version: Version) -> Result<Usable, StatusMessage> {
        let (context, spec) = (self.context, &self.pool.spec);
        let (key, releases) = (Key::of(self.pool), context.stores.releases.state());
        let releases: Vec<_> =
            releases.iter().map(|release| &**release).filter(|release| key.shares_namespace(*release)).collect();
        let chosen = release::choose(version, &releases);
        let origin = release::resolve(version, chosen.clone(), &self.state.pinned_releases, &self.needed)?;
        let own = chosen.ok().flatten().map(|chosen| &chosen.spec);
        let name = |given: Option<&LocalReference>| given.map(|given| given.name.0.clone()).unwrap_or_default();
        let (secret, bundle) =
            (name(own.and_then(|own| own.pull_secret.as_ref())), name(own.and_then(|own| own.ca_bundle.as_ref())));
        let sources = Sources { context, namespace: &key.namespace };
        let registries = sources.registries(self.of_cluster.clone(), &secret, &[&bundle]).await?;

        if origin.base == Base::Nothing {
            release::check_files(&origin.release, &self.needed)?;
            if origin.is_pinned || (spec.wanted() + spec.wanted_spares() == 0 && spec.auto_scaling.is_none()) {
                verification::retain(context, &key, |other| other != origin.release.version);
                return Ok(Usable { release: origin.release, registries, held_back: None });
            }
        }
        let found = match context.role {
            Role::Controller => verification::check(context, key, origin, registries.clone()),
            Role::Onlooker => context.cache.discover(&origin, &registries).await,
        };
        let explain = |cause| match own {
            Some(_) => cause,
            None => release::not_found(version, self.control_plane, &releases, cause),
        };
        let release = found.map_err(explain)?;
        release::check_files(&release, &self.needed)?;
        Ok(Usable { release, registries, held_back: None })
    }
}
