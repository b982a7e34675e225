//! How objects are named.

use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use std::fmt::{self, Debug};

pub trait Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

pub trait Namespaced: Object + Resource<Scope = NamespaceResourceScope> {}
impl<K: Object + Resource<Scope = NamespaceResourceScope>> Namespaced for K {}

/// An object's namespace and name. The namespace is empty for a kind that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// For a kind without namespaces.
    pub fn global(name: &str) -> Self {
        Self::new("", name)
    }

    pub fn of(object: &impl Resource) -> Self {
        Self::beside(object, &object.name_any())
    }

    /// Another object in the namespace of `object`.
    pub fn beside(object: &impl Resource, name: &str) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: name.into() }
    }

    /// Another object in this key's namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}
