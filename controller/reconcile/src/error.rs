//! Why a reconcile ended early.

use winpool_model::{Reason, StatusMessage};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    Provider(#[from] winpool_provider::Error),
    #[error("an API server did not answer in time")]
    Timeout,
}

impl Error {
    /// The object moved on or went away, and the watch is about to say so.
    pub fn is_stale(&self) -> bool {
        let kube = match self {
            Self::Kube(error) => Some(error),
            Self::Provider(winpool_provider::Error::Unknown(cause)) => cause.downcast_ref(),
            _ => None,
        };
        matches!(kube, Some(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found())
    }

    pub fn note(&self) -> StatusMessage {
        match self {
            Self::Provider(winpool_provider::Error::Retryable(note) | winpool_provider::Error::Terminal(note)) => {
                note.clone()
            }
            Self::Kube(error) => request_failed(error),
            _ => Reason::RequestFailed.message(format!("A request failed, and will be tried again: {self}")),
        }
    }
}

pub fn request_failed(error: &kube::Error) -> StatusMessage {
    Reason::RequestFailed.message(format!("A request failed, and will be tried again: {}", cause(error)))
}

/// The server's own words, or the innermost error.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => error.source().map_or_else(|| error.to_string(), cause),
    }
}

pub fn unless_exists<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop),
    }
}

pub fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}
