//! `winpool gather`.

mod archive;
mod redact;

use super::leader::LeaderFlags;
use super::logs::fetch::WayFlags;
use super::management::{Management, answer};
use super::reach::{DownloadFlags, ReachFlags};
use super::status::tree;
use super::text::{self, Palette};
use crate::flags::ClusterFlags;
use crate::inspect::reach::Reach;
use crate::terminal;
use anyhow::{Context, Result};
use archive::{Contents, Target};
use clap::Args;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Event, Node, Pod, Secret};
use kube::api::{DynamicObject, ListParams, LogParams};
use kube::{Api, ResourceExt};
use redact::Redactor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::PathBuf;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_inspect::status::Summary;
use winpool_model::pool::PoolSpecExt;
use winpool_observe::cluster::hosted_cluster_kind;
use winpool_observe::{ManagementCache, Objects};
use winpool_runtime::error::unless_gone;
use winpool_windows::logs::Scope;

const AT_ONCE: usize = 8;
const CONTROLLER_LINES: i64 = 20_000;

#[derive(Args)]
#[command(after_help = "Example:
  winpool -n clusters gather --to case.tar.gz

What cannot be read is left out, and is listed in the archive's missing.txt.")]
pub struct Options {
    /// Default: all in the namespace.
    #[arg(value_name = "POOL")]
    pools: Vec<String>,
    /// The archive. Default: winpool-NAMESPACE-TIME.tar.gz.
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    /// Take the logs of at most this many machines, first of those that are not Ready.
    #[arg(long, default_value_t = 10, value_name = "COUNT")]
    machines: usize,
    #[command(flatten)]
    way: WayFlags,
    #[command(flatten)]
    leader: LeaderFlags,
    #[command(flatten)]
    reach: ReachFlags,
}

async fn list<K: Clone + std::fmt::Debug + Serialize + DeserializeOwned>(
    api: Api<K>,
    filter: ListParams,
) -> Result<Value> {
    Ok(json!(answer(api.list(&filter)).await?.items))
}

pub async fn run(options: Options, cluster: &ClusterFlags) -> Result<()> {
    let (management, now) = (Management::open(cluster).await?, Timestamp::now());
    let usual = format!("winpool-{}-{}.tar.gz", management.namespace, now.strftime("%Y%m%d-%H%M%S"));
    let path = options.to.clone().unwrap_or(usual.into());
    let (target, objects) = (Target::open(&path)?, management.objects().await?);
    let pools = management.choose(&objects.pools, &options.pools)?;
    let is_chosen = |machine: &&WindowsMachine| {
        options.pools.is_empty() || pools.iter().any(|pool| pool.name_any() == machine.spec.pool_name)
    };
    let machines: Vec<_> = objects.machines.iter().filter(is_chosen).collect();
    let reach = options.reach.open(&management, &objects, &DownloadFlags::default())?;

    let mut contents = Contents::default();
    let tree = tree::draw(&Summary::of(&pools, &objects.machines), Palette::default(), now);
    let leader = options.leader.check(&management.client).await.message;
    contents
        .add_text("status.txt", Ok(format!("winpool {} at {now:.0}. {leader}\n\n{tree}", env!("CARGO_PKG_VERSION"))));
    contents.add_objects("windowsnodepools", Ok(json!(pools)));
    contents.add_objects("windowsmachines", Ok(json!(machines)));
    add_surroundings(&mut contents, &management, &objects).await;
    add_clusters(&mut contents, &management, &reach, &pools).await;
    add_controller(&mut contents, Api::namespaced(management.client.clone(), &options.leader.lease_namespace)).await;
    add_logs(&mut contents, &reach, machines, &options).await;

    let redactor = Redactor::new(&secrets(&mut contents, &management, &objects).await)?;
    contents
        .missing
        .iter()
        .for_each(|line| terminal::say(format_args!("warning: {}", text::line(&redactor.text(line)))));
    contents.write(&redactor, target).with_context(|| format!("cannot write {}", path.display()))?;
    terminal::print(format_args!("{}\n", path.display()))
}

async fn add_surroundings(contents: &mut Contents, management: &Management, objects: &Objects) {
    contents.add_objects("windowshosts", Ok(json!(objects.hosts)));
    contents.add_objects("windowsreleases", Ok(json!(objects.releases)));
    contents.add_objects("windowsclusters", Ok(json!(objects.settings)));
    contents.add_objects("windowsnodepoolstates", Ok(json!(objects.pool_records)));
    contents.add_objects("windowshoststates", Ok(json!(objects.host_records)));
    contents.add_objects("windowsclusterstates", Ok(json!(objects.cluster_records)));
    let own = ListParams::default().fields("reportingComponent=winpool");
    contents.add_objects("events", list(management.api::<Event>(), own).await);
}

