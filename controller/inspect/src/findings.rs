//! The results of `check` and `verify`.

use serde::Serialize;
use winpool_model::{Reason, StatusMessage};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum CheckStatus {
    Passed,
    Warning,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CheckResult {
    pub status: CheckStatus,
    pub reason: Option<Reason>,
    pub message: String,
}

/// A result, with the check that gave it and what that was run on.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The name of a pool or a node.
    pub subject: String,
    pub check: String,
    pub result: CheckStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub message: String,
}

impl CheckStatus {
    pub fn with_message(self, message: impl Into<String>) -> CheckResult {
        CheckResult { status: self, reason: None, message: message.into() }
    }

    pub fn because(self, why: &StatusMessage) -> CheckResult {
        CheckResult { status: self, reason: Some(why.reason), message: why.message.clone() }
    }
}

impl CheckResult {
    pub fn of(self, subject: &str, check: &str) -> Finding {
        let Self { status, reason, message } = self;
        Finding { subject: subject.into(), check: check.into(), result: status, reason, message }
    }
}
