//! This process's claims that its watch does not show yet. Every write is checked against the record's resourceVersion, so
//! a watch that lags costs a retry and no more.

use kube_core::ResourceExt;
use std::collections::{HashMap, HashSet};
use winpool_model::host::Host;

/// Of one namespace.
#[derive(Default)]
pub struct PendingClaims {
    /// The watch has shown every claim of an earlier leader.
    is_trusted: bool,
    /// By the host's name. Each is added before it is sent, since its answer may be lost.
    unseen: HashMap<String, Claim>,
}

struct Claim {
    machine: String,
    /// The record's resourceVersion that it was written against. Any later one shows how it ended.
    against: Option<String>,
}

fn claims(hosts: &[Host]) -> HashSet<(String, &str)> {
    hosts.iter().filter_map(|host| Some((host.name_any(), host.claimed_by()?))).collect()
}

fn record_version(host: &Host) -> Option<String> {
    host.record.as_ref()?.metadata.resource_version.clone()
}

impl PendingClaims {
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    pub fn compare(&mut self, listed: &[Host], watched: &[Host]) {
        self.is_trusted = claims(listed) == claims(watched);
    }

    pub fn catch_up(&mut self, watched: impl Fn(&str) -> Option<Host>) {
        self.unseen.retain(|name, claim| watched(name).is_some_and(|host| record_version(&host) == claim.against));
    }

    fn unseen(&self, host: &Host) -> Option<&Claim> {
        self.unseen.get(host.metadata.name.as_ref()?)
    }

    /// The hosts that the machine has, or may have.
    pub fn suspects(&self, watched: &[Host], machine: &str) -> Vec<String> {
        let is_suspect = |host: &&Host| {
            host.claimed_by() == Some(machine) || self.unseen(host).is_some_and(|claim| claim.machine == machine)
        };
        watched.iter().filter(is_suspect).map(|host| host.name_any()).collect()
    }

    /// Those that no machine is about to have.
    pub fn open(&self, mut watched: Vec<Host>) -> Vec<Host> {
        watched.retain(|host| self.unseen(host).is_none());
        watched
    }

    pub fn add(&mut self, host: &Host, machine: String) {
        self.unseen.insert(host.name_any(), Claim { machine, against: record_version(host) });
    }

    pub fn forget(&mut self, machine: &str) {
        self.unseen.retain(|_, claim| claim.machine != machine);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::sync::Arc;

    fn host(name: &str, version: &str, claimant: Option<&str>) -> Host {
        let object = json!({"metadata": {"name": name}, "spec": {"address": "a", "credentialsSecret": {"name": "s"}}});
        let record = json!({"metadata": {"name": name, "resourceVersion": version}, "spec": {"claimedBy": claimant}});
        Host::new(
            Arc::new(serde_json::from_value(object).unwrap()),
            Some(Arc::new(serde_json::from_value(record).unwrap())),
        )
    }

    #[test]
    fn a_watch_that_lacks_an_earlier_leaders_claim_is_not_trusted() {
        let (mut pending, listed) = (PendingClaims::default(), [host("a", "2", Some("m"))]);
        pending.compare(&listed, &[host("a", "1", None)]);
        assert!(!pending.is_trusted());
        pending.compare(&listed, &[host("a", "3", Some("m"))]);
        assert!(pending.is_trusted());
    }

    #[test]
    fn a_claim_counts_from_before_it_is_sent_until_the_watch_shows_how_it_ended() {
        let (mut pending, before) = (PendingClaims::default(), [host("a", "1", None), host("b", "1", None)]);
        let open = |pending: &PendingClaims| {
            pending.open(before.to_vec()).iter().map(|host| host.name_any()).collect::<String>()
        };
        pending.add(&before[0], "m".into());
        pending.catch_up(|name| Some(host(name, "1", None)));
        assert_eq!(open(&pending), "b");
        assert_eq!(pending.suspects(&before, "m"), ["a"]);
        assert!(pending.suspects(&before, "n").is_empty());

        pending.catch_up(|name| Some(host(name, "2", None)));
        assert_eq!(open(&pending), "ab");
        assert_eq!(pending.suspects(&[host("a", "2", Some("m"))], "m"), ["a"]);
    }
}
