//! The two releases of every experiment. They are incompressible, and share some of their programs.

use crate::lab::Lab;
use crate::programs::Image;
use crate::releases::{PROGRAMS, publish_programs};
use anyhow::Result;
use serde_json::Value;

pub struct Release {
    pub version: &'static str,
    pub kubelet: &'static str,
}

pub const OLD: Release = Release { version: "4.20", kubelet: "v1.33.4" };
pub const NEW: Release = Release { version: "4.21", kubelet: "v1.34.3" };

/// Each of [`PROGRAMS`] has this many of a release's 200 parts, about as the real ones do.
const PARTS: [usize; PROGRAMS.len()] = [60, 34, 1, 40, 32, 14, 3, 4, 12];

impl Release {
    /// Puts the release's programs on the lab's download server, and returns its `WindowsRelease`.
    pub fn publish(&self, lab: &Lab, bytes: usize) -> Result<Value> {
        let part = bytes.div_ceil(PARTS.iter().sum());
        let programs = PROGRAMS.into_iter().zip(PARTS).map(|((program, own_version), parts)| {
            let version = own_version.unwrap_or(self.kubelet).into();
            (program, Image { program: program.into(), version, fault: None }.incompressible(parts * part))
        });
        publish_programs(lab, self.version, self.kubelet, programs)
    }
}
