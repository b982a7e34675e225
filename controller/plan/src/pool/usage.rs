//! Counts against a disruption budget.

/// Numbers of nodes: either those that count against a budget, or those that it still has room for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Not serving, for whatever cause.
    pub unavailable: usize,
    /// Being upgraded, patched, rebooted, repaired or drained.
    pub changing: usize,
    /// Being repaired.
    pub repairing: usize,
}

impl Usage {
    pub fn all_of(budget: usize) -> Self {
        Self { unavailable: budget, changing: budget, repairing: budget }
    }

    pub fn less(self, used: Self) -> Self {
        Self {
            unavailable: self.unavailable.saturating_sub(used.unavailable),
            changing: self.changing.saturating_sub(used.changing),
            repairing: self.repairing.saturating_sub(used.repairing),
        }
    }

    /// Takes a slot for one node, if there is one. A node that is unavailable already costs no capacity, but it still
    /// needs a slot of `changing`. After a refusal, nothing is taken.
    pub(super) fn take(&mut self, is_serving: bool) -> bool {
        let cost = Self { unavailable: is_serving.into(), changing: 1, repairing: 0 };
        let has_room = self.unavailable >= cost.unavailable && self.changing >= cost.changing;
        *self = self.less(if has_room { cost } else { Self::default() });
        has_room
    }

    /// Takes a slot for a repair. A dead node costs no more capacity, and a drain may well be waiting for it, so only
    /// other repairs hold it up.
    pub(super) fn take_for_repair(&mut self) -> bool {
        self.repairing.checked_sub(1).map(|left| self.repairing = left).is_some()
    }
}
