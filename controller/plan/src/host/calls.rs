//! Which call to a host takes precedence.

use winpool_model::facts::Verb;

/// Whether a call of `verb` cuts off the one that is `running`, rather than wait for it.
pub fn preempts(verb: Verb, running: Verb) -> bool {
    match verb {
        Verb::Remove | Verb::Revert => running != verb,
        Verb::Commit => running == Verb::Watch,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_undoing_cuts_off_work_and_a_commit_only_a_watch() {
        assert!(preempts(Verb::Remove, Verb::Stage) && preempts(Verb::Commit, Verb::Watch));
        assert!(!preempts(Verb::Remove, Verb::Remove) && !preempts(Verb::Commit, Verb::Apply));
        assert!(!preempts(Verb::Stage, Verb::Inspect));
    }
}
