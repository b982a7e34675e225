//! `winpool verify`.

mod pod_status;
mod pods;
mod probes;
mod trial;

pub use pods::IMAGE;

use super::findings;
use super::management::{Management, answer};
use super::reach::{DownloadFlags, ReachFlags};
use super::text;
use crate::flags::{ClusterFlags, Format};
use crate::terminal;
use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use trial::Trial;
use winpool_api::WindowsMachine;

#[derive(Args)]
#[command(after_help = "Example:
  winpool -n clusters verify win

It makes a namespace in the hosted cluster, and deletes it again. It exits with 1 if a check fails.")]
pub struct Options {
    /// The WindowsNodePool.
    pool: String,
    /// A node to test. Repeat it for more. Default: the pool's first --count.
    #[arg(long, value_name = "NAME", conflicts_with = "count")]
    node: Vec<String>,
    /// How many nodes to test.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// A copy of Kubernetes' test image agnhost, for Linux and Windows.
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// How long to wait for the pods to start, and again for their answers.
    #[arg(long, default_value = "10m", value_parser = text::timeout, value_name = "TIME")]
    timeout: Duration,
    /// Leave the namespace, to look into a failure.
    #[arg(long)]
    keep: bool,
    /// Print the findings for a program.
    #[arg(long, short, ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    reach: ReachFlags,
}

pub async fn run(options: Options, cluster: &ClusterFlags) -> Result<bool> {
    let management = Management::open(cluster).await?;
    let objects = management.objects().await?;
    let pool = management.pool(&objects.pools, &options.pool)?;
    let nodes = choose_nodes(&objects.machines, &pool.name_any(), &options)?;
    let reach = options.reach.open(&management, &objects, &DownloadFlags::default())?;
    let client = reach.hosted_client(&pool.spec.cluster_name.0).await?;
    let domain = reach.dry_run.cluster_domain(&pool.spec.cluster_name.0).await;

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let namespaces = Api::<Namespace>::all(client.clone());
    let made = answer(namespaces.create(&PostParams::default(), &serde_json::from_value(pods::namespace())?)).await;
    let namespace = made.context("cannot make a namespace in the hosted cluster")?.name_any();
    terminal::say(format_args!("Starting pods in {namespace}. A first pull of a Windows image takes minutes."));
    let taints = winpool_plan::node::wanted_taints(&pool.spec);
    let trial = Trial {
        client,
        namespace: &namespace,
        domain: &domain,
        image: &options.image,
        taints: &taints,
        timeout: options.timeout,
    };
    let found = tokio::select! {
        found = trial.run(&nodes) => found,
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    if options.keep {
        terminal::say(format_args!("Delete the hosted cluster's namespace {namespace} when you are done."));
    } else if let Err(error) = answer(namespaces.delete(&namespace, &DeleteParams::default())).await {
        terminal::say(format_args!("warning: delete the hosted cluster's namespace {namespace} yourself: {error}"));
    }
    findings::print(&found?, options.output)
}

fn choose_nodes<'a>(machines: &'a [WindowsMachine], pool: &str, options: &Options) -> Result<Vec<&'a str>> {
    let own = machines.iter().filter(|it| it.spec.pool_name == pool && it.spec.running.is_some() && !it.is_deleting());
    let mut nodes: Vec<_> = own.filter_map(|machine| Some(machine.spec.node.as_ref()?.name.as_str())).collect();
    nodes.sort_unstable();
    if let Some(stranger) = options.node.iter().find(|name| !nodes.contains(&name.as_str())) {
        bail!("{stranger} is no node of the pool {pool}: winpool status lists them");
    } else if nodes.is_empty() {
        bail!("the pool {pool} has no node: wait for one with winpool status --wait");
    } else if options.node.is_empty() {
        nodes.truncate(options.count.into());
    } else {
        nodes.retain(|node| options.node.iter().any(|name| name == node));
    }
    Ok(nodes)
}
