//! The steps that a host can take.

use crate::record::RecordStep;
use winpool_api::state::HostStateSpec;
use winpool_model::StatusMessage;

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Inspect,
    /// Remove this owner's install.
    Clean(String),
    DeleteNode,
    Record(RecordStep<HostStateSpec>),
    /// Release the Secret that the record names, unless another host needs it, and then save this.
    SwapHeldSecret(HostStateSpec),
    /// Claim the host for this machine, if the API server confirms that the machine still has it.
    Reclaim(String),
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub step: Step,
    /// Why the host is not available, unless it is.
    pub obstacle: Option<StatusMessage>,
}

impl Step {
    pub(super) fn because(self, obstacle: StatusMessage) -> Decision {
        Decision { step: self, obstacle: Some(obstacle) }
    }
}
