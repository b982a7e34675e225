//! All that a host's next step is decided from.

use super::last_call::LastCall;
use crate::cluster_view::Cluster;
use jiff::Timestamp;
use winpool_api::WindowsMachine;
use winpool_api::host::Power;
use winpool_model::StatusMessage;
use winpool_model::host::Host;

pub struct HostInput<'a> {
    pub host: &'a Host,
    /// The machine that the claim names, if it exists.
    pub claimant: Option<&'a WindowsMachine>,
    /// The machines that have recorded the host as their instance.
    pub dependents: &'a [&'a WindowsMachine],
    /// The cluster of the leftovers, with the Node that has their Node's name.
    pub cluster: Cluster<'a>,
    pub last_call: &'a LastCall,
    /// The key of the host that last let the controller in.
    pub shown_host_key: Option<&'a str>,
    /// What its BMC says, if it has one.
    pub power: Option<Result<Power, &'a StatusMessage>>,
    /// The host, or a dependent's pool, has a new value of the annotation `winpool.io/retry`.
    pub is_retry_requested: bool,
    pub now: Timestamp,
}
