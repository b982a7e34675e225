//! Whether a controller is at work, without which every status is stale.

use super::findings::{Outcome, Verdict};
use super::management::answer;
use super::text::age;
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, Client};
use winpool_api::keys::LEASE;

/// Far beyond a Lease's term, since this machine's clock is not the cluster's.
const STALE_SECONDS: i64 = 120;

#[derive(Args)]
pub struct LeaderFlags {
    /// Where the controller runs.
    #[arg(long, env = "WINPOOL_LEASESPACE", default_value = "winpool-system", value_name = "NAME")]
    pub lease_namespace: String,
}

impl LeaderFlags {
    pub async fn look(&self, client: &Client) -> Outcome {
        match answer(Api::<Lease>::namespaced(client.clone(), &self.lease_namespace).get_opt(LEASE)).await {
            Ok(lease) => {
                judge(lease.and_then(|lease| lease.spec).unwrap_or_default(), &self.lease_namespace, Timestamp::now())
            }
            Err(error) => Verdict::Skipped.saying(format!("Its Lease cannot be read: {error}.")),
        }
    }
}

fn judge(lease: LeaseSpec, namespace: &str, now: Timestamp) -> Outcome {
    let remedy = format!("See kubectl -n {namespace} get pods, or run winpool install.");
    let silence = lease.renew_time.map(|renewed| now.as_second() - renewed.0.as_second());
    match lease.holder_identity.filter(|holder| !holder.is_empty()).zip(silence) {
        Some((holder, ..STALE_SECONDS)) => Verdict::Passed.saying(format!("{holder} leads.")),
        Some((_, silence)) => {
            Verdict::Failed.saying(format!("The controller was last seen {} ago. {remedy}", age(silence)))
        }
        None => Verdict::Failed.saying(format!("No controller is running. {remedy}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_lease_that_is_held_and_fresh_passes() {
        let at = |holder: &str, now: &str| {
            let lease = json!({"holderIdentity": holder, "renewTime": "2027-01-01T12:00:00.000000Z"});
            judge(serde_json::from_value(lease).unwrap(), "ns", format!("2027-01-01T{now}Z").parse().unwrap())
        };
        assert_eq!([at("a", "12:00:05").0, at("a", "11:59:00").0], [Verdict::Passed; 2]);
        assert!(at("a", "13:00:00").2.contains("last seen 1h0m ago"));
        assert_eq!(at("", "12:00:05").0, Verdict::Failed);
    }
}
