//! The rules that give Windows nodes the series which the OpenShift console's graphs ask for.

use serde_json::{Value, json};

/// The name of the exporters' Service, which Prometheus takes for their job.
pub const JOB: &str = "windows-exporter";

fn own(metric: &str, matchers: &[&str]) -> String {
    format!("windows_{metric}{{{}}}", [&[format!(r#"job="{JOB}""#).as_str()], matchers].concat().join(","))
}

/// Time in interrupts and deferred calls is part of `privileged`.
fn cpu(modes: &str, window: &str) -> String {
    format!("sum by (instance) (rate({}[{window}]))", own("cpu_time_total", &[&format!(r#"mode=~"{modes}""#)]))
}

/// The console counts only devices that begin with a slash. Volumes without a letter are containers' scratch space.
fn drives(metric: &str) -> String {
    let label = |series: String, name: &str, value: &str| {
        format!(r#"label_replace({series}, "{name}", "{value}", "volume", "(.*)")"#)
    };
    label(label(own(metric, &[r#"volume=~"[A-Z]:""#]), "device", "/$1"), "mountpoint", "$1")
}

fn traffic(metric: &str) -> String {
    format!("sum by (instance) (rate({}[3m]))", own(metric, &[]))
}

/// Exporters before 0.31 know a container only by its ID, and the minimal collection profile drops the series to join.
fn by_pod(combine: &str, metric: &str, series: fn(String) -> String) -> String {
    let pods = r#"max by (container_id, namespace, pod) (kube_pod_container_info{container_id!=""})"#;
    let named = format!("sum by (container_id, namespace, pod) ({})", series(own(metric, &[r#"pod!="""#])));
    let joined = format!(
        "sum by (container_id) ({}) * on (container_id) group_left (namespace, pod) {pods}",
        series(own(metric, &[]))
    );
    format!("{combine} by (namespace, pod) ({named} or {joined})")
}

/// Each of a pod's containers reports the one interface that they share.
fn pod_traffic(metric: &str) -> String {
    by_pod("max", metric, |series| format!("irate({series}[5m])"))
}

fn records() -> Vec<(&'static str, String)> {
    let busy = "user|privileged";
    let total = [own("memory_physical_total_bytes", &[]), own("os_visible_memory_bytes", &[])];
    vec![
        ("instance:node_cpu:rate:sum", cpu(busy, "3m")),
        (
            "instance:node_cpu_utilisation:rate1m",
            format!("{} / {}", cpu(busy, "1m"), cpu("idle|user|privileged", "1m")),
        ),
        ("instance:node_num_cpu:sum", format!("count by (instance) ({})", own("cpu_time_total", &[r#"mode="idle""#]))),
        ("node_cpu_info", own("cpu_info", &[])),
        ("node_memory_MemTotal_bytes", total.join(" or ")),
        ("node_memory_MemAvailable_bytes", own("memory_available_bytes", &[])),
        ("node_filesystem_size_bytes", drives("logical_disk_size_bytes")),
        ("node_filesystem_avail_bytes", drives("logical_disk_free_bytes")),
        ("node_filesystem_free_bytes", drives("logical_disk_free_bytes")),
        ("instance:node_network_receive_bytes:rate:sum", traffic("net_bytes_received_total")),
        ("instance:node_network_transmit_bytes:rate:sum", traffic("net_bytes_sent_total")),
        (
            "pod:container_cpu_usage:sum",
            by_pod("sum", "container_cpu_usage_seconds_total", |series| format!("rate({series}[5m])")),
        ),
        (
            "container_memory_working_set_bytes",
            by_pod("sum", "container_memory_usage_private_working_set_bytes", |series| series),
        ),
        (
            "pod_interface_network:container_network_receive_bytes:irate5m",
            pod_traffic("container_network_receive_bytes_total"),
        ),
        (
            "pod_interface_network:container_network_transmit_bytes_total:irate5m",
            pod_traffic("container_network_transmit_bytes_total"),
        ),
    ]
}

fn alert(name: &str, expr: String, summary: &str) -> Value {
    let annotations = json!({"summary": summary, "runbook": format!("docs/alerts.md#{}", name.to_lowercase())});
    json!({"alert": name, "expr": expr, "for": "15m", "labels": {"severity": "warning"}, "annotations": annotations})
}

/// The spec of the PrometheusRule.
pub fn rules() -> Value {
    let records: Vec<_> = records().into_iter().map(|(name, expr)| json!({"record": name, "expr": expr})).collect();
    let system = |metric| own(metric, &[r#"volume="C:""#]);
    let alerts = [
        alert(
            "WindowsExporterDown",
            format!(r#"up{{job="{JOB}"}} == 0"#),
            "The metrics of the Windows node {{ $labels.instance }} cannot be scraped.",
        ),
        alert(
            "WindowsNodeDiskAlmostFull",
            format!("{} / {} < 0.18", system("logical_disk_free_bytes"), system("logical_disk_size_bytes")),
            "Drive C: of {{ $labels.instance }} is nearly so full that pods will be evicted.",
        ),
    ];
    json!({"groups": [{"name": "winpool-console", "rules": records}, {"name": "winpool-nodes", "rules": alerts}]})
}
