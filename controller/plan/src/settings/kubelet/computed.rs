//! The rules that take more than a comparison. Each is given the path of a field that is set, and returns the rest of a
//! sentence that begins with that path.

use super::merged::Merged;
use super::{NEWEST_MINOR, syntax};
use serde_json::Value;
use std::collections::BTreeSet;
use winpool_model::quantity::Quantity;

/// Go's HTTP/2 server does not start without one of these, unless it speaks only TLS 1.3.
const HTTP2_SUITES: [&str; 2] = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"];
/// The numbers of the TLS groups that Go 1.26 has.
const CURVES: [u64; 7] = [23, 24, 25, 29, 4587, 4588, 4589];
/// The kubelet drops a threshold that is written just so.
pub const DISABLED_THRESHOLDS: &[&str] = &["0%", "100%"];
pub const ACROSS_CORES: &str = "cpuManagerPolicyOptions/distribute-cpus-across-cores";
pub const ACROSS_NUMA: &str = "cpuManagerPolicyOptions/distribute-cpus-across-numa";
pub const WHOLE_CORES: &str = "cpuManagerPolicyOptions/full-pcpus-only";
pub const BY_CACHE: &str = "cpuManagerPolicyOptions/prefer-align-cpus-by-uncorecache";
const CONFLICTING_CPU_OPTIONS: [(&str, &str); 4] =
    [(WHOLE_CORES, ACROSS_CORES), (ACROSS_NUMA, ACROSS_CORES), (BY_CACHE, ACROSS_CORES), (BY_CACHE, ACROSS_NUMA)];
/// The Windows kubelet's `memory.available`, where its default thresholds apply.
const DEFAULT_MEMORY_THRESHOLD: &str = "500Mi";

/// 0 for a value that is not set, or is a percentage. Malformed quantities are refused before any rule applies.
fn amount(value: &Value) -> f64 {
    value.as_f64().or_else(|| Some(Quantity::parse(value.as_str()?)?.as_f64())).unwrap_or(0.0)
}

fn reserved(config: &Merged, resource: &str) -> f64 {
    amount(&config.get(&format!("systemReserved/{resource}")))
        + amount(&config.get(&format!("kubeReserved/{resource}")))
}

pub fn other_than_containerd(config: &Merged, path: &str) -> Option<String> {
    (config.get(path) != config.get("containerRuntimeEndpoint"))
        .then(|| "must be containerd's pipe, since any user could create another. Remove it".into())
}

/// As a flag, it would make pods use the host's DNS servers.
pub fn is_host_keyword(config: &Merged, path: &str) -> Option<String> {
    (config.text(path) == "Host").then(|| "cannot be Host, which the kubelet takes as a file's name. Remove it".into())
}

pub fn has_short_image_name(config: &Merged, path: &str) -> Option<String> {
    let is_whole = |name: &str| match name.split_once('/') {
        Some(_) if name.ends_with("/*") => true,
        Some(("docker.io", repository)) => repository.contains('/'),
        Some((registry, _)) => {
            registry == "localhost" || (registry.contains(['.', ':']) && registry != "index.docker.io")
        }
        None => false,
    };
    let are_whole = config.items(path).iter().filter_map(Value::as_str).all(is_whole);
    (!are_whole).then(|| "needs whole names, such as docker.io/library/nginx".into())
}

pub fn is_negative(config: &Merged, path: &str) -> Option<String> {
    (config.number(path) < 0.0).then(|| "must not be negative".into())
}

