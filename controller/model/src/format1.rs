//! Records in annotations.

use crate::{Reason, StatusMessage};
use kube::ResourceExt;
use winpool_api::state::PoolState;
use winpool_api::{WindowsNodePool, keys};

pub fn pool_state(pool: &WindowsNodePool) -> Result<PoolState, StatusMessage> {
    let Some(text) = pool.annotations().get(keys::LEDGER) else { return Ok(PoolState::default()) };
    serde_json::from_str(text).map_err(|error| {
        Reason::ValidationFailed.message(format!(
            "The annotation {} is damaged ({error}). Restore it, or remove it to have the version resolved anew.",
            keys::LEDGER
        ))
    })
}
