//! Whom to log in to, and as whom.

use crate::{HostKey, UserKey};
use std::fmt::Display;
use winpool_model::{Reason, StatusMessage};

pub enum Credential {
    Key(UserKey),
    Password(String),
}

/// The way to a host.
pub struct Route {
    pub target: Target,
    /// The SSH server that forwards the connection, if it is not direct.
    pub jump_host: Option<Target>,
}

pub struct Target {
    pub address: String,
    pub port: u16,
    pub user: String,
    pub credential: Credential,
    /// Empty trusts the key that the host shows.
    pub host_keys: Vec<HostKey>,
}

impl Target {
    pub(crate) fn no_connection(&self, cause: impl Display, remedy: impl Display) -> StatusMessage {
        Reason::HostUnreachable
            .message(format!("No SSH connection to {} port {}: {cause}. {remedy}", self.address, self.port))
    }

    pub(crate) fn unreachable(&self, cause: impl Display) -> StatusMessage {
        self.no_connection(
            cause,
            "Check that the host is on, that sshd runs, and that the controller has a route to it.",
        )
    }
}
