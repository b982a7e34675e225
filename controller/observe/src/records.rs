//! Reads users' objects along with their records, from the API server itself.

use kube_core::ResourceExt;
use std::collections::HashMap;
use std::sync::Arc;
use winpool_model::record::{Record, Recorded, State};
use winpool_runtime::error::ApiResult;
use winpool_runtime::{Key, Object, Reader, Scope};

pub async fn get<S: State<Subject: Object>>(reader: &Reader, key: &Key) -> ApiResult<Option<Recorded<S>>> {
    let Some(object) = reader.get(key).await? else { return Ok(None) };
    Ok(Some(Recorded::new(Arc::new(object), reader.get(key).await?.map(Arc::new))))
}

pub async fn list<S: State<Subject: Object>>(reader: &Reader, namespace: &str) -> ApiResult<Vec<Recorded<S>>> {
    let scope = Scope::namespace(namespace);
    let objects: Vec<S::Subject> = reader.list(&scope).await?;
    let records: Vec<Record<S>> = reader.list(&scope).await?;
    let mut by_name: HashMap<_, _> = records.into_iter().map(|record| (record.name_any(), Arc::new(record))).collect();
    let join = |object: S::Subject| {
        let record = by_name.remove(&object.name_any());
        Recorded::new(Arc::new(object), record)
    };
    Ok(objects.into_iter().map(join).collect())
}
