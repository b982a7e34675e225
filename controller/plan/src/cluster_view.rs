//! What is known of the cluster that a machine or a host belongs to.

use k8s_openapi::api::core::v1::{Node, Pod};
use winpool_model::StatusMessage;

#[derive(Clone, Copy)]
pub enum Cluster<'a> {
    /// Deleted, being deleted or replaced.
    Gone,
    Unknown(&'a StatusMessage),
    Up {
        /// The Node that has the name of the machine's Node. It may be someone else's.
        node_with_same_name: Option<&'a Node>,
        /// Its pods, read after it, while a drain is under way.
        pods: Option<&'a [Pod]>,
    },
}
