//! Why a reconcile ended early.

use winpool_model::{ProviderError, StatusMessage};
use winpool_runtime::error::{ApiError, ErrorClass, cause, classify};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    Observed(#[from] StatusMessage),
    #[error("an API server did not answer in time")]
    Timeout,
    #[error("the object has changed since it was read")]
    Outdated,
}

impl Error {
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Api(error) => classify(error),
            Self::Provider(ProviderError::Unknown(cause)) => {
                cause.downcast_ref().map_or(ErrorClass::Retryable, classify)
            }
            Self::Provider(ProviderError::InProgress(_)) | Self::Outdated => ErrorClass::InProgress,
            Self::Provider(ProviderError::Terminal(_)) => ErrorClass::Terminal,
            Self::Provider(ProviderError::Retryable(_)) | Self::Observed(_) | Self::Timeout => ErrorClass::Retryable,
        }
    }

    pub fn is_in_progress(&self) -> bool {
        self.class() == ErrorClass::InProgress
    }

    /// For a condition. The log gets the whole error.
    pub fn status_message(&self) -> StatusMessage {
        match self {
            Self::Api(error) => StatusMessage::request_failed(cause(error)),
            Self::Provider(error) => error.status_message(),
            Self::Observed(why) => why.clone(),
            Self::Timeout | Self::Outdated => StatusMessage::request_failed(self),
        }
    }
}
