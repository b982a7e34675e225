//! Changing a host's credentials: the new key is installed with the old, and the old goes only through the new.

use super::last_call::{FRESH, LastCall};
use jiff::Timestamp;
use winpool_model::facts::Verb;
use winpool_model::{Reason, StatusMessage};

#[derive(Debug, Default, PartialEq)]
pub struct Rekey {
    /// Log in with the old Secret, and add the new key.
    pub install: bool,
    /// Log in with the new Secret, and drop the old key.
    pub prove: bool,
    /// The new Secret is the one to use from now on.
    pub is_done: bool,
}

/// `old` and `new` are the last calls with each Secret. The new one may work even if the old one does not.
pub fn rekey(old: &LastCall, new: &LastCall, now: Timestamp) -> Rekey {
    let has_worked = |call: &LastCall| call.verb == Some(Verb::Authorize) && call.error.is_none();
    if has_worked(new) {
        return Rekey { is_done: true, ..Default::default() };
    }
    let is_installed = has_worked(old) && (new.error.is_none() || old.has_report_within(FRESH, now));
    Rekey { install: !is_installed, prove: has_worked(old) || old.error.is_some(), is_done: false }
}

pub fn rekeying(secret_in_use: &str, new: &LastCall) -> StatusMessage {
    let subject = format!("The Secret {secret_in_use} stays in use until the new one works");
    new.error().cloned().unwrap_or(Reason::Inspecting.message("Installing its key.")).about(&subject)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::last_call::{CallError, TimedReport};
    use crate::samples::at;

    #[test]
    fn the_new_secret_is_taken_only_once_it_has_logged_in() {
        let (untried, worked) = (LastCall::default(), LastCall { verb: Some(Verb::Authorize), ..Default::default() });
        let refused = LastCall {
            error: Some(CallError { message: Reason::AuthenticationFailed.message(""), since: at(0) }),
            ..worked.clone()
        };
        let just_worked =
            LastCall { report: Some(TimedReport { report: Default::default(), read_at: at(0) }), ..worked.clone() };
        let steps = |old, new| {
            let Rekey { install, prove, is_done } = rekey(old, new, at(1));
            [install, prove, is_done]
        };
        assert_eq!(steps(&untried, &untried), [true, false, false]);
        assert_eq!(steps(&worked, &untried), [false, true, false]);
        assert_eq!(steps(&worked, &refused), [true, true, false]);
        assert_eq!(steps(&just_worked, &refused), [false, true, false]);
        assert_eq!(steps(&refused, &untried), [true, true, false]);
        assert_eq!(steps(&refused, &worked), [false, false, true]);
    }
}
