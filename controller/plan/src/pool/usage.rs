//! Counts against a disruption budget.

/// Numbers of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Not serving, for whatever cause.
    pub out: usize,
    /// Being worked on.
    pub changing: usize,
    /// Of those, being repaired.
    pub repairing: usize,
}

impl Usage {
    pub fn all_of(budget: usize) -> Self {
        Self { out: budget, changing: budget, repairing: budget }
    }

    pub fn less(self, used: Self) -> Self {
        Self {
            out: self.out.saturating_sub(used.out),
            changing: self.changing.saturating_sub(used.changing),
            repairing: self.repairing.saturating_sub(used.repairing),
        }
    }

    /// A node that is out already costs no capacity, but it still needs a turn of its own.
    pub(super) fn take(&mut self, is_serving: bool) -> bool {
        let cost = Self { out: is_serving.into(), changing: 1, repairing: 0 };
        let has_room = self.out >= cost.out && self.changing >= cost.changing;
        *self = self.less(if has_room { cost } else { Self::default() });
        has_room
    }

    /// A dead node costs no more capacity, and a drain may well be waiting for it, so only other repairs hold it up.
    pub(super) fn take_for_repair(&mut self) -> bool {
        self.repairing.checked_sub(1).map(|left| self.repairing = left).is_some()
    }
}
