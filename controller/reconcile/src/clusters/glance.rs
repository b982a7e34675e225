//! A single look at a cluster, for a command that follows none.

use super::{LOOK_LIMIT, Sight, describe, reach};
use crate::context::Context;
use crate::objects::Key;
use std::sync::Arc;
use winpool_model::Reason;
use winpool_model::hosted::HostedCluster;

pub async fn glance(context: &Arc<Context>, key: &Key) -> Sight {
    let (hosted, mut connection, ended) = (describe(context, key).await, None, Arc::default());
    let guest = tokio::time::timeout(LOOK_LIMIT, reach(context, key, &hosted, &mut connection, &ended)).await;
    let silent =
        |_| Err(Reason::HostedApiUnreachable.message(format!("The hosted API gave no answer in {LOOK_LIMIT:?}.")));
    let is_being_deleted = hosted.iter().flatten().any(HostedCluster::is_deleting);
    Sight { hosted, guest: guest.unwrap_or_else(silent), is_being_deleted }
}
