//! What is to be done about a cluster's network.

use serde_json::Value;
use winpool_model::facts::PodNetwork;

#[derive(Debug, PartialEq)]
pub enum Plan {
    Use(PodNetwork),
    /// A merge patch for the hosted cluster's network operator.
    Enable(Value),
}
