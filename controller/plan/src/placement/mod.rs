//! Where the scheduler would put pods. Autoscaling decides from this, and it knows nothing of pools' machines.

pub(crate) mod fit;
pub(crate) mod idle;
mod offer;
mod survey;

pub(crate) use fit::NodeInfo;
pub use fit::PodRequirements;
pub use offer::Offer;
pub(crate) use offer::{Choice, share_out};
pub use survey::{AutoscaleInputs, Survey, is_unschedulable};
