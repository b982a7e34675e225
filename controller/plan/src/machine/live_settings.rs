//! What changes on a running VM: its SSH key and its tags. They wait until there is nothing else to do.

use super::input::MachineInput;
use super::launch;
use super::step::{Decision, Step};
use winpool_model::facts::Verb;

/// Replaces `decision` with a step that updates the key or the tags, if it is to rest.
pub fn if_idle(input: &MachineInput, decision: Decision) -> Decision {
    let idle =
        input.spec().launch.as_ref().zip(input.wanted).filter(|_| decision.step == Step::Rest && !input.is_paused);
    let Some((has, wanted)) = idle else { return decision };
    let is_outdated = input.report().zip(keys_to_authorize(input)).is_some_and(|(report, keys)| report.keys != keys);
    if is_outdated {
        input.call(Verb::Authorize, decision.message)
    } else if has.key_secret != wanted.key_secret {
        launch::edit(input, |launch| launch.key_secret = wanted.key_secret.clone()).with_message(decision.message)
    } else if has.tags != wanted.tags {
        Step::Retag(wanted.tags.clone()).with_message(decision.message)
    } else {
        decision
    }
}

/// The key in use stays until the machine has recorded the new one, and has been let in with it.
pub fn keys_to_authorize(input: &MachineInput) -> Option<Vec<String>> {
    let has = input.spec().launch.as_ref()?;
    let wanted = input.wanted?;
    let mut keys = vec![wanted.public_key.clone()];
    if has.key_secret != wanted.key_secret {
        keys.extend(input.report()?.keys.iter().filter(|key| **key != wanted.public_key).cloned());
    }
    Some(keys)
}
