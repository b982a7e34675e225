//! Picks the pools that a command names.

use anyhow::{Result, anyhow, bail};
use kube_core::ResourceExt;
use winpool_api::WindowsNodePool;

/// The pools that are named, or else all.
pub fn pools<'a>(namespace: &str, all: &'a [WindowsNodePool], names: &[String]) -> Result<Vec<&'a WindowsNodePool>> {
    if all.is_empty() {
        bail!("the namespace {namespace} has no WindowsNodePool: give the HostedCluster's with -n");
    }
    if names.is_empty() {
        return Ok(all.iter().collect());
    }
    names.iter().map(|name| pool(namespace, all, name)).collect()
}

pub fn pool<'a>(namespace: &str, all: &'a [WindowsNodePool], name: &str) -> Result<&'a WindowsNodePool> {
    all.iter().find(|pool| pool.name_any() == bare_name(name)).ok_or_else(|| {
        let known: Vec<_> = all.iter().map(ResourceExt::name_any).collect();
        let remedy = if known.is_empty() { "check -n".into() } else { format!("use one of {}", known.join(", ")) };
        anyhow!("the namespace {namespace} has no WindowsNodePool {name}: {remedy}")
    })
}

/// A name without the kind that `kubectl get -o name` puts before it.
pub fn bare_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}
