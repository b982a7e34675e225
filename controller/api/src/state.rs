//! What winpool remembers about a pool, kept in an annotation because the pool's spec is the user's.

use crate::automation::HostKind;
use crate::launch::Template;
use crate::machine::{Change, Repair};
use crate::release::Release;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolState {
    /// The cluster that the pool is bound to, from its first machine on.
    #[serde(rename = "infraID", skip_serializing_if = "Option::is_none")]
    pub infra_id: Option<String>,
    /// The pool's own. Another one tells of a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<Restored>,
    /// The version that stands in for an unset `spec.version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_version: Option<String>,
    /// Releases that a node has run. They no longer follow their `WindowsRelease`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "proven")]
    pub pinned_releases: Vec<Release>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "choreHalt")]
    pub operation_halt: Option<OperationHalt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_joins: Option<FailedJoins>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaled: Option<Autoscaled>,
    /// Secrets that may carry the pool's finalizer.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub held_secrets: BTreeSet<String>,
    /// Written before they are carried out, and kept until the watch shows their effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub intents: Vec<Intent>,
    /// Creations that were given up before the watch showed them. Each may have been carried out, so its name is used next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<Intent>,
}

/// The pool is from a backup, and its spec may be older than its nodes. A new generation or retry annotation vouches for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub generation: Option<i64>,
    pub retry: Option<String>,
}

/// A rollout that failed, and stays stopped while the pool wants this revision and has this retry annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub revision: String,
    pub retry: Option<String>,
    pub machine: String,
    pub message: String,
}

/// A patch or a reboot that failed. No other begins while the pool has this retry annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperationHalt {
    pub retry: Option<String>,
    pub machine: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Autoscaled {
    pub size: u16,
    /// Since when each of these machines could have been removed.
    pub idle: BTreeMap<String, Timestamp>,
    /// Pods, by UID, that stayed pending beside a node with room, and when that was noticed.
    #[serde(rename = "unhelped")]
    pub ignored_pods: BTreeMap<String, Timestamp>,
    pub shape: Option<Shape>,
}

/// What one of the pool's real nodes had, for as long as the pool has these settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub settings: String,
    pub allocatable: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// How often in a row VMs were replaced for not joining, and when last.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedJoins {
    pub count: u32,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "do")]
pub enum Intent {
    Create {
        name: String,
        #[serde(rename = "token")]
        nonce: String,
        /// A VM's subnet or zone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "place")]
        failure_domain: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        spare: bool,
        /// The existing host that pending pods need.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<HostKind>,
    },
    /// Has a spare join.
    Promote {
        name: String,
    },
    /// Void once the machine's spec has moved past `generation`.
    #[serde(rename = "turn")]
    Disrupt {
        name: String,
        generation: i64,
        change: Option<Change>,
        repair: Option<Repair>,
    },
    Delete {
        name: String,
    },
}
