//! Releases that take a moment to find, and no download.

use super::link::{Link, sleep};
use crate::time::SECOND;
use crate::world::UNPUBLISHED;
use async_trait::async_trait;
use std::path::PathBuf;
use winpool_api::release::{Release, Source};
use winpool_model::registries::Registries;
use winpool_model::release::Origin;
use winpool_model::{Reason, StatusMessage};
use winpool_reconcile::ReleaseSource;

#[async_trait]
impl ReleaseSource for Link {
    async fn discover(&self, origin: &Origin, _: &Registries) -> Result<Release, StatusMessage> {
        sleep(self.act(|world| world.pick(&[1, 1, 3 * SECOND])).await).await;
        let mut release = origin.release.clone();
        if release.version == UNPUBLISHED {
            return Err(Reason::DownloadFailed.message("There is no such image."));
        }
        let digits = release.version.replace('.', "");
        for (index, name) in origin.needed.iter().enumerate() {
            let (url, sha256) = (format!("https://files.invalid/{name}"), format!("{digits}{index:060}"));
            release.files.entry(name.to_string()).or_insert(Source { url, sha256, ..Default::default() });
        }
        if !origin.is_pinned {
            release.kubernetes_version += &release.version[release.version.rfind('.').unwrap()..];
        }
        Ok(release)
    }

    async fn fetch(&self, name: &str, _: &Source, _: &Registries) -> Result<PathBuf, StatusMessage> {
        Ok(name.into())
    }
}
