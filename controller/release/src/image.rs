//! The programs in an image, from its mirrors or from its own registry.

use crate::archive::{self, Unpacker};
use crate::download;
use crate::operator;
use crate::registry::Repository;
use crate::store::Store;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use winpool_api::release::Source;
use winpool_api::version::Version;
use winpool_model::SecretText;
use winpool_model::registries::Registries;
use winpool_model::release::IMAGE_SCHEME;
use winpool_net::http::{Client, Error};

const MAX_LAYERS: usize = 128;
const MAX_LAYER_GIB: u64 = 2;

/// Checksums by file name, for each archive's checksum and each MIRROR@DIGEST that has been unpacked.
pub type Known = Mutex<HashMap<String, BTreeMap<String, String>>>;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Reference(&'a str),
    NewestFor(Version),
    /// For an image that is named without a tag. The operator's repository has no `latest`.
    LatestElseNewestFor(Version),
}

pub enum Failure {
    Unavailable(Error),
    /// The image has the programs of another minor.
    BuiltFor {
        image: Version,
        wanted: Version,
    },
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::Unavailable(cause.into())
    }
}

/// An image for linux/amd64.
struct Image {
    /// The tag or digest by which it was found.
    reference: String,
    /// That of its index, if it has one.
    digest: String,
    manifest: Manifest,
}

/// The fields in use of an index or an image manifest, in OCI's format or Docker's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Descriptor {
    digest: String,
    media_type: String,
    platform: Value,
}

pub struct Puller<'a> {
    pub client: &'a Client,
    pub registries: &'a Registries,
    pub store: &'a Store,
    pub known: &'a Known,
    /// An image that tells that it is for another minor is refused before its layers are downloaded.
    pub version: Option<Version>,
}

/// A mirror and its login. A cached file is given only to callers who have an access key that it was downloaded with.
pub fn access_key(mirror: &str, registries: &Registries) -> String {
    format!("{IMAGE_SCHEME}{mirror} {}", registries.logins.of(mirror).map_or("", SecretText::expose))
}

impl Puller<'_> {
    /// If it is unavailable, the failure has each mirror's cause.
    pub async fn pull(&self, repository: &str, wanted: Wanted<'_>) -> Result<BTreeMap<String, Source>, Failure> {
        let mut causes = Vec::new();
        let mut last_error = None;
        for mirror in self.registries.mirrors_of(repository) {
            let source = Repository::new(self.client, &mirror, self.registries.logins.of(&mirror));
            match self.pull_from(source, &mirror, wanted).await {
                Ok((digest, files)) => {
                    let key = access_key(&mirror, self.registries);
                    files
                        .values()
                        .try_for_each(|sha256| self.store.admit(sha256, &key))
                        .map_err(download::not_stored)?;
                    let url = format!("{IMAGE_SCHEME}{repository}@{digest}");
                    return Ok(files
                        .into_iter()
                        .map(|(name, sha256)| (name, Source { url: url.clone(), sha256, ..Default::default() }))
                        .collect());
                }
                Err(Failure::Unavailable(cause)) => {
                    causes.push(format!("{}: {cause}", mirror.split('/').next().unwrap_or_default()));
                    last_error = Some(cause);
                }
                Err(other) => return Err(other),
            }
        }
        let summary = causes.join("; ");
        Err(match last_error {
            Some(source) => Error::new(summary, source).into(),
            None => summary.into(),
        })
    }

    /// The manifest is read even of a known image, so that only those who may pull it get it.
    async fn pull_from(
        &self,
        mut source: Repository<'_>,
        mirror: &str,
        wanted: Wanted<'_>,
    ) -> Result<(String, BTreeMap<String, String>), Failure> {
        let Image { reference, digest, manifest } = find(&mut source, wanted).await?;
        if let Some(version) = self.version {
            let label = match &manifest.config {
                Some(config) => source.label(&config.digest, "version").await?,
                None => None,
            };
            let built_for = operator::built_for(label.as_deref(), mirror, &reference);
            if let Some(other) = built_for.filter(|own| own.kubernetes_minor() != version.kubernetes_minor()) {
                return Err(Failure::BuiltFor { image: other, wanted: version });
            }
        }
        let image = format!("{mirror}@{digest}");
        if let Some(files) = self.known.lock().get(&image) {
            return Ok((digest, files.clone()));
        }
        if !(1..=MAX_LAYERS).contains(&manifest.layers.len())
            || manifest.layers.iter().any(|layer| !layer.media_type.ends_with("gzip"))
        {
            return Err(format!("it is no image for linux/amd64 of at most {MAX_LAYERS} gzipped layers").into());
        }
        let mut layers = Vec::new();
        for Descriptor { digest, .. } in manifest.layers {
            let layer = download::save(source.blob(&digest).await?, self.store, MAX_LAYER_GIB).await?;
            if digest != format!("sha256:{}", layer.sha256()) {
                return Err(format!("its layer {digest} has another digest").into());
            }
            layers.push(
                Unpacker::unpack(self.store, layer, true)
                    .await
                    .map_err(|error| Error::new(format!("a layer is refused, as {error}"), error))?,
            );
        }
        let files = archive::flatten(layers);
        tracing::info!(image, "pulled an image");
        self.known.lock().insert(image, files.clone());
        Ok((digest, files))
    }
}

async fn find(source: &mut Repository<'_>, wanted: Wanted<'_>) -> Result<Image, Error> {
    let reference = match wanted {
        Wanted::Reference(reference) => reference.into(),
        Wanted::NewestFor(version) => newest_tag(source, version).await?,
        Wanted::LatestElseNewestFor(version) => match read(source, "latest").await {
            Ok(Some(image)) => return Ok(image),
            // Red Hat's registry has an error of its own for this. Any other cause fails the next request too.
            Ok(None) | Err(_) => newest_tag(source, version).await?,
        },
    };
    let found = read(source, &reference).await?;
    found.ok_or_else(|| format!("it has no such repository, or no {reference} in it: correct the image's name").into())
}

async fn newest_tag(source: &mut Repository<'_>, version: Version) -> Result<String, Error> {
    let tags = source.tags().await?;
    let cause: String = if tags.is_empty() {
        "it has no such repository, or no tags in it: copy the image with its tag, or name it by its digest".into()
    } else {
        format!("it has no tag for {version}: copy that version's image, or name one with its tag or digest")
    };
    operator::newest_tag(tags, version).ok_or_else(|| cause.into())
}

async fn read(source: &mut Repository<'_>, reference: &str) -> Result<Option<Image>, Error> {
    let Some((digest, mut manifest)) = source.manifest::<Manifest>(reference).await? else { return Ok(None) };
    let is_own = |entry: &&Descriptor| entry.platform["os"] == "linux" && entry.platform["architecture"] == "amd64";
    if let Some(own) = manifest.manifests.iter().find(is_own) {
        let found = source.manifest(&own.digest).await?;
        (_, manifest) = found.ok_or("its copy of the image lacks linux/amd64: copy it with all of its platforms")?;
    }
    Ok(Some(Image { reference: reference.into(), digest, manifest }))
}
