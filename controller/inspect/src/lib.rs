//! What the controller would make of a namespace, for the commands that change nothing.
//!
//! It observes and decides with the controller's own code, and has no client that writes.

mod dry_run;
mod hosts;
mod preview;
mod review;

pub use dry_run::DryRun;
pub use hosts::{HostProbe, Inspection};
pub use preview::{Footprint, Preview};
pub use review::{Network, Review};
