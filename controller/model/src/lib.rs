//! The facts that decisions are made from, and the reasons that they give. No I/O.

pub mod address;
pub mod condition;
pub mod facts;
pub mod format1;
pub mod host;
pub mod hosted;
pub mod launch;
pub mod registries;
pub mod release;

pub use condition::{Reason, StatusMessage};
