//! Conditions, and the reasons that they and Events carry.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Messages quote hosts and servers, so they are cut to fit an Event.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Programs match on these names, so none may be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    AsExpected,
    Paused,
    Provisioning,
    Throttled,
    Booting,
    Inspecting,
    Downloading,
    Staging,
    Joining,
    Draining,
    Upgrading,
    RollingBack,
    Cleaning,
    Claimed,
    WaitingForCluster,
    WaitingForPool,
    WaitingForTurn,
    Maintenance,
    PullingImages,
    MonitoringDisabled,
    Spare,
    Patching,
    Rebooting,
    Repairing,
    OutsideWindow,
    PoweredOff,
    PoweringOn,

    ClusterNotFound,
    ClusterDeleting,
    ClusterReplaced,
    InvalidCluster,
    HostedApiUnreachable,
    UnsupportedNetwork,
    OverlayNotEnabled,
    NetworkNotPrepared,
    ConfigMapNotFound,
    NoLinuxWorker,
    LinuxPodsStuck,
    MonitoringCRDsMissing,
    ExporterMissing,
    ClusterNetworkConflict,
    ReleaseNotFound,
    InvalidRelease,
    UnsupportedSkew,
    ChecksumMismatch,
    DownloadFailed,
    ValidationFailed,
    ReplacementNeeded,
    InsufficientHosts,
    InvalidPlatformConfig,
    CredentialsRejected,
    PermissionDenied,
    QuotaExceeded,
    InsufficientCapacity,
    ImageUnavailable,
    ProvisioningFailed,
    FirstBootFailed,
    BMCFailed,
    PowerCycled,
    HostLost,
    SecretNotFound,
    InvalidSecret,
    ForbiddenAddress,
    JumpHostFailed,
    HostUnreachable,
    AuthenticationFailed,
    HostKeyChanged,
    HostCommandFailed,
    HostInUse,
    UnsupportedHost,
    ClockSkew,
    LowDisk,
    NotAdministrator,
    ApiUnreachableFromHost,
    AddressChanged,
    ImagePullFailed,
    NameTaken,
    JoinFailed,
    RolloutFailed,
    PatchFailed,
    TooManyUnhealthy,
    DrainBlocked,
    NodeNotReady,
    NodeMissing,
    CertificateRefused,
    OrphanDeleted,
    RequestFailed,
    Restored,
    UnsupportedMirror,
    UnsupportedProxy,
}

impl Reason {
    /// False for ordinary progress, true where a person may have to act.
    pub fn needs_attention(self) -> bool {
        self as u8 >= Self::ClusterNotFound as u8
    }

    /// True where a provider has said no, and is not merely still at work.
    pub fn is_refusal(self) -> bool {
        self.needs_attention() || self == Self::Throttled
    }

    pub fn message(self, message: impl Into<String>) -> StatusMessage {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        StatusMessage { reason: self, message }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What is awaited or wrong and, where a person must act, what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusMessage {
    pub reason: Reason,
    pub message: String,
}

impl StatusMessage {
    pub fn of(condition: &Condition) -> Option<Self> {
        Self::stored(&condition.reason, &condition.message)
    }

    pub fn stored(reason: &str, message: &str) -> Option<Self> {
        Some(serde_json::from_value::<Reason>(reason.into()).ok()?.message(message))
    }

    /// The same note, saying whom it is about.
    pub fn about(&self, subject: &str) -> Self {
        self.reason.message(format!("{subject}: {}", self.message))
    }
}

impl fmt::Display for StatusMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for StatusMessage {}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// Builds a list of conditions that equals the previous one when nothing has changed.
pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: Option<i64>,
    now: Timestamp,
    pub list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self { previous, generation, now, list: Vec::new() }
    }

    /// `None` is Unknown.
    pub fn set(&mut self, kind: &str, holds: impl Into<Option<bool>>, note: &StatusMessage) {
        let status = holds.into().map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = find(self.previous, kind).filter(|previous| previous.status == status);
        self.list.push(Condition {
            type_: kind.into(),
            status: status.into(),
            reason: note.reason.to_string(),
            message: note.message.clone(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(self.now), |previous| previous.last_transition_time.clone()),
        });
    }

    /// Leaves a condition as it was, for want of news.
    pub fn keep(&mut self, kind: &str) {
        self.list.extend(find(self.previous, kind).cloned());
    }

    /// True unless there is something against it.
    pub fn set_unless(&mut self, kind: &str, against: Option<&StatusMessage>) {
        self.set(kind, against.is_none(), against.unwrap_or(&Reason::AsExpected.message("")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let ready = |previous: &[Condition], holds, second| {
            let mut conditions = Conditions::new(previous, Some(1), at(second));
            conditions.set("Ready", holds, &Reason::Joining.message("soon"));
            conditions.list
        };
        let first = ready(&[], false, 1);
        assert_eq!(ready(&first, false, 2), first);
        assert_eq!(ready(&first, true, 3)[0].last_transition_time.0, at(3));
        assert_eq!(StatusMessage::of(&first[0]), Some(Reason::Joining.message("soon")));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(Reason::JoinFailed.message("語".repeat(999)).message, "語".repeat(333));
    }
}
