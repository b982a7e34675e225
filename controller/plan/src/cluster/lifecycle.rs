//! Whether a cluster is there, is paused, or has yet to get its overlay.

use crate::network;
use jiff::Timestamp;
use serde_json::Value;
use winpool_api::WindowsNodePool;
use winpool_api::cluster::Network;
use winpool_api::state::PoolState;
use winpool_model::hosted::{HostedCluster, NetworkObjects};
use winpool_model::record::Recorded;

/// `hosted` is what the API server has said. A HostedCluster that was never seen may be on its way back from a backup,
/// and deleting an external cluster's WindowsCluster does not end that cluster.
pub fn is_being_deleted(hosted: Option<&HostedCluster>, was_hosted_cluster_seen: bool) -> bool {
    hosted.map_or(was_hosted_cluster_seen, HostedCluster::is_deleting)
}

/// Whether the cluster with this `infraID` is deleted, being deleted or replaced. One without an `infraID` yet may still
/// turn out to be it.
pub fn is_gone_for(hosted: Option<&HostedCluster>, infra_id: &str) -> bool {
    hosted.is_none_or(|hosted| {
        let is_another = !hosted.spec.infra_id.is_empty() && hosted.spec.infra_id != infra_id;
        hosted.is_deleting() || is_another
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pause {
    /// `None` if it does not end by itself.
    pub end: Option<Timestamp>,
}

/// The pause that the pool or its HostedCluster asks for.
pub fn pause(pool: &WindowsNodePool, hosted: Option<&HostedCluster>, now: Timestamp) -> Option<Pause> {
    let given = [pool.spec.paused_until.as_ref(), hosted.and_then(|hosted| hosted.spec.paused_until.as_ref())];
    let ends: Vec<_> =
        given.into_iter().flatten().filter(|until| until.holds_at(now)).map(|until| until.end()).collect();
    if ends.contains(&None) {
        return Some(Pause { end: None });
    }
    ends.into_iter().max().map(|end| Pause { end })
}

/// The merge patch that turns on OVN's hybrid overlay, if one of `pools` waits for that.
pub fn overlay_to_enable(
    hosted: &HostedCluster,
    consent: Option<&Network>,
    objects: &NetworkObjects,
    pools: &[Recorded<PoolState>],
    now: Timestamp,
) -> Option<Value> {
    let is_active = |pool: &&Recorded<PoolState>| {
        let bound_to = pool.state().and_then(|state| state.infra_id.as_ref());
        bound_to.is_none_or(|infra_id| *infra_id == hosted.spec.infra_id)
            && !pool.is_deleting()
            && pause(pool, Some(hosted), now).is_none()
    };
    pools.iter().filter(is_active).find_map(|pool| {
        match network::plan(hosted, consent, objects, pool.spec.windows_version) {
            Ok(network::Plan::Enable(patch)) => Some(patch),
            Ok(network::Plan::Use(_)) | Err(_) => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{self, at, parse};
    use serde_json::json;

    fn pool(spec: Value) -> WindowsNodePool {
        WindowsNodePool::new("win", samples::pool(spec))
    }

    #[test]
    fn a_cluster_is_gone_only_if_it_is_known_to_be_absent_deleting_or_another() {
        let with_id = |id: &str| parse::<HostedCluster>(json!({"spec": {"infraID": id}}));
        assert!(is_gone_for(None, "a") && is_gone_for(Some(&with_id("b")), "a"));
        assert!(!is_gone_for(Some(&with_id("a")), "a") && !is_gone_for(Some(&with_id("")), "a"));
        assert!(is_being_deleted(None, true) && !is_being_deleted(None, false));
    }

    #[test]
    fn a_pause_lasts_until_the_later_end() {
        let until = |text: Value| parse::<HostedCluster>(json!({"spec": {"pausedUntil": text}}));
        let paused = pool(json!({"pausedUntil": at(10)}));
        assert_eq!(pause(&paused, Some(&until(json!(at(20)))), at(0)), Some(Pause { end: Some(at(20)) }));
        assert_eq!(pause(&paused, Some(&until(json!("true"))), at(0)), Some(Pause { end: None }));
        assert_eq!(pause(&paused, None, at(10)), None);
    }

    #[test]
    fn the_overlay_is_enabled_only_with_consent_and_for_a_pool_that_is_not_paused() {
        let consent: Network = parse(json!({"hybridOverlay": {"cidr": "10.136.0.0/14"}}));
        let (active, paused) = (pool(json!({})), pool(json!({"pausedUntil": "true"})));
        let is_enabled = |consent, pools: &[&WindowsNodePool]| {
            let pools: Vec<_> =
                pools.iter().map(|pool| samples::stored((*pool).clone(), PoolState::default())).collect();
            overlay_to_enable(&HostedCluster::default(), consent, &NetworkObjects::default(), &pools, at(0)).is_some()
        };
        assert!(is_enabled(Some(&consent), &[&paused, &active]));
        assert!(!is_enabled(Some(&consent), &[&paused]) && !is_enabled(None, &[&active]));
    }
}
