//! Every version of the objects of one kind, with the time when a watch showed it.

use super::Bench;
use crate::{cluster, lab};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::fmt::Debug;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;

pub struct History<K> {
    versions: Arc<Mutex<Vec<(Timestamp, K)>>>,
    _watching: AbortOnDropHandle<watcher::Result<()>>,
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> History<K> {
    /// Returns once the watch is established. The history has only the changes from then on.
    pub fn start(bench: &Bench, cluster: &str) -> Result<Self> {
        bench.runtime.block_on(async {
            let api = Api::<K>::all(cluster::client(bench.lab, cluster).await?);
            let mut events = watcher(api, watcher::Config::default()).boxed();
            while !matches!(events.try_next().await?, None | Some(watcher::Event::InitDone)) {}
            let versions = Arc::<Mutex<Vec<_>>>::default();
            let kept = versions.clone();
            let keep = move |object| kept.lock().push((Timestamp::now(), object));
            let watching = tokio::spawn(events.applied_objects().map_ok(keep).try_collect());
            Ok(Self { versions, _watching: AbortOnDropHandle::new(watching) })
        })
    }

    /// When `holds` was first true of an object.
    pub fn when(&self, holds: impl Fn(&K) -> bool) -> Option<Timestamp> {
        self.versions.lock().iter().find(|(_, object)| holds(object)).map(|(at, _)| *at)
    }

    pub fn wait_for(&self, what: &str, holds: impl Fn(&K) -> bool) -> Result<Timestamp> {
        lab::wait_for(what, || Ok(self.when(&holds).is_some()))?;
        self.when(holds).context("the history shrank")
    }

    /// The periods in which `holds` was true. This makes sense only for the history of a single object.
    pub fn spans(&self, holds: impl Fn(&K) -> bool) -> Vec<(Timestamp, Timestamp)> {
        let versions = self.versions.lock();
        let ends = versions.iter().skip(1).map(|(at, _)| *at).chain([Timestamp::now()]);
        versions.iter().zip(ends).filter(|((_, object), _)| holds(object)).map(|((at, _), end)| (*at, end)).collect()
    }
}
