//! Reads an inventory, and the `group_vars` and `host_vars` beside it.

use super::ansible::Owner;
use super::source::Source;
use crate::input::{STDIN, read_at_most};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;
const MAX_FOLDER_DEPTH: usize = 4;
/// Ansible takes the first of these that exists.
const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

pub fn read(path: &Path) -> Result<Source> {
    let name = if path == STDIN { "stdin".into() } else { path.display().to_string() };
    let text = read_at_most(path, MAX_BYTES).with_context(|| format!("cannot read {name}"))?;
    let text = text
        .with_context(|| format!("{name} is larger than 1 MiB: import its Windows hosts from a file of their own"))?;
    Ok(Source::new(&name, &text))
}

pub fn variables_beside(inventory: &Path, owner: Owner) -> Result<Vec<Source>> {
    let (folder, name) = match owner {
        Owner::Group(name) => ("group_vars", name),
        Owner::Host(name) => ("host_vars", name),
    };
    let folder = inventory.with_file_name(folder);
    // A name is never a path to somewhere else.
    if inventory == STDIN || name.contains('/') || name.starts_with('.') {
        return Ok(vec![]);
    }
    let found = ENDINGS.iter().map(|ending| folder.join(format!("{name}{ending}"))).find(|path| path.exists());
    found.map_or(Ok(vec![]), |path| files_at(path, 0))?.iter().map(|path| read(path)).collect()
}

fn files_at(path: PathBuf, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    ensure!(depth < MAX_FOLDER_DEPTH, "{} is more than {MAX_FOLDER_DEPTH} folders deep: move it up", path.display());
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.sort();
    let mut files = Vec::new();
    for entry in entries {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let ending = name.rfind('.').map_or("", |dot| &name[dot..]);
        if !name.starts_with('.') && !name.ends_with('~') && ENDINGS.contains(&ending) {
            files.extend(files_at(entry, depth + 1)?);
        }
    }
    Ok(files)
}
