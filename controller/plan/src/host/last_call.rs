//! What is known of a host from the last call to it.

use jiff::{SignedDuration, Timestamp};
use winpool_model::StatusMessage;
use winpool_model::condition::Conditions;
use winpool_model::facts::{HostReport, Verb};

/// A host that needs nothing is asked how it is after this long, or up to `SPREAD_SECONDS` sooner.
const CHECK_UP: SignedDuration = SignedDuration::from_mins(5);
const SPREAD_SECONDS: i32 = 120;
/// Nothing is begun on the strength of an older report.
pub const FRESH: SignedDuration = SignedDuration::from_secs(30);
/// Cleaning that takes longer holds up no deletion.
pub const CLEANING_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// A host that has given no report for this long is not waited for.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct LastCall {
    pub verb: Option<Verb>,
    /// With the time when it was first read.
    pub report: Option<(HostReport, Timestamp)>,
    /// With the time since which calls have failed.
    pub trouble: Option<(StatusMessage, Timestamp)>,
}

impl LastCall {
    pub fn report(&self) -> Option<&HostReport> {
        self.report.as_ref().map(|(report, _)| report)
    }

    pub fn trouble(&self) -> Option<&StatusMessage> {
        self.trouble.as_ref().map(|(trouble, _)| trouble)
    }

    pub(crate) fn has_report_within(&self, age: SignedDuration, now: Timestamp) -> bool {
        self.report.as_ref().is_some_and(|(_, at)| now.duration_since(*at) < age)
    }

    /// The report's microseconds serve as chance, so that hosts which were asked together drift apart.
    pub(crate) fn check_up(&self) -> SignedDuration {
        let sooner = self.report.as_ref().map_or(0, |(_, at)| at.subsec_microsecond() % SPREAD_SECONDS);
        CHECK_UP - SignedDuration::from_secs(sooner.into())
    }

    pub(crate) fn has_had_trouble_for(&self, duration: SignedDuration, now: Timestamp) -> bool {
        self.trouble.as_ref().is_some_and(|(_, since)| now.duration_since(*since) >= duration)
    }

    pub(crate) fn is_silent(&self, now: Timestamp) -> bool {
        self.report.is_none() && self.has_had_trouble_for(SILENCE, now)
    }

    /// An earlier verb's clean report is not enough: a stage may have begun since.
    pub(crate) fn has_removed(&self, owner: &str) -> bool {
        self.verb == Some(Verb::Remove) && self.report().is_some_and(|report| report.install_of(owner).is_none())
    }

    pub(crate) fn set_reachable(&self, conditions: &mut Conditions) {
        match (self.report(), self.trouble()) {
            (None, None) => conditions.keep("Reachable"),
            (None, trouble) => conditions.set_unless("Reachable", trouble),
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
            let report = Some((HostReport::default(), Timestamp::new(0, nanoseconds).unwrap()));
            LastCall { report, ..Default::default() }.check_up().as_secs()
        };
        let waits: BTreeSet<_> = (0..1_000_000_000).step_by(997_001).map(wait).collect();
        assert_eq!(waits, (181..=300).collect());
    }
}
