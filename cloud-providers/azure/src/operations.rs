//! Long-running operations. Forgetting one in a crash is harmless: its resource's own state says enough.

use crate::arm::{Arm, Reply};
use crate::faults::Failure;
use parking_lot::Mutex;
use std::collections::HashMap;
use winpool_cloud::Fault;

/// Within what Compute allows for one VM.
pub const POLL_SECONDS: u64 = 5;

/// By the name of the VM. An operation for another purpose replaces an earlier one, as a deletion does a creation.
#[derive(Default)]
pub struct Operations(Mutex<HashMap<String, Pending>>);

#[derive(Clone)]
struct Pending {
    purpose: &'static str,
    /// Where to poll it.
    link: String,
}

pub enum OperationEnd {
    /// None was known, or it has succeeded.
    Settled,
    Failed(Fault),
}

fn pending(reply: &Reply) -> Fault {
    Fault::in_progress("Waiting for Azure to finish.", reply.retry_after.map_or(POLL_SECONDS, |pause| pause.as_secs()))
}

impl Operations {
    /// Remembers the operation, and returns [`Fault::InProgress`], if the reply only began the work.
    pub fn follow(&self, purpose: &'static str, name: &str, reply: Reply) -> Result<(), Fault> {
        let Some(link) = &reply.operation else { return Ok(()) };
        self.0.lock().insert(name.into(), Pending { purpose, link: link.clone() });
        Err(pending(&reply))
    }

    /// Polls the remembered operation, and returns [`Fault::InProgress`] while it runs.
    pub async fn settle(&self, arm: &Arm, purpose: &str, name: &str) -> Result<OperationEnd, Fault> {
        let known = self.0.lock().get(name).filter(|known| known.purpose == purpose).cloned();
        let outcome = match known {
            None => OperationEnd::Settled,
            Some(Pending { link, .. }) => match arm.follow(&link).await {
                Ok(reply) => match reply.body["status"].as_str() {
                    Some("Failed" | "Canceled") => {
                        OperationEnd::Failed(Failure::of(reply.status, &reply.body["error"], None).fault)
                    }
                    // A Location link answers with a status code alone.
                    Some("Succeeded") | None if reply.status != 202 => OperationEnd::Settled,
                    _ => return Err(pending(&reply)),
                },
                Err(Failure { fault: throttled @ Fault::Throttled(_), .. }) => return Err(throttled),
                // It has expired or may not be read.
                Err(_) => OperationEnd::Settled,
            },
        };
        self.0.lock().remove(name);
        Ok(outcome)
    }
}