async fn add_clusters(contents: &mut Contents, management: &Management, reach: &Reach, pools: &[&WindowsNodePool]) {
    let (client, namespace) = (management.client.clone(), &management.namespace);
    let hosted = Api::<DynamicObject>::namespaced_with(client, namespace, &hosted_cluster_kind());
    for name in pools.iter().map(|pool| &pool.spec.cluster_name.0).collect::<BTreeSet<_>>() {
        let (folder, all) = (format!("clusters/{name}"), ListParams::default);
        let named = all().fields(&format!("metadata.name={name}"));
        contents.add_objects(&format!("{folder}/hostedcluster"), list(hosted.clone(), named).await);
        let Some(client) = contents.or_missing(&folder, reach.hosted_client(name).await.map_err(Into::into)) else {
            continue;
        };
        let (nodes, requests) =
            (Api::<Node>::all(client.clone()), Api::<CertificateSigningRequest>::all(client.clone()));
        contents.add_objects(&format!("{folder}/nodes"), list(nodes, all().labels("kubernetes.io/os=windows")).await);
        contents.add_objects(&format!("{folder}/certificatesigningrequests"), list(requests, all()).await);
        let of_nodes = all().fields("involvedObject.kind=Node");
        contents.add_objects(&format!("{folder}/events"), list(Api::<Event>::all(client), of_nodes).await);
    }
}

async fn add_controller(contents: &mut Contents, api: Api<Pod>) {
    let found = answer(api.list(&ListParams::default().labels("app.kubernetes.io/name=winpool"))).await;
    let Some(pods) = contents.or_missing("controller", found) else { return };
    if pods.items.is_empty() {
        contents.missing.push("controller: it has no pod in --lease-namespace, so add its log yourself".into());
    }
    for pod in &pods.items {
        let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let has_restarted = statuses.into_iter().any(|container| container.restart_count > 0);
        for (previous, ending) in [(false, "log")].into_iter().chain(has_restarted.then_some((true, "previous.log"))) {
            let (name, end) =
                (pod.name_any(), LogParams { previous, tail_lines: Some(CONTROLLER_LINES), ..Default::default() });
            contents.add_text(&format!("controller/{name}.{ending}"), answer(api.logs(&name, &end)).await);
        }
    }
    // Without their variables, which may hold a cloud's key.
    let slim = |pod: &Pod| json!({"metadata": {"name": pod.name_any()}, "status": pod.status});
    contents.add_objects("controller/pods", Ok(pods.iter().map(slim).collect()));
}

async fn add_logs(contents: &mut Contents, reach: &Reach, mut machines: Vec<&WindowsMachine>, options: &Options) {
    machines.retain(|machine| machine.spec.instance_id.is_some() && machine.spec.power_state.is_none());
    machines
        .sort_by_key(|machine| machine.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Ready")));
    if machines.len() > options.machines {
        contents
            .missing
            .push(format!("machines: the logs of {} more, beyond --machines", machines.len() - options.machines));
    }
    let fetch = async |machine: &WindowsMachine| {
        (format!("machines/{}", machine.name_any()), options.way.fetch(reach, machine, Scope::Services).await)
    };
    let fetched: Vec<_> = stream::iter(machines).take(options.machines).map(fetch).buffered(AT_ONCE).collect().await;
    for (folder, logs) in fetched {
        for log in contents.or_missing(&folder, logs).into_iter().flatten() {
            contents.add_text(&format!("{folder}/{}.log", log.name), Ok(log.text));
        }
    }
}

/// The values of the Secrets in use, which are read only so that they can be redacted.
async fn secrets(contents: &mut Contents, management: &Management, objects: &Objects) -> Vec<Vec<u8>> {
    let mut names: BTreeSet<_> = contents.objects().flat_map(redact::named_secrets).collect();
    names.extend(objects.pools.iter().map(|pool| pool.spec.credentials_secret()));
    let hosts = ManagementCache::of(objects).hosts(&objects.namespace);
    names.extend(hosts.iter().map(|host| host.login_secret().clone()));
    let mut entries: Vec<_> = contents.objects().flat_map(redact::proxy_passwords).map(Vec::from).collect();
    let api = management.api::<Secret>();
    for name in names.iter().filter(|name| !name.is_empty()) {
        let risk = format!("the Secret {name} cannot be read, so only patterns keep its values out");
        let found =
            contents.or_missing(&risk, answer(async { unless_gone(api.get(name).await, name) }).await).flatten();
        entries.extend(found.and_then(|found| found.data).into_iter().flatten().map(|(_, bytes)| bytes.0));
    }
    entries
}
