//! A namespace as it would be after an edit. The API server merges, defaults and validates it, and stores nothing.

mod patch;

use crate::select;
use anyhow::{Context, Result, bail};
use k8s_openapi::NamespaceResourceScope;
use kube_core::params::Patch;
use kube_core::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::fmt::Debug;
use winpool_api::WindowsNodePool;
use winpool_observe::Objects;

pub trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K> Namespaced for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

/// The one request that an edit can make.
pub trait EditProbe {
    /// Sends the patch as a server-side dry run, and returns the object that the API server would have stored.
    fn dry_run<K: Namespaced>(&self, name: &str, patch: &Patch<Value>) -> impl Future<Output = Result<K>>;
}

/// One object of a file that would be given to `kubectl apply`.
pub struct Document {
    /// Its file and line.
    pub location: String,
    pub kind: String,
    pub name: String,
    pub object: Value,
}

#[derive(Debug, PartialEq)]
pub enum Handling {
    Applied,
    /// Its kind is not winpool's, so the object counts as it is in the cluster.
    Ignored,
}

pub struct Edit {
    pub before: Objects,
    pub after: Objects,
    /// The names of the pools that were applied.
    applied_pools: Vec<String>,
    /// A release or a `WindowsCluster` was applied, which may bear on any pool.
    has_shared_object: bool,
}

impl Edit {
    /// An edit that changes nothing yet.
    pub fn new(before: Objects) -> Self {
        Self { after: before.clone(), before, applied_pools: vec![], has_shared_object: false }
    }

    pub async fn apply(&mut self, probe: &impl EditProbe, document: &Document) -> Result<Handling> {
        let Document { location, kind, name, object } = document;
        let applied = match kind.as_str() {
            "WindowsNodePool" => {
                self.applied_pools.push(name.clone());
                apply(probe, document, &mut self.after.pools).await
            }
            "WindowsHost" => apply(probe, document, &mut self.after.hosts).await,
            "WindowsRelease" => {
                self.has_shared_object = true;
                apply(probe, document, &mut self.after.releases).await
            }
            "WindowsCluster" => {
                self.has_shared_object = true;
                apply(probe, document, &mut self.after.settings).await
            }
            _ if object["apiVersion"].as_str().is_some_and(|version| version.starts_with("winpool.io/")) => {
                bail!("{location}: the kinds are WindowsNodePool, WindowsHost, WindowsRelease and WindowsCluster")
            }
            _ => return Ok(Handling::Ignored),
        };
        applied.with_context(|| format!("{location}: the {kind} {name}"))?;
        Ok(Handling::Applied)
    }

    pub async fn patch_pool(&mut self, probe: &impl EditProbe, name: &str, patch: &Value) -> Result<()> {
        let name = select::pool(&self.after.namespace, &self.after.pools, name)?.name_any();
        put(&mut self.after.pools, probe.dry_run(&name, &Patch::Merge(patch.clone())).await?);
        Ok(())
    }

    /// The pools that are named. Without names, those that the edit bears on, or all if it has no pool.
    pub fn pools(&self, names: &[String]) -> Result<Vec<&WindowsNodePool>> {
        let names = if names.is_empty() && !self.has_shared_object { &self.applied_pools } else { names };
        select::pools(&self.after.namespace, &self.after.pools, names)
    }
}

async fn apply<K: Namespaced + Serialize>(probe: &impl EditProbe, document: &Document, all: &mut Vec<K>) -> Result<()> {
    for field in ["version", "windowsVersion"] {
        if document.object["spec"][field].is_number() {
            bail!("put its {field} in quotes, or YAML reads it as a number");
        }
    }
    let patch = match all.iter().find(|object| object.name_any() == document.name) {
        Some(stored) => Patch::Merge(patch::applying(&document.object, &json!(stored))),
        None => Patch::Apply(patch::editable(&document.object)),
    };
    put(all, probe.dry_run(&document.name, &patch).await?);
    Ok(())
}

fn put<K: Namespaced>(all: &mut Vec<K>, object: K) {
    all.retain(|other| other.name_any() != object.name_any());
    all.push(object);
    all.sort_by_key(ResourceExt::name_any);
}
