//! A lab that lasts for one experiment.

use super::Options;
use crate::cloud::Platform;
use crate::lab::{Delays, Lab};
use crate::process;
use anyhow::Result;
use tempfile::TempDir;

pub struct TemporaryLab {
    pub lab: Lab,
    _folder: TempDir,
}

impl TemporaryLab {
    /// Creates the lab's folder, and starts nothing.
    pub fn create(options: &Options, name: &str) -> Result<Self> {
        let parent = options.keep.clone().unwrap_or_else(std::env::temp_dir);
        std::fs::create_dir_all(&parent)?;
        let folder = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .disable_cleanup(options.keep.is_some())
            .tempdir_in(parent)?;
        let lab = Lab::create(folder.path(), Platform::BareMetal, Delays { boot_delay: 0, first_boot_delay: 0 })?;
        Ok(Self { lab, _folder: folder })
    }
}

impl Drop for TemporaryLab {
    fn drop(&mut self) {
        if let Err(error) = process::stop_all(&self.lab) {
            eprintln!("The lab in {} did not stop: {error:#}", self.lab.dir.display());
        }
    }
}
