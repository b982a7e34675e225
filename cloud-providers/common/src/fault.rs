//! Why a call to a cloud did not succeed.

use std::error::Error as StdError;
use std::time::Duration;
use winpool_model::{Reason, StatusMessage};
use winpool_provider::Error;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It is under way, and is not to be asked about again for this long.
    #[error("{0}")]
    Busy(StatusMessage, Duration),
    /// With the pause that the cloud asked for.
    #[error("the cloud is throttling requests")]
    Throttled(Duration),
    #[error("{0}")]
    Retryable(StatusMessage),
    #[error("{0}")]
    Terminal(StatusMessage),
    #[error("{0}")]
    Unknown(String),
}

/// The kinds of refusal that have different remedies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Capacity,
    Quota,
    Permission,
    Credentials,
    Image,
    Settings,
}

impl Cause {
    /// The remedy comes first, since a long message is cut.
    pub fn message(self, said: impl std::fmt::Display) -> StatusMessage {
        let (reason, remedy) = match self {
            Self::Capacity => (
                Reason::InsufficientCapacity,
                "The cloud has no room for this size there. Wait, list more subnets or zones, or choose another size",
            ),
            Self::Quota => (Reason::QuotaExceeded, "A quota is used up. Ask the cloud to raise it, or lower replicas"),
            Self::Permission => (
                Reason::PermissionDenied,
                "The credentials lack a permission. Grant the policy in winpool's documentation for this cloud",
            ),
            Self::Credentials => (
                Reason::CredentialsRejected,
                "The cloud rejects the credentials. Correct the pool's credentialsSecret, or the identity's trust",
            ),
            Self::Image => (
                Reason::ImageUnavailable,
                "The image cannot be used. Name another, or give the pool's annotation winpool.io/retry a new value to \
                 pin the current one",
            ),
            Self::Settings => {
                (Reason::InvalidPlatformConfig, "The cloud refuses the settings. Correct the pool's platform")
            }
        };
        reason.message(format!("{remedy}. {said}"))
    }

    /// Only for want of capacity is it worth trying elsewhere.
    pub fn fault(self, said: impl std::fmt::Display) -> Fault {
        if self == Self::Capacity { Fault::Terminal(self.message(said)) } else { Fault::Retryable(self.message(said)) }
    }
}

impl Fault {
    pub fn busy(what: &str, seconds: u64) -> Self {
        Self::Busy(Reason::Provisioning.message(what), Duration::from_secs(seconds))
    }

    /// A fault that an SDK has wrapped, or else its innermost words.
    pub fn within(error: &(dyn StdError + 'static)) -> Self {
        match (error.downcast_ref::<Self>(), error.source()) {
            (Some(fault), _) => fault.clone(),
            (None, Some(source)) => Self::within(source),
            (None, None) => Self::Unknown(error.to_string()),
        }
    }

    /// Its kind and its reason, without the cloud's words.
    pub fn summary(&self) -> String {
        match self {
            Self::Busy(..) => "busy".into(),
            Self::Throttled(_) => "throttled".into(),
            Self::Retryable(note) => note.reason.to_string(),
            Self::Terminal(note) => format!("spent {}", note.reason),
            Self::Unknown(_) => "unknown".into(),
        }
    }

    /// The same refusal, from an operation that has ended and so used up its idempotency key.
    pub fn for_good(self) -> Self {
        match self {
            Self::Retryable(note) | Self::Terminal(note) => Self::Terminal(note),
            other => Self::Terminal(
                Reason::RequestFailed.message(format!("The cloud failed, and will be tried again: {other}")),
            ),
        }
    }
}

impl From<StatusMessage> for Fault {
    fn from(note: StatusMessage) -> Self {
        Self::Retryable(note)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Busy(note, _) | Fault::Retryable(note) => note.into(),
            Fault::Throttled(_) => {
                Self::Retryable(Reason::Throttled.message("The cloud is throttling requests, so they wait."))
            }
            Fault::Terminal(note) => Self::Terminal(note),
            Fault::Unknown(_) => Self::unknown(fault),
        }
    }
}
