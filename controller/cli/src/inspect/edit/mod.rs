//! A namespace as it would be after an edit. The API server merges, defaults and validates it, and stores nothing.

pub mod files;
mod patch;

use super::management::{Management, Namespaced, answer};
use crate::flags::ClusterFlags;
use crate::terminal::{self, Usage};
use anyhow::{Context, Result, bail};
use files::Document;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;
use winpool_api::WindowsNodePool;
use winpool_observe::Objects;

pub struct Edit {
    pub management: Management,
    pub before: Objects,
    pub after: Objects,
    documents: Vec<Document>,
}

fn dry_run() -> PatchParams {
    PatchParams::apply("winpool-cli").dry_run().validation_strict()
}

impl Edit {
    pub async fn of_files(paths: &[PathBuf], flags: &ClusterFlags) -> Result<Self> {
        let documents: Vec<_> = paths.iter().map(|path| files::read(path)).collect::<Result<_>>()?;
        let documents: Vec<_> = documents.into_iter().flatten().collect();
        let namespace = namespace(&documents, flags.namespace.as_deref())?;
        let mut management = Management::open(flags).await?;
        management.namespace = namespace.unwrap_or(management.namespace);
        let before = management.objects().await?;
        let mut after = before.clone();
        for document in &documents {
            let Document { location, kind, name, .. } = document;
            match kind.as_str() {
                "WindowsNodePool" => apply(&management, document, &mut after.pools).await,
                "WindowsHost" => apply(&management, document, &mut after.hosts).await,
                "WindowsRelease" => apply(&management, document, &mut after.releases).await,
                "WindowsCluster" => apply(&management, document, &mut after.settings).await,
                _ if document.object["apiVersion"].as_str().is_some_and(|it| it.starts_with("winpool.io/")) => {
                    bail!("{location}: the kinds are WindowsNodePool, WindowsHost, WindowsRelease and WindowsCluster")
                }
                _ => {
                    terminal::say(format_args!(
                        "warning: {location}: the {kind} {name} counts as it is in the cluster"
                    ));
                    continue;
                }
            }
            .with_context(|| format!("{location}: the {kind} {name}"))?;
        }
        Ok(Self { management, before, after, documents })
    }

    pub async fn patch_pool(&mut self, name: &str, patch: &Value) -> Result<()> {
        let name = self.management.pool(&self.after.pools, name)?.name_any();
        let api = self.management.api::<WindowsNodePool>();
        put(&mut self.after.pools, answer(api.patch(&name, &dry_run(), &Patch::Merge(patch))).await?);
        Ok(())
    }

    /// Those that are named, else those of the files if they hold nothing that other pools go by, else all.
    pub fn pools(&self, names: &[String]) -> Result<Vec<&WindowsNodePool>> {
        let is_shared = |document: &Document| matches!(&*document.kind, "WindowsRelease" | "WindowsCluster");
        let pools = self.documents.iter().filter(|document| document.kind == "WindowsNodePool");
        let given: Vec<_> = pools.map(|document| document.name.clone()).collect();
        let is_of_files = names.is_empty() && !self.documents.iter().any(is_shared);
        self.management.choose(&self.after.pools, if is_of_files { &given } else { names })
    }
}

fn namespace(documents: &[Document], given: Option<&str>) -> Result<Option<String>> {
    let mut chosen = given;
    for document in documents {
        let own = document.object["metadata"]["namespace"].as_str();
        if let Some((own, other)) = own.zip(chosen).filter(|(own, other)| own != other) {
            bail!(Usage(format!("{}: the namespace is {own}, and not {other}: give one at a time", document.location)));
        }
        chosen = chosen.or(own);
    }
    Ok(chosen.map(String::from))
}

async fn apply<K: Namespaced + Serialize>(
    management: &Management,
    document: &Document,
    all: &mut Vec<K>,
) -> Result<()> {
    if let Some(field) =
        ["version", "windowsVersion"].into_iter().find(|field| document.object["spec"][field].is_number())
    {
        bail!("put its {field} in quotes, or YAML reads it as a number");
    }
    let stored = all.iter().find(|object| object.name_any() == document.name);
    let patch = match stored {
        Some(stored) => Patch::Merge(patch::applying(&document.object, &json!(stored))),
        None => Patch::Apply(patch::editable(&document.object)),
    };
    put(all, answer(management.api().patch(&document.name, &dry_run(), &patch)).await?);
    Ok(())
}

fn put<K: Namespaced>(all: &mut Vec<K>, object: K) {
    all.retain(|other| other.name_any() != object.name_any());
    all.push(object);
    all.sort_by_key(ResourceExt::name_any);
}
