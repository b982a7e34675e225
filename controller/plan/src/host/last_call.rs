//! What is known of a host from the last call to it.

use jiff::{SignedDuration, Timestamp};
use winpool_model::StatusMessage;
use winpool_model::condition::Conditions;
use winpool_model::facts::{HostReport, Verb};

/// A host that needs nothing is inspected after this long, or up to `SPREAD_SECONDS` sooner.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
const SPREAD_SECONDS: i32 = 120;
/// No change to a host begins from a report that is older than this.
pub const FRESH: SignedDuration = SignedDuration::from_secs(30);
/// Cleaning that takes longer holds up no deletion.
pub const CLEANING_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// A host that has given no report for this long is not waited for.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct LastCall {
    pub verb: Option<Verb>,
    pub report: Option<TimedReport>,
    pub error: Option<CallError>,
}

#[derive(Clone, Debug)]
pub struct TimedReport {
    pub report: HostReport,
    /// The report ages from when a reconcile first read it.
    pub read_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct CallError {
    pub message: StatusMessage,
    /// Every call has failed since then.
    pub since: Timestamp,
}

impl LastCall {
    pub fn report(&self) -> Option<&HostReport> {
        self.report.as_ref().map(|timed| &timed.report)
    }

    pub fn error(&self) -> Option<&StatusMessage> {
        self.error.as_ref().map(|error| &error.message)
    }

    pub(crate) fn has_report_within(&self, age: SignedDuration, now: Timestamp) -> bool {
        self.report.as_ref().is_some_and(|report| now.duration_since(report.read_at) < age)
    }

    /// The report's microseconds serve as jitter, so that hosts which were inspected together drift apart.
    pub(crate) fn poll_interval(&self) -> SignedDuration {
        let sooner = self.report.as_ref().map_or(0, |report| report.read_at.subsec_microsecond() % SPREAD_SECONDS);
        POLL_INTERVAL - SignedDuration::from_secs(sooner.into())
    }

    pub(crate) fn has_failed_for(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.error.as_ref().is_some_and(|error| now.duration_since(error.since) >= duration)
    }

    pub(crate) fn is_silent(&self, now: Timestamp) -> bool {
        self.report.is_none() && self.has_failed_for(SILENCE, now)
    }

    /// An earlier verb's clean report is not enough: a stage may have begun since.
    pub(crate) fn has_removed(&self, owner: &str) -> bool {
        self.verb == Some(Verb::Remove) && self.report().is_some_and(|report| report.install_of(owner).is_none())
    }

    pub(crate) fn set_reachable(&self, conditions: &mut Conditions) {
        match (self.report(), self.error()) {
            (None, None) => conditions.keep("Reachable"),
            (None, error) => conditions.set_unless("Reachable", error),
            (Some(_), _) => conditions.set_unless("Reachable", None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn hosts_that_reported_in_one_second_are_asked_again_over_two_minutes() {
        let wait = |nanoseconds| {
            let report =
                Some(TimedReport { report: HostReport::default(), read_at: Timestamp::new(0, nanoseconds).unwrap() });
            LastCall { report, ..Default::default() }.poll_interval().as_secs()
        };
        let waits: BTreeSet<_> = (0..1_000_000_000).step_by(997_001).map(wait).collect();
        assert_eq!(waits, (181..=300).collect());
    }
}
