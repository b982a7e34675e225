//! Writing objects: under a `resourceVersion` check, and only when something has changed.

use crate::context::Context;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::fmt::Debug;
use winpool_api::keys;
use winpool_model::{Reason, StatusMessage, condition};

pub trait Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

pub trait Namespaced: Object + Resource<Scope = NamespaceResourceScope> {}
impl<K: Object + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

/// A namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(object: &impl Resource) -> Self {
        Self::beside(object, &object.name_any())
    }

    /// Another object in the same namespace.
    pub fn beside(object: &impl Resource, name: &str) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: name.into() }
    }

    pub fn is(&self, object: &impl Resource, name: &str) -> bool {
        self.name == name && self.shares_namespace(object)
    }

    pub fn shares_namespace(&self, object: &impl Resource) -> bool {
        object.meta().namespace.as_ref() == Some(&self.namespace)
    }
}

/// A merge patch that fails if the object has changed since it was read.
pub async fn patch<K: Object>(api: &Api<K>, object: &K, mut change: Value) -> kube::Result<K> {
    change["metadata"]["resourceVersion"] = json!(object.resource_version());
    api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(change)).await
}

/// Deletes this very object, and not a later one of its name.
pub async fn delete<K: Object>(api: &Api<K>, object: &K) -> kube::Result<()> {
    let params = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
    crate::error::unless_gone(api.delete(&object.name_any(), &params).await)
}

/// True if that changed the object.
pub async fn set_finalizer<K: Object>(api: &Api<K>, object: &K, held: bool) -> kube::Result<bool> {
    let is_held = object.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER);
    // The API server accepts no new finalizer on an object that is being deleted.
    if is_held == held || (held && object.meta().deletion_timestamp.is_some()) {
        return Ok(false);
    }
    patch(api, object, json!({"metadata": {"finalizers": keys::with_finalizer(object.finalizers(), held)}}))
        .await
        .map(|_| true)
}

impl Context {
    pub fn api<K: Namespaced>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn api_beside<K: Namespaced>(&self, object: &impl Resource) -> Api<K> {
        self.api(&object.namespace().unwrap_or_default())
    }

    pub async fn write_status<K: Namespaced, S: Serialize + PartialEq>(
        &self,
        object: &K,
        old: Option<&S>,
        new: &S,
    ) -> kube::Result<()> {
        if old != Some(new) {
            let change = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "status": new}));
            self.api_beside::<K>(object).patch_status(&object.name_any(), &PatchParams::default(), &change).await?;
        }
        Ok(())
    }

    /// Tells of a condition whose reason has changed.
    pub async fn announce_change(&self, object: &impl Object, kind: &str, old: &[Condition], new: &[Condition]) {
        let note = |conditions| condition::find(conditions, kind).and_then(StatusMessage::of);
        if let Some(new) = note(new).filter(|new| note(old).is_none_or(|old| old.reason != new.reason)) {
            let is_fine = new.reason == Reason::AsExpected;
            self.announce(object, &if is_fine { new.reason.message(format!("{kind} is True.")) } else { new }).await;
        }
    }

    pub async fn announce<K: Object>(&self, object: &K, note: &StatusMessage) {
        let (kind, Key { namespace, name }) = (K::kind(&()), Key::of(object));
        let type_ = if note.reason.needs_attention() {
            tracing::warn!(%kind, namespace, name, reason = %note.reason, "{note}");
            EventType::Warning
        } else {
            tracing::info!(%kind, namespace, name, reason = %note.reason, "{note}");
            EventType::Normal
        };
        let event = Event {
            type_,
            reason: note.reason.to_string(),
            note: Some(note.to_string()),
            action: "Reconcile".into(),
            secondary: None,
        };
        // A recorder keeps and searches its recent Events, to count repeats. Progress has many Events and few repeats.
        let forgetful = || Recorder::new(self.client.clone(), self.reporter.clone());
        let recorder = if note.reason.needs_attention() { self.recorder.clone() } else { forgetful() };
        // A namespace that is being deleted takes no Events, and the log has it anyway.
        if let Err(error) = recorder.publish(&event, &object.object_ref(&())).await {
            tracing::debug!(%error, "the Event was not stored");
        }
    }
}
