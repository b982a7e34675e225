//! The certificate controller, keyed by cluster. It approves the requests of the cluster's machines. It never denies, so
//! other requests stay pending.

mod pending;

use crate::cluster::Clusters;
use crate::driver::{Controller, Requeue};
use crate::error::Error;
use crate::services::Services;
use futures::{StreamExt, stream};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use pending::{PendingRequest, PendingRequests};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use winpool_api::WindowsMachine;
use winpool_model::Reason;
use winpool_observe::Group;
use winpool_observe::cluster::HostedClient;
use winpool_plan::csr::{self, Decision};
use winpool_runtime::error::{ApiResult, ErrorClass, cause, classify};
use winpool_runtime::{Key, Registry};

/// A request may come before the watch shows its machine, or its approval may fail.
const JUDGE_AGAIN: Duration = Duration::from_secs(15);
const AT_REST: Duration = Duration::from_secs(600);
const JUDGED_AT_ONCE: usize = 8;

pub struct CsrController {
    services: Arc<Services>,
    clusters: Clusters,
    /// For each cluster whose API answers.
    pending: Registry<PendingRequests>,
}

impl CsrController {
    pub fn new(services: Arc<Services>, clusters: Clusters) -> Self {
        Self { services, clusters, pending: Registry::default() }
    }

    fn pending_of(&self, cluster: &Key, client: &HostedClient) -> Arc<PendingRequests> {
        if self.pending.get(cluster).is_some_and(|kept| kept.connection_id != client.connection_id) {
            self.pending.remove(cluster);
        }
        let (services, key) = (self.services.clone(), cluster.clone());
        let on_request = move || services.queues.csrs.enqueue(&key);
        self.pending
            .get_or_insert_with(cluster, || PendingRequests::watch(client, &self.services.observer.random, on_request))
    }

    async fn judge(
        &self,
        client: &HostedClient,
        pending: &PendingRequest,
        machines: &[Arc<WindowsMachine>],
    ) -> ApiResult<()> {
        let spec = &pending.request.spec;
        let claimants: Vec<_> =
            machines.iter().map(Arc::as_ref).filter(|machine| csr::concerns(spec, machine)).collect();
        let Some(identity) = claimants.first().and_then(|first| first.spec.node.as_ref()) else { return Ok(()) };
        let node = client.node(&identity.name).await?;
        match csr::decide(spec, &claimants, node.as_ref()) {
            Some(decision) => self.act(client, pending, decision).await,
            None => Ok(()),
        }
    }

    async fn act(&self, client: &HostedClient, pending: &PendingRequest, decision: Decision<'_>) -> ApiResult<()> {
        let (services, name) = (&self.services, pending.request.name_any());
        match decision {
            Decision::Approve(machine) => {
                let message = format!("It matches the WindowsMachine {}.", machine.name_any());
                let approval = Patch::Merge(json!({
                    "metadata": {"resourceVersion": pending.request.resource_version()},
                    "status": {"conditions": [{"type": "Approved", "status": "True", "reason": "WinpoolApproved", "message": message}]},
                }));
                let api = Api::<Csr>::all(services.hosted_writer(client).client());
                api.patch_approval(&name, &PatchParams::default(), &approval).await?;
                tracing::info!(csr = name, machine = machine.name_any(), "approved a certificate request");
                services.metrics.csr_approvals.inc();
            }
            Decision::Refuse(machine, why) if pending.is_first_refusal() => {
                let told = format!(
                    "The certificate request {name} is not approved: {why}. If you did not cause it, examine the host."
                );
                services.events.publish(machine, &Reason::CertificateRefused.message(told)).await;
                services.metrics.csr_refusals.inc();
            }
            Decision::Refuse(..) => {}
        }
        Ok(())
    }
}

impl Controller for CsrController {
    const KIND: &str = "CertificateSigningRequest";

    async fn reconcile(&self, cluster: &Key) -> Result<Requeue, Error> {
        let snapshot = self.clusters.snapshot(cluster);
        let reached =
            snapshot.as_ref().and_then(|snapshot| snapshot.hosted_cluster().zip(snapshot.client.as_ref().ok()));
        let Some((hosted, client)) = reached else {
            self.pending.remove(cluster);
            return Ok(None);
        };
        let pending = self.pending_of(cluster, client);
        let mut machines = self.services.cache().machines.of(&Group::Cluster(cluster.clone()));
        machines.retain(|machine| machine.spec.infra_id == hosted.spec.infra_id);
        let machines = &machines;
        let judge = move |request: Arc<PendingRequest>| async move {
            // A request that has changed comes back through the watch.
            if let Err(error) = self.judge(client, &request, machines).await
                && classify(&error) != ErrorClass::InProgress
            {
                let csr = request.request.name_any();
                tracing::warn!(csr, error = cause(&error), "a certificate request could not be approved yet");
            }
        };
        stream::iter(pending.take_due(JUDGE_AGAIN)).for_each_concurrent(JUDGED_AT_ONCE, judge).await;
        Ok(Some(if pending.is_empty() { AT_REST } else { JUDGE_AGAIN }))
    }
}
