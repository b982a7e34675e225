//! How long machines and pools took over each step, worked out from how their objects change.

use jiff::{SignedDuration, Timestamp};
use winpool_api::WindowsMachine;
use winpool_api::pool::PoolStatus;
use winpool_model::{Reason, StatusMessage, condition};

/// In their order.
pub const JOIN_STEPS: [&str; 5] = ["provision", "reach", "stage", "apply", "verify"];
const ROLLOUTS: [&str; 3] = ["UpdatingVersion", "UpdatingConfig", "UpdatingPlatformMachineTemplate"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finished {
    JoinStep(&'static str),
    Join,
    Upgrade { has_succeeded: bool },
    Drain,
}

/// What one machine was last seen doing. A start is `None` if it was not seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Stopwatch {
    step: (usize, Option<Timestamp>),
    /// With the revision that it leads to.
    upgrade: Option<(String, Option<Timestamp>)>,
    is_drained: bool,
}

/// One past the last for a machine that has joined.
fn step(machine: &WindowsMachine) -> usize {
    let spec = &machine.spec;
    let is_applied =
        condition::find(machine.conditions(), "Applied").is_some_and(|condition| condition.status == "True");
    let done = [spec.instance_id.is_some(), spec.node.is_some(), spec.change.is_some(), is_applied, false];
    done.iter().position(|done| !done).filter(|_| spec.running.is_none()).unwrap_or(JOIN_STEPS.len())
}

fn upgrade(machine: &WindowsMachine) -> Option<String> {
    let to = &machine.spec.change.as_ref()?.to.revision;
    (machine.spec.running.is_some() && !machine.runs(to)).then(|| to.clone())
}

fn drain_time(machine: &WindowsMachine) -> Option<SignedDuration> {
    let drain = machine.spec.drain.as_ref()?;
    Some(drain.ended.as_ref()?.0.duration_since(drain.since.0))
}

fn created(machine: &WindowsMachine) -> Option<Timestamp> {
    machine.metadata.creation_timestamp.as_ref().map(|time| time.0)
}

impl Stopwatch {
    pub fn new(machine: &WindowsMachine) -> Self {
        Self {
            step: (step(machine), created(machine).filter(|_| step(machine) == 0)),
            upgrade: upgrade(machine).map(|to| (to, None)),
            is_drained: drain_time(machine).is_some(),
        }
    }

    /// What has ended since the last look. A step that failed, and so led back to an earlier one, does not count.
    pub fn look(&mut self, machine: &WindowsMachine, now: Timestamp) -> Vec<(Finished, SignedDuration)> {
        if machine.spec.is_spare {
            self.step = (step(machine), Some(now));
            return vec![];
        }
        let (mut ended, (was, began), is) = (vec![], self.step, step(machine));
        let since = |what, began: Option<Timestamp>| Some((what, now.duration_since(began?)));
        if is > was {
            ended.extend(JOIN_STEPS.get(was).and_then(|name| since(Finished::JoinStep(name), began)));
            ended.extend(since(
                Finished::Join,
                created(machine).filter(|_| is == JOIN_STEPS.len() && machine.spec.warmed.is_none()),
            ));
        }
        if is != was {
            self.step = (is, Some(now));
        }
        if let Some((to, began)) = self.upgrade.take_if(|(to, _)| upgrade(machine).as_ref() != Some(to)) {
            ended.extend(since(Finished::Upgrade { has_succeeded: machine.runs(&to) }, began));
        }
        self.upgrade = self.upgrade.take().or(upgrade(machine).map(|to| (to, Some(now))));
        ended.extend(drain_time(machine).filter(|_| !self.is_drained).map(|time| (Finished::Drain, time)));
        self.is_drained = drain_time(machine).is_some();
        ended
    }
}

/// When a pool's rollout began, if one is under way, and how long one took that has just ended. It ends only once the
/// last new node is there.
pub fn rollout(
    began: Option<Timestamp>,
    status: &PoolStatus,
    now: Timestamp,
) -> (Option<Timestamp>, Option<SignedDuration>) {
    let holds = |kind: &str| condition::find(&status.conditions, kind).filter(|condition| condition.status == "True");
    let began =
        began.or(ROLLOUTS.into_iter().filter_map(holds).map(|condition| condition.last_transition_time.0).min());
    let has_failed = condition::find(&status.conditions, "Ready")
        .and_then(StatusMessage::of)
        .is_some_and(|message| message.reason == Reason::RolloutFailed);
    match began.filter(|_| status.desired_replicas > 0 && !has_failed) {
        Some(began) if holds("Ready").is_some() => (None, Some(now.duration_since(began))),
        under_way => (under_way, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, build, machine, merge_into, parse};
    use serde_json::{Value, json};

    /// The machine takes each edit at its second.
    fn timed(mut machine: WindowsMachine, edits: &[(i64, Value)]) -> Vec<(Finished, i64)> {
        merge_into(&mut machine, &json!({"metadata": {"creationTimestamp": at(0)}}));
        let mut stopwatch = Stopwatch::new(&machine);
        let look = |(second, edit): &(i64, Value)| {
            merge_into(&mut machine, edit);
            stopwatch.look(&machine, at(*second))
        };
        edits.iter().flat_map(look).map(|(what, time)| (what, time.as_secs())).collect()
    }

    fn condition(kind: &str, status: &str, reason: &str) -> Value {
        json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": at(10)})
    }

    #[test]
    fn each_step_of_a_join_counts_once_and_a_failed_one_not_at_all() {
        let mut new = machine("a", None);
        let (identity, change) = (new.spec.node.take(), json!({"spec": {"change": {"to": build("new")}}}));
        new.spec.instance_id = None;
        let edits = [
            (1, json!({"spec": {"instanceID": "a"}})),
            (3, json!({"spec": {"node": identity}})),
            (6, change.clone()),
            (7, json!({"spec": {"change": null}})),
            (10, change),
            (14, json!({"status": {"conditions": [condition("Applied", "True", "AsExpected")]}})),
            (19, json!({"spec": {"change": null, "running": build("new")}})),
            (20, json!({})),
        ];
        let steps = [("provision", 1), ("reach", 2), ("stage", 3), ("stage", 3), ("apply", 4), ("verify", 5)];
        let expected = [&steps.map(|(name, time)| (Finished::JoinStep(name), time))[..], &[(Finished::Join, 19)]];
        assert_eq!(timed(new, &edits), expected.concat());
        assert_eq!(timed(machine("a", None), &edits[2..3]), [], "its start was not seen");
    }

    #[test]
    fn an_upgrade_counts_with_its_outcome_and_its_drain() {
        let begin = (5, json!({"spec": {"change": {"to": build("new")}}}));
        let drained = (9, json!({"spec": {"drain": {"since": at(6), "wasCordoned": false, "ended": at(9)}}}));
        for (runs, has_succeeded) in [("new", true), ("old", false)] {
            let end = (25, json!({"spec": {"change": null, "running": build(runs)}}));
            assert_eq!(
                timed(machine("a", Some("old")), &[begin.clone(), drained.clone(), end]),
                [(Finished::Drain, 3), (Finished::Upgrade { has_succeeded }, 20)]
            );
        }
    }

    #[test]
    fn a_rollout_counts_only_once_the_pool_is_ready_again() {
        let after = |began, wanted, condition| {
            let (began, took) =
                rollout(began, &parse(json!({"desiredReplicas": wanted, "conditions": [condition]})), at(70));
            (began, took.map(|time| time.as_secs()))
        };
        let began = Some(at(10));
        assert_eq!(after(None, 1, condition("UpdatingVersion", "True", "Upgrading")), (began, None));
        assert_eq!(after(began, 1, condition("Ready", "False", "Joining")), (began, None));
        assert_eq!(after(began, 1, condition("Ready", "True", "AsExpected")), (None, Some(60)));
        assert_eq!(after(began, 1, condition("Ready", "False", "RolloutFailed")), (None, None));
        assert_eq!(after(began, 0, condition("Ready", "True", "AsExpected")), (None, None));
    }
}
