//! The experiments with many nodes, which have light hosts.

pub mod growth;
mod hosts;
pub mod idle;
pub mod joins;
mod meter;
mod objects;
mod setup;
