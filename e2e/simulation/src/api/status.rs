//! The errors of an API server.

use super::kind::Kind;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Status {
    pub code: u16,
    reason: &'static str,
    message: String,
    details: Value,
}

impl Status {
    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into(), details: json!({}) }
    }

    pub fn about(code: u16, reason: &'static str, kind: Kind, name: &str, what: &str) -> Self {
        let plural = kind.names().plural;
        Self {
            code,
            reason,
            message: format!("{plural} \"{name}\" {what}"),
            details: json!({"name": name, "kind": plural}),
        }
    }

    pub fn not_found(kind: Kind, name: &str) -> Self {
        Self::about(404, "NotFound", kind, name, "not found")
    }

    pub fn not_served() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub fn conflict(kind: Kind, name: &str) -> Self {
        Self::about(409, "Conflict", kind, name, "has been modified")
    }

    pub fn invalid(kind: Kind, name: &str, why: &str) -> Self {
        Self::about(422, "Invalid", kind, name, &format!("is invalid: {why}"))
    }

    pub fn expired() -> Self {
        Self::new(410, "Expired", "too old resource version")
    }

    pub fn eviction_refused() -> Self {
        let message = "Cannot evict pod as it would violate the pod's disruption budget.";
        let cause = json!({"reason": "DisruptionBudget", "message": "The disruption budget needs more healthy pods"});
        Self { details: json!({"causes": [cause]}), ..Self::new(429, "TooManyRequests", message) }
    }

    pub fn to_value(&self) -> Value {
        let Self { code, reason, message, details } = self;
        json!({
            "kind": "Status", "apiVersion": "v1", "status": "Failure",
            "code": code, "reason": reason, "message": message, "details": details,
        })
    }
}
