//! Runs the servers, and then the requests to them, in a namespace of their own.

use super::pod_status::{self, PodProgress};
use super::pods::{self, Placement};
use super::probes::{self, Probe, Server};
use crate::inspect::management::answer;
use crate::terminal;
use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod, Service, ServiceAccount, Taint};
use kube::api::{ListParams, LogParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;
use winpool_inspect::edit::Namespaced;
use winpool_inspect::findings::{CheckResult, CheckStatus, Finding};

const POLL: Duration = Duration::from_secs(2);
const LINUX: &str = "linux";

pub struct Trial<'a> {
    pub client: Client,
    pub namespace: &'a str,
    pub domain: &'a str,
    pub image: &'a str,
    pub taints: &'a [Taint],
    /// For each of its two rounds.
    pub timeout: Duration,
}

type Pods = HashMap<String, Pod>;

fn read<T>(pods: &Pods, name: &str, reader: impl FnOnce(&Pod) -> PodProgress<T>) -> PodProgress<T> {
    pods.get(name).map_or(PodProgress::Failed("its pod was deleted".into()), reader)
}

fn client_name(server: &str, is_from_linux: bool) -> String {
    format!("{server}-{}", if is_from_linux { "from-linux" } else { "client" })
}

impl Trial<'_> {
    pub async fn run(&self, nodes: &[&str]) -> Result<Vec<Finding>> {
        self.create::<ServiceAccount>(json!({"metadata": {"name": pods::ACCOUNT}})).await?;
        let windows =
            nodes.iter().zip(1..).map(|(node, n)| (format!("windows-{n}"), Placement::Windows(node, self.taints)));
        let placements: Vec<_> = [(LINUX.to_string(), Placement::Linux)].into_iter().chain(windows).collect();
        let servers = self.start_servers(&placements).await?;
        let linux = servers.first().and_then(|server| server.as_ref().ok());

        terminal::say("Sending requests.");
        let mut asked = Vec::new();
        for ((name, placement), server) in placements.iter().zip(&servers) {
            asked.push(match (placement, server) {
                (Placement::Windows(..), Ok(own)) => self.start_clients(name, *placement, own, linux).await?,
                _ => vec![],
            });
        }
        let answer_to = |pods: &Pods, name: &str, probe: &Probe| {
            read(pods, &client_name(name, probe.is_from_linux), |pod| pod_status::request(pod, probe.check))
        };
        let all =
            || placements.iter().zip(&asked).flat_map(|((name, _), probes)| probes.iter().map(move |it| (name, it)));
        let is_done = |pods: &Pods| all().all(|(name, it)| it.url.is_none() || answer_to(pods, name, it).is_final());
        let pods = self.wait(is_done).await?;

        let mut findings = Vec::new();
        for (((name, placement), server), probes) in placements.iter().zip(&servers).zip(&asked) {
            let subject = if let Placement::Windows(node, _) = placement { node } else { LINUX };
            findings.push(self.judge_server(name, server).await.of(subject, "pod"));
            if !probes.is_empty() {
                findings.push(self.judge_logs(name).await.of(subject, "logs"));
            }
            findings.extend(probes.iter().map(|it| judge(it, answer_to(&pods, name, it)).of(subject, it.check)));
        }
        Ok(findings)
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    async fn create<K: Namespaced + Serialize>(&self, object: Value) -> Result<K> {
        answer(self.api::<K>().create(&PostParams::default(), &serde_json::from_value(object)?)).await
    }

    async fn wait(&self, is_done: impl Fn(&Pods) -> bool) -> Result<Pods> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let listed = answer(self.api::<Pod>().list(&ListParams::default())).await?;
            let pods = listed.into_iter().map(|pod| (pod.name_any(), pod)).collect();
            if is_done(&pods) || Instant::now() >= deadline {
                return Ok(pods);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn start_servers(&self, placements: &[(String, Placement<'_>)]) -> Result<Vec<Result<Server, String>>> {
        let mut addresses = Vec::new();
        for (name, placement) in placements {
            let service: Service = self.create(pods::service(name, name, false)).await?;
            addresses.push(service.spec.and_then(|spec| spec.cluster_ip).unwrap_or_default());
            self.create::<Service>(pods::service(&format!("{name}-pod"), name, true)).await?;
            self.create::<Pod>(pods::server(name, *placement, self.image)).await?;
        }
        let pods = self
            .wait(|pods| placements.iter().all(|(name, _)| read(pods, name, pod_status::server).is_final()))
            .await?;
        let server = |((name, _), service_address): (&(String, _), String)| {
            read(&pods, name, pod_status::server).into_result().map(|address| Server { address, service_address })
        };
        Ok(placements.iter().zip(addresses).map(server).collect())
    }

    async fn start_clients(
        &self,
        name: &str,
        placement: Placement<'_>,
        own: &Server,
        linux: Option<&Server>,
    ) -> Result<Vec<Probe>> {
        let probes =
            probes::all(own, &format!("{name}-pod.{}.svc.{}", self.namespace, self.domain), linux, self.domain);
        for (is_from_linux, placement) in [(false, placement), (true, Placement::Linux)] {
            let from_here = probes.iter().filter(|probe| probe.is_from_linux == is_from_linux);
            let requests: Vec<_> = from_here.filter_map(|probe| Some((probe.check, probe.url.clone()?))).collect();
            if !requests.is_empty() {
                self.create::<Pod>(pods::client(&client_name(name, is_from_linux), placement, self.image, &requests))
                    .await?;
            }
        }
        Ok(probes.into())
    }

    /// A sandbox that cannot be made shows only in Events.
    async fn judge_server(&self, name: &str, server: &Result<Server, String>) -> CheckResult {
        let why = match server {
            Ok(server) => return CheckStatus::Passed.with_message(format!("It runs, at {}.", server.address)),
            Err(why) => why,
        };
        let warnings = ListParams::default().fields(&format!("involvedObject.name={name},type=Warning"));
        let last = answer(self.api::<Event>().list(&warnings)).await.ok().and_then(|mut all| all.items.pop()?.message);
        let event = last.filter(|last| !why.contains(last.trim_end_matches('.'))).map(|last| format!(" {last}"));
        CheckStatus::Failed.with_message(format!("It does not run: {why}.{}", event.unwrap_or_default()))
    }

    async fn judge_logs(&self, name: &str) -> CheckResult {
        let start = LogParams { limit_bytes: Some(1 << 16), ..Default::default() };
        match answer(self.api::<Pod>().logs(name, &start)).await {
            Ok(log) if log.contains(pods::GREETING) => {
                CheckStatus::Passed.with_message("The API server gives the pod's log.")
            }
            Ok(_) => {
                CheckStatus::Failed.with_message("The pod's log lacks its first line. See containerd in winpool logs.")
            }
            Err(error) => CheckStatus::Failed.with_message(format!(
                "The pod's log cannot be read: {error}. The API server, on HyperShift through a Linux node, must reach \
                 the kubelet's port 10250."
            )),
        }
    }
}

fn judge(probe: &Probe, progress: PodProgress<()>) -> CheckResult {
    let Some(url) = &probe.url else { return CheckStatus::Skipped.with_message("No Linux pod runs.") };
    match progress.into_result() {
        Ok(()) => CheckStatus::Passed.with_message(format!("{url} answers.")),
        Err(why) => CheckStatus::Failed.with_message(format!("{url} does not answer: {why}. {}", probe.remedy)),
    }
}
