//! The watched objects of one kind. They are ordered by key, so a namespace is one range and every reading is repeatable.

use crate::key::{Key, Object};
use kube::runtime::watcher::Event;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Store<K>(RwLock<Contents<K>>);

struct Contents<K> {
    objects: BTreeMap<Key, Arc<K>>,
    /// A listing under way. It takes the place of `objects` only once it is whole.
    listing: BTreeMap<Key, Arc<K>>,
    is_filled: bool,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self(RwLock::new(Contents { objects: BTreeMap::new(), listing: BTreeMap::new(), is_filled: false }))
    }
}

impl<K: Object> Store<K> {
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.read().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.0.read().objects.values().cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        let contents = self.0.read();
        let onwards = contents.objects.range(Key::new(namespace, "")..);
        onwards.take_while(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }

    /// Whether a first listing has been taken in.
    pub fn is_filled(&self) -> bool {
        self.0.read().is_filled
    }

    /// Returns the objects that the event has added, changed or removed. One that a new listing lacks is among them.
    pub fn apply(&self, event: Event<K>) -> Vec<Arc<K>> {
        let mut contents = self.0.write();
        match event {
            Event::Apply(object) => {
                let object = Arc::new(object);
                contents.objects.insert(Key::of(&*object), object.clone());
                vec![object]
            }
            Event::Delete(object) => {
                contents.objects.remove(&Key::of(&object));
                vec![Arc::new(object)]
            }
            Event::Init => {
                contents.listing.clear();
                vec![]
            }
            Event::InitApply(object) => {
                contents.listing.insert(Key::of(&object), Arc::new(object));
                vec![]
            }
            Event::InitDone => {
                let listed = std::mem::take(&mut contents.listing);
                let mut touched = std::mem::replace(&mut contents.objects, listed.clone());
                touched.extend(listed);
                contents.is_filled = true;
                touched.into_values().collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    fn secret(namespace: &str, name: &str) -> Secret {
        serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}})).unwrap()
    }

    fn keys(objects: Vec<Arc<Secret>>) -> Vec<String> {
        objects.iter().map(|object| Key::of(&**object).to_string()).collect()
    }

    #[test]
    fn a_new_listing_counts_once_it_is_whole_and_tells_of_what_has_gone() {
        let store = Store::default();
        store.apply(Event::Apply(secret("a", "gone")));
        store.apply(Event::Init);
        for (namespace, name) in [("ab", "x"), ("a", "z"), ("a", "y")] {
            store.apply(Event::InitApply(secret(namespace, name)));
        }
        assert_eq!(keys(store.all()), ["a/gone"]);
        assert_eq!(keys(store.apply(Event::InitDone)), ["a/gone", "a/y", "a/z", "ab/x"]);
        assert_eq!(keys(store.in_namespace("a")), ["a/y", "a/z"]);
    }
}
