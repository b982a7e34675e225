//! Leader election. A leader that cannot renew gives up before any other may take over.
//!
//! kube-lease-manager would not do: it ends another replica's term by comparing two machines' clocks, and a leader that
//! cannot reach the API server goes on believing that it leads.

use crate::error::{cause, unless_gone};
use crate::key::Key;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as LeaseObject, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// OpenShift restarts API servers in turn, so a leader rides out a short outage.
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const DURATION: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// Leaves time for a second attempt, and suffices for an API server that is slow under load.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(9);
const RELEASE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("lost the Lease {0}: another replica took it, or the API server could not be reached to renew it")]
pub struct LeaseLost(String);

pub struct Lease {
    api: Api<LeaseObject>,
    name: String,
    identity: String,
    /// Another holder's term is timed from when its last renewal was seen here, since clocks differ.
    seen: Option<(LeaseSpec, Instant)>,
    renewed: Instant,
}

impl Lease {
    pub fn new(client: Client, key: &Key, identity: &str) -> Self {
        Self {
            api: Api::namespaced(client, &key.namespace),
            name: key.name.clone(),
            identity: identity.into(),
            seen: None,
            renewed: Instant::now(),
        }
    }

    pub async fn acquire(&mut self) {
        while self.attempt().await != Some(true) {
            sleep(RETRY).await;
        }
    }

    pub async fn keep(&mut self) -> LeaseLost {
        loop {
            sleep(RETRY).await;
            if matches!(timeout_at(self.renewed + RENEW_DEADLINE, self.attempt()).await, Err(_) | Ok(Some(false)))
                || self.renewed.elapsed() >= RENEW_DEADLINE
            {
                return LeaseLost(self.name.clone());
            }
        }
    }

    /// Spares the next leader its wait.
    pub async fn release(&self) {
        let releasing = async {
            loop {
                let mut lease = self.api.get(&self.name).await?;
                let holder = lease.spec.as_mut().and_then(|spec| spec.holder_identity.take());
                if holder.as_ref() != Some(&self.identity) {
                    return Ok(());
                }
                match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                    // A last renewal was still on its way.
                    Err(kube::Error::Api(status)) if status.is_conflict() => {}
                    released => return released.map(drop),
                }
            }
        };
        if !matches!(timeout(RELEASE_LIMIT, releasing).await, Ok(Ok(()))) {
            tracing::warn!("the Lease could not be released, and will expire");
        }
    }

    /// Whether this replica holds the Lease, if that could be found out.
    async fn attempt(&mut self) -> Option<bool> {
        let began = Instant::now();
        let outcome = timeout(ATTEMPT_LIMIT, self.take_or_renew()).await;
        let outcome = outcome.inspect_err(|_| tracing::warn!("the Lease could not be written in time")).ok()?;
        let is_held =
            outcome.inspect_err(|error| tracing::warn!(error = cause(error), "the Lease could not be written")).ok()?;
        if is_held {
            self.renewed = began;
        }
        Some(is_held)
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
        let mut lease =
            unless_gone(self.api.get(&self.name).await, &self.name)?.unwrap_or(LeaseObject { metadata, spec: None });
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            let unchanged = self.seen.take().filter(|(seen, _)| seen == spec);
            let (_, since) = self.seen.insert(unchanged.unwrap_or((spec.clone(), Instant::now())));
            let term = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into());
            if spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty()) && since.elapsed() < term {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(DURATION.as_secs() as i32);
        match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }
}
