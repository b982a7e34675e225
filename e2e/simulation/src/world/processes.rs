//! Which of the controller's processes live.

use super::{World, trace};
use crate::agenda::Event;
use crate::tally::Seen;
use crate::time::Millis;

pub type ProcessId = u32;

#[derive(Clone, Default)]
pub struct Processes {
    pub leader: Option<ProcessId>,
    /// It only watches, until it takes over.
    pub standby: Option<ProcessId>,
    started: ProcessId,
    pub tripwire: Option<Tripwire>,
}

/// Kills the controller at one write to an API server.
#[derive(Clone, Copy)]
pub struct Tripwire {
    pub writes_before: u32,
    pub is_write_applied: bool,
}

impl Processes {
    pub fn is_alive(&self, id: ProcessId) -> bool {
        self.leader == Some(id) || self.standby == Some(id)
    }

    fn new_id(&mut self) -> ProcessId {
        self.started += 1;
        self.started
    }
}

impl World {
    pub fn start_controller(&mut self) {
        if self.processes.leader.is_some() {
            return;
        }
        if self.processes.standby.is_some() {
            self.saw(Seen::StandbyTookOver);
        }
        trace!(self, "{} leads", if self.processes.standby.is_some() { "the standby" } else { "a new controller" });
        let processes = &mut self.processes;
        processes.leader = Some(processes.standby.take().unwrap_or_else(|| processes.new_id()));
        processes.standby = self.scenario.has_standby.then(|| processes.new_id());
        self.quiet_since = self.uptime;
    }

    pub fn crash_controller(&mut self, pause: Millis) {
        if self.processes.leader.take().is_some() {
            trace!(self, "the controller crashes");
            self.saw(Seen::Crash);
            self.after(pause, Event::StartController);
        }
    }
}
