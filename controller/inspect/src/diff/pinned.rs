//! An edit of a release does not reach a pool that has run its version, which `diff` must not pass over in silence.

use crate::edit::Edit;
use winpool_api::WindowsRelease;
use winpool_api::release::{Release, ReleaseSpec};
use winpool_api::state::PoolState;
use winpool_api::version::Version;
use winpool_plan::release;

pub fn warning(edit: &Edit, state: &PoolState, version: &str) -> Option<String> {
    let pinned = state.pinned_releases.iter().find(|pinned| pinned.version == version)?;
    let before = serving(version, &edit.before.releases);
    let after = serving(version, &edit.after.releases)?;
    let differences = differences(pinned, before, after);
    (!differences.is_empty()).then(|| {
        format!(
            "The WindowsRelease has another {}, but the pool keeps what it has run as {version}. To update its nodes, \
             give the release and the pool a new version.",
            differences.join(", ")
        )
    })
}

fn serving<'a>(version: &str, releases: &'a [WindowsRelease]) -> Option<&'a ReleaseSpec> {
    let chosen = release::choose(Version::parse(version)?, &releases.iter().collect::<Vec<_>>());
    Some(&chosen.ok()??.spec)
}

fn differences(pinned: &Release, before: Option<&ReleaseSpec>, after: &ReleaseSpec) -> Vec<String> {
    let mut names = Vec::new();
    for artifact in after.artifacts.iter().flatten() {
        let name = artifact.name.0.to_lowercase();
        if pinned.files.get(&name).is_some_and(|file| !file.sha256.eq_ignore_ascii_case(&artifact.sha256.0)) {
            names.push(name);
        }
    }
    if after.image.is_some() && after.image.as_ref() != before.and_then(|before| before.image.as_ref()) {
        names.push("image".into());
    }
    if after.sandbox_image.as_ref().map(|image| &image.0) != pinned.sandbox_image.as_ref() {
        names.push("sandboxImage".into());
    }
    names
}
