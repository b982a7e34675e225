//! A client of one API server that cannot write.

use crate::backoff::Backoff;
use crate::error::{ApiResult, is_kind_missing, unless_gone};
use crate::key::{Key, Object};
use crate::random::Random;
use crate::tolerant;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta};
use kube::core::Request;
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, watcher as watch_kind};
use kube::{Api, Client, Resource};
use std::time::Duration;

/// Small, since a page is held whole, with its managed fields.
const PAGE: u32 = 100;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FIRST_WATCH_DELAY: Duration = Duration::from_secs(1);
const LONGEST_WATCH_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Reader(pub(crate) Client);

/// Which objects of a kind are read. The default is all of them.
#[derive(Clone, Default)]
pub struct Scope {
    namespace: Option<String>,
    params: ListParams,
}

impl Scope {
    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Default::default() }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { params: self.params.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { params: self.params.fields(selector), ..self }
    }

    /// The API server may answer from its own cache, which is cheaper and may lag.
    pub fn cached(self) -> Self {
        Self { params: self.params.match_any(), ..self }
    }
}

/// Requests for a kind, in a namespace unless that is empty.
pub(crate) fn requests<K: Resource>(kind: &K::DynamicType, namespace: &str) -> Request {
    Request::new(K::url_path(kind, Some(namespace).filter(|namespace| !namespace.is_empty())))
}

impl Reader {
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    /// `None` only if the API server says that this very object does not exist.
    pub async fn get<K: Object>(&self, key: &Key) -> ApiResult<Option<K>> {
        self.get_of_kind(&(), key).await
    }

    pub async fn get_dynamic(&self, kind: &ApiResource, key: &Key) -> ApiResult<Option<DynamicObject>> {
        self.get_of_kind(kind, key).await
    }

    async fn get_of_kind<K>(&self, kind: &K::DynamicType, key: &Key) -> ApiResult<Option<K>>
    where
        K: Resource + serde::de::DeserializeOwned,
    {
        let request = requests::<K>(kind, &key.namespace).get(&key.name, &Default::default());
        unless_gone(self.0.request(request.map_err(kube::Error::BuildRequest)?).await, &key.name)
    }

    pub async fn list<K: Object>(&self, scope: &Scope) -> ApiResult<Vec<K>> {
        self.list_of_kind(&(), scope).await
    }

    pub async fn list_dynamic(&self, kind: &ApiResource, scope: &Scope) -> ApiResult<Vec<DynamicObject>> {
        self.list_of_kind(kind, scope).await
    }

    async fn list_of_kind<K>(&self, kind: &K::DynamicType, scope: &Scope) -> ApiResult<Vec<K>>
    where
        K: Resource + Clone + serde::de::DeserializeOwned,
    {
        let requests = requests::<K>(kind, scope.namespace.as_deref().unwrap_or_default());
        let mut params = scope.params.clone();
        // A limit would keep the API server from answering out of its cache.
        params.limit = params.resource_version.is_none().then_some(PAGE * 2);
        let mut objects = Vec::new();
        loop {
            let request = requests.list(&params).map_err(kube::Error::BuildRequest)?;
            let page: kube::core::ObjectList<K> = self.0.request(request).await?;
            for mut object in page.items {
                object.meta_mut().managed_fields = None;
                objects.push(object);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// Whether `error` has come because the kind's CRD does not exist, so that no object of it can. A kind that is merely
    /// not served may well have objects.
    pub async fn lacks_kind(&self, kind: &ApiResource, error: &kube::Error) -> ApiResult<bool> {
        if !is_kind_missing(error) {
            return Ok(false);
        }
        let name = format!("{}.{}", kind.plural, kind.group);
        let definition = Api::<CustomResourceDefinition>::all(self.0.clone()).get_metadata(&name).await;
        Ok(unless_gone(definition, &name)?.is_none())
    }

    /// The API server's `gitVersion`.
    pub async fn version(&self) -> ApiResult<String> {
        Ok(self.0.apiserver_version().await?.git_version)
    }

    /// Watches a kind in all namespaces. After an error it goes on at once, so the caller must stop or back off.
    pub fn watch<K: Object>(&self, fields: Option<&str>) -> BoxStream<'static, watcher::Result<Event<K>>> {
        let config = watcher::Config { field_selector: fields.map(String::from), ..Default::default() };
        let drop_last_applied = |object: &mut K| {
            if let Some(annotations) = &mut object.meta_mut().annotations {
                annotations.remove(LAST_APPLIED);
            }
        };
        tolerant::watch(self.0.clone(), config.page_size(PAGE)).modify(drop_last_applied).boxed()
    }

    /// As [`Self::watch`], with a backoff after each error.
    pub fn watch_with_backoff<K: Object>(
        &self,
        fields: Option<&str>,
        random: &Random,
    ) -> BoxStream<'static, watcher::Result<Event<K>>> {
        self.watch(fields).backoff(WatchBackoff::new(random)).boxed()
    }

    /// The key of each object of a kind, whenever it changes. Only metadata is transferred.
    pub fn watch_keys(&self, kind: &ApiResource, random: &Random) -> BoxStream<'static, watcher::Result<Key>> {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.0.clone(), kind);
        let events = watch_kind(api, watcher::Config::default().page_size(PAGE)).backoff(WatchBackoff::new(random));
        events.touched_objects().map_ok(|object| Key::of(&object)).boxed()
    }
}

/// kube's own backoff takes its jitter from the system, so a seed could not repeat it.
struct WatchBackoff {
    backoff: Backoff,
    last_failure: tokio::time::Instant,
}

impl WatchBackoff {
    fn new(random: &Random) -> Self {
        let backoff = Backoff::new(FIRST_WATCH_DELAY, LONGEST_WATCH_DELAY, random);
        Self { backoff, last_failure: tokio::time::Instant::now() }
    }
}

impl Iterator for WatchBackoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        if self.last_failure.elapsed() > LONGEST_WATCH_DELAY * 2 {
            self.backoff.reset();
        }
        self.last_failure = tokio::time::Instant::now();
        Some(self.backoff.next_delay())
    }
}

impl kube::runtime::utils::Backoff for WatchBackoff {
    /// A failing watcher begins each listing with an event, so an event is no sign of health. Only time resets the delay.
    fn reset(&mut self) {}
}

/// Opens a client of another API server.
pub trait Connector: Send + Sync {
    fn connect(&self, config: kube::Config) -> ApiResult<Reader>;
}

pub struct HttpsConnector;

impl Connector for HttpsConnector {
    fn connect(&self, config: kube::Config) -> ApiResult<Reader> {
        Client::try_from(config).map(Reader)
    }
}
