//! Why a call to a platform did not succeed.

use crate::condition::{Reason, StatusMessage};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ProviderError {
    /// The platform is still at work, so the call is to be repeated.
    #[error(transparent)]
    InProgress(StatusMessage),
    /// The platform cannot do it now, and the message says what would help.
    #[error(transparent)]
    Retryable(StatusMessage),
    /// This attempt has failed for good, and will leave nothing. Another creation needs a new idempotency key.
    #[error(transparent)]
    Terminal(StatusMessage),
    /// Nobody knows whether the call took effect. It is retryable, with the same idempotency key.
    #[error(transparent)]
    Unknown(Arc<dyn std::error::Error + Send + Sync>),
}

impl From<StatusMessage> for ProviderError {
    fn from(why: StatusMessage) -> Self {
        let is_refusal = why.reason.needs_attention() || why.reason == Reason::Throttled;
        if is_refusal { Self::Retryable(why) } else { Self::InProgress(why) }
    }
}

impl ProviderError {
    pub fn unknown(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Unknown(Arc::new(cause))
    }

    pub fn status_message(&self) -> StatusMessage {
        match self {
            Self::InProgress(why) | Self::Retryable(why) | Self::Terminal(why) => why.clone(),
            Self::Unknown(cause) => StatusMessage::request_failed(cause).caused_by(self.clone()),
        }
    }
}
