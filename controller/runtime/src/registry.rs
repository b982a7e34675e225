//! What one controller keeps for each of its objects.

use crate::key::Key;
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;

type Entries<T> = Arc<RwLock<BTreeMap<Key, Arc<T>>>>;

/// It cannot be cloned, so only its owner adds and removes entries.
pub struct Registry<T>(Entries<T>);

/// Another controller's view of a [`Registry`].
pub struct RegistryReader<T>(Entries<T>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Registry<T> {
    pub fn reader(&self) -> RegistryReader<T> {
        RegistryReader(self.0.clone())
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.read().get(key).cloned()
    }

    pub fn get_or_insert_with(&self, key: &Key, new: impl FnOnce() -> T) -> Arc<T> {
        self.0.write().entry(key.clone()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Returns the entry that was there.
    pub fn insert(&self, key: &Key, entry: Arc<T>) -> Option<Arc<T>> {
        self.0.write().insert(key.clone(), entry)
    }

    pub fn remove(&self, key: &Key) -> Option<Arc<T>> {
        self.0.write().remove(key)
    }
}

/// Entries may own tasks, which must end with their controller even though readers remain.
impl<T> Drop for Registry<T> {
    fn drop(&mut self) {
        let entries = std::mem::take(&mut *self.0.write());
        drop(entries);
    }
}

impl<T> RegistryReader<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.read().get(key).cloned()
    }
}

impl<T> Clone for RegistryReader<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