pub fn not_previous_minor(config: &Merged, path: &str) -> Option<String> {
    let previous = format!("1.{}", config.minor.saturating_sub(1));
    (config.text(path) != previous).then(|| format!(r#"must be the minor before the kubelet's, "{previous}""#))
}

pub fn lacks_grace_period(config: &Merged, path: &str) -> Option<String> {
    let (thresholds, periods) = (config.get(path), config.get("evictionSoftGracePeriod"));
    let is_active = |threshold: &Value| threshold.as_str().is_some_and(|text| !DISABLED_THRESHOLDS.contains(&text));
    let (signal, _) =
        thresholds.as_object()?.iter().find(|(signal, threshold)| is_active(threshold) && periods[signal].is_null())?;
    Some(format!(
        "has no grace period for {}. Add that signal to evictionSoftGracePeriod",
        super::spelling::shown(signal)
    ))
}

pub fn lacks_file_pattern(config: &Merged, path: &str) -> Option<String> {
    config
        .items(path)
        .iter()
        .any(|item| item["filePattern"].is_null())
        .then(|| "needs a filePattern in each item".into())
}

pub fn unusable_cipher_suites(config: &Merged, path: &str) -> Option<String> {
    let suites = config.items(path);
    let is_among = |suite: &Value, names: &[&str]| names.iter().any(|name| suite == name);
    if config.text("tlsMinVersion") == "VersionTLS13" {
        let has_older = !suites.iter().all(|suite| is_among(suite, &syntax::TLS_13_SUITES));
        return has_older.then(|| "is ignored when tlsMinVersion is VersionTLS13. Remove one of them".into());
    }
    let serves_http2 = suites.iter().any(|suite| is_among(suite, &HTTP2_SUITES));
    (!serves_http2).then(|| format!("lacks a suite that HTTP/2 requires. Add {}", HTTP2_SUITES.join(" or ")))
}

pub fn unusable_curves(config: &Merged, path: &str) -> Option<String> {
    let curves: Vec<_> = config.items(path).iter().filter_map(Value::as_u64).collect();
    let are_known = config.minor > NEWEST_MINOR || curves.iter().all(|curve| CURVES.contains(curve));
    let are_unique = BTreeSet::from_iter(&curves).len() == curves.len();
    (!are_known || !are_unique).then(|| format!("must name each curve once, from {CURVES:?}"))
}

pub fn lacks_reserved_cpu(config: &Merged, _: &str) -> Option<String> {
    (reserved(config, "cpu") == 0.0 && !config.is_set("reservedSystemCPUs"))
        .then(|| "needs a reserved processor. Set systemReserved.cpu above 0".into())
}

pub fn conflicting_cpu_options(config: &Merged, _: &str) -> Option<String> {
    let is_on = |path: &str| syntax::switch(&config.text(path)) == Some(true);
    let name = |path: &'static str| path.rsplit('/').next().unwrap_or(path);
    let (first, second) = CONFLICTING_CPU_OPTIONS.into_iter().find(|(first, second)| is_on(first) && is_on(second))?;
    Some(format!("cannot have both {} and {}. Remove one of them", name(first), name(second)))
}

/// The memory manager wants what the node holds back to be shared out among the NUMA nodes, to the byte.
pub fn unmatched_reserved_memory(config: &Merged, _: &str) -> Option<String> {
    let mut reservations = config.items("reservedMemory");
    reservations.retain(|item| !item["limits"]["memory"].is_null());
    let numa_nodes: BTreeSet<_> = reservations.iter().map(|item| item["numaNode"].as_u64().unwrap_or(0)).collect();
    if reservations.is_empty() || numa_nodes.len() < reservations.len() {
        return Some("needs reservedMemory, with each numaNode at most once".into());
    }
    let has_defaults = config.get("evictionHard").is_null() || config.is_set("mergeDefaultEvictionSettings");
    let threshold = match config.get("evictionHard/memory.available") {
        Value::Null if has_defaults => DEFAULT_MEMORY_THRESHOLD.into(),
        // Only the host knows how much that is.
        Value::String(share) if share.ends_with('%') => return None,
        given => given,
    };
    let held_back = reserved(config, "memory") + amount(&threshold);
    let shared_out: f64 = reservations.iter().map(|item| amount(&item["limits"]["memory"])).sum();
    ((held_back - shared_out).abs() >= 1.0).then(|| {
        format!("needs reservedMemory to add up to {held_back} bytes, the memory of systemReserved, kubeReserved and evictionHard")
    })
}
