//! The facts that decisions are made from, and the reasons that they give. No I/O.

pub mod address;
pub mod cluster;
pub mod condition;
pub mod facts;
pub mod format1;
pub mod host;
pub mod hosted;
pub mod launch;
mod provider_error;
pub mod record;
pub mod registries;
pub mod release;

pub use condition::{Reason, StatusMessage};
pub use provider_error::ProviderError;
