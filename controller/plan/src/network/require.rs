//! Reporting what a network lacks.

use winpool_model::{Reason, StatusMessage};

/// Names all that is missing at once.
pub fn require(network: &str, checks: &[(bool, &str)]) -> Result<(), StatusMessage> {
    let missing: Vec<_> = checks.iter().filter(|(holds, _)| !holds).map(|(_, remedy)| *remedy).collect();
    let message = Reason::NetworkNotPrepared
        .message(format!("{network} is not ready for Windows nodes: {}.", missing.join("; ")));
    if missing.is_empty() { Ok(()) } else { Err(message) }
}
