//! Gathers what a pool autoscales from.

use crate::clusters::Guest;
use crate::context::Context;
use crate::error::{Error, cause};
use crate::objects::Key;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client};
use std::sync::Arc;
use winpool_model::facts::Size;
use winpool_model::hosted::HostedCluster;
use winpool_plan::autoscale::{self, AutoscaleInputs, PodRequirements, Survey};
use winpool_plan::pool::PoolInput;

const REQUESTS_AT_ONCE: usize = 8;

/// `None` for a pool that does not autoscale, that has nothing to decide, or whose cluster could not be read.
pub async fn gather(
    context: &Arc<Context>,
    view: &PoolInput<'_>,
    hosted: &HostedCluster,
    guest: &Guest,
) -> Option<AutoscaleInputs> {
    let (pool, key) = (view.pool, Key::of(view.pool));
    let cluster = Key::beside(pool, &pool.spec.cluster_name.0);
    if pool.spec.auto_scaling.is_none() {
        if context.pools_of(&cluster).iter().all(|other| other.spec.auto_scaling.is_none()) {
            guest.pending.stop();
        }
        return None;
    }
    let pending = guest.pending.unschedulable(context, &guest.client, &cluster)?;
    let max_age = autoscale::survey_age(view, !pending.is_empty())?;
    let (provider, platform) = (context.provider(pool.spec.platform.kind).ok()?, pool.spec.platform.kind);
    let wish = winpool_provider::ProvisionRequest { namespace: &key.namespace, pool: &pool.spec, hosted };
    // They come from a watch, and change with every claim, so they are no part of the survey.
    let hosts = provider.selected_hosts(&wish).await;
    let hosts = hosts.inspect_err(|error| tracing::warn!(key.namespace, key.name, %error, "autoscaling waits")).ok()?;
    let kept = context.surveys.lock().get(&key).cloned();
    if let Some(survey) = kept.clone().filter(|kept| view.now.duration_since(kept.at) <= max_age) {
        return Some(AutoscaleInputs { pending, survey, offers: vec![], hosts });
    }
    let size = context.metrics.provider_call(platform, "size", provider.size(&wish)).await.unwrap_or_else(|error| {
        tracing::warn!(
            key.namespace,
            key.name,
            "the size of a new machine is not known: {}",
            Error::from(error).note()
        );
        kept.and_then(|kept| kept.size)
    });
    let nodes = view.members.iter().filter_map(|member| member.node?.metadata.name.clone()).collect();
    let taken = survey(&guest.client, nodes, size).await;
    let survey = Arc::new(
        taken
            .inspect_err(|error| tracing::warn!(key.namespace, key.name, error = cause(error), "autoscaling waits"))
            .ok()?,
    );
    context.surveys.lock().insert(key, survey.clone());
    Some(AutoscaleInputs { pending, survey, offers: vec![], hosts })
}

/// From the API server's cache, which is indexed by node.
async fn survey(client: &Client, nodes: Vec<String>, size: Option<Size>) -> kube::Result<Survey> {
    let cached = ListParams::default().match_any();
    let sets = Api::<DaemonSet>::all(client.clone()).list(&cached).await?;
    let budgets = Api::all(client.clone()).list(&cached).await?.items;
    let pod_of = |set: DaemonSet| Some(Pod { spec: set.spec?.template.spec, ..Default::default() });
    let on = |node: String| {
        let unfinished =
            cached.clone().fields(&format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"));
        let api = Api::<Pod>::all(client.clone());
        async move {
            api.list(&unfinished)
                .await
                .map(|pods| (node, pods.into_iter().map(Arc::new).map(PodRequirements::new).collect()))
        }
    };
    let pods = stream::iter(nodes).map(on).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
    let daemons = sets.into_iter().filter_map(pod_of).map(Arc::new).map(PodRequirements::new).collect();
    Ok(Survey { daemons, budgets, pods, size, at: Timestamp::now() })
}
