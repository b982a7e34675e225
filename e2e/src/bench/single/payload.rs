//! The two releases at their real size.

use crate::bench::releases::{NEW, OLD, Release};
use crate::lab::Lab;
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::PathBuf;

pub const BYTES: usize = 200 << 20;

pub struct Payload {
    /// The programs of 4.20, on the download server's disk.
    pub files: Vec<PathBuf>,
    /// The size of those programs of 4.21 that 4.20 lacks.
    pub changed_bytes: u64,
}

impl Payload {
    /// Replaces the lab's 4.20 and 4.21.
    pub fn publish(lab: &Lab) -> Result<Self> {
        let (files, newer) = (publish(lab, &OLD)?, publish(lab, &NEW)?);
        let changed = newer.iter().filter(|file| !files.contains(file));
        let changed_bytes = changed.map(|file| Ok(file.metadata()?.len())).sum::<Result<_>>()?;
        Ok(Self { files, changed_bytes })
    }
}

fn publish(lab: &Lab, release: &Release) -> Result<Vec<PathBuf>> {
    let release = release.publish(lab, BYTES)?;
    lab.apply("management", std::slice::from_ref(&release))?;
    let file = |artifact: &Value| Some(lab.dir.join("artifacts").join(artifact["url"].as_str()?.rsplit_once('/')?.1));
    let files = release["spec"]["artifacts"].as_array().and_then(|artifacts| artifacts.iter().map(file).collect());
    let files: Vec<PathBuf> = files.context("the release names no files")?;
    // Flush the files, or the disk would still be writing them during the first run.
    files.iter().try_for_each(|file| std::fs::File::open(file)?.sync_all())?;
    Ok(files)
}
