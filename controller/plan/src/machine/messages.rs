//! Messages that several of a machine's steps share.

use winpool_api::machine::Build;
use winpool_model::{Reason, StatusMessage};

pub fn staging(build: &Build) -> StatusMessage {
    Reason::Staging.message(format!("Copying version {} to the host.", build.version))
}

pub fn paused() -> StatusMessage {
    Reason::Paused.message("Paused by pausedUntil on the pool or its HostedCluster.")
}

pub fn host_was_wiped() -> StatusMessage {
    Reason::HostLost.message("What winpool installed is gone from the host. Delete this machine to have it replaced.")
}
