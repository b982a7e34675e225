//! The cache's folder. Only a file that has its checksum ever gets its name, and no name comes from outside.

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tempfile::NamedTempFile;

const PARTIAL: &str = "partial-";
/// Hashing a release costs as much as sending it, so a rollout's hosts share one check. Each checks its own copy too.
const CHECK_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    max_bytes: u64,
    checks: Arc<Mutex<HashMap<String, Check>>>,
}

/// When a file's checksum was last verified. Any later write shows as another modification time.
struct Check {
    at: Instant,
    modified: SystemTime,
}

/// A file that is being written, which is deleted unless it is kept.
pub struct Partial {
    pub file: NamedTempFile,
    pub size: u64,
    hasher: Sha256,
}

impl Write for Partial {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Partial {
    pub fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Store {
    /// Removes what a crash left half downloaded, so the folder must be this process's alone.
    pub fn open(folder: PathBuf, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PARTIAL) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(Self { folder, max_bytes, checks: Arc::default() })
    }

    pub fn begin(&self) -> io::Result<Partial> {
        let file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.folder)?;
        Ok(Partial { file, size: 0, hasher: Sha256::new() })
    }

    /// An empty file, named by the checksum and by a digest of the access key, which may hold a login.
    fn receipt(&self, sha256: &str, access_key: &str) -> PathBuf {
        self.folder.join(format!("{sha256}.{}", hex::encode(Sha256::digest(access_key))))
    }

    /// Records that whoever has this access key, a URL or a mirror with its login, may have this file.
    pub fn admit(&self, sha256: &str, access_key: &str) -> io::Result<()> {
        fs::write(self.receipt(sha256, access_key), "")
    }

    pub fn admits(&self, sha256: &str, access_key: &str) -> bool {
        self.receipt(sha256, access_key).exists()
    }

    /// Makes room for it by dropping the files that were used longest ago.
    pub fn keep(&self, partial: Partial) -> io::Result<String> {
        let (sha256, mut kept) = (partial.sha256(), Vec::new());
        let entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().collect();
        for entry in &entries {
            let is_other = entry.file_name().to_str().is_some_and(|name| is_sha256(name) && name != sha256);
            let metadata = entry.metadata().ok().filter(|_| is_other);
            kept.extend(metadata.map(|metadata| (metadata.modified().ok(), metadata.len(), entry.path())));
        }
        kept.sort();
        let mut total = partial.size + kept.iter().map(|(_, size, _)| size).sum::<u64>();
        for (_, size, path) in kept {
            if total > self.max_bytes && fs::remove_file(&path).is_ok() {
                total -= size;
                let receipts = entries.iter().map(fs::DirEntry::path).filter(|other| other.with_extension("") == path);
                receipts.for_each(|receipt| drop(fs::remove_file(receipt)));
            }
        }
        let file = partial.file.persist(self.folder.join(&sha256))?;
        self.checks.lock().insert(sha256.clone(), Check::using(&file, Instant::now())?);
        Ok(sha256)
    }

    /// The path of a file that had its checksum a short while ago, and has not been written since.
    pub async fn verified(&self, sha256: &str, now: Instant) -> Option<PathBuf> {
        let path = self.folder.join(sha256);
        let file = File::open(&path).ok()?;
        if self.use_checked(sha256, &file, now).is_none() {
            let hashing = tokio::task::spawn_blocking(move || hash(&file).map(|found| (found, file)));
            let (_, file) = hashing.await.ok()?.ok().filter(|(found, _)| found == sha256)?;
            self.checks.lock().insert(sha256.into(), Check::using(&file, now).ok()?);
        }
        Some(path)
    }

    fn use_checked(&self, sha256: &str, file: &File, now: Instant) -> Option<()> {
        let mut checks = self.checks.lock();
        checks.retain(|_, check| now.duration_since(check.at) < CHECK_LIFETIME);
        let modified = file.metadata().ok()?.modified().ok()?;
        let check = checks.get_mut(sha256).filter(|check| check.modified == modified)?;
        Check::using(file, check.at).ok().map(|used| *check = used)
    }
}

impl Check {
    /// The time of modification is also that of the last use, by which files are dropped.
    fn using(file: &File, at: Instant) -> io::Result<Self> {
        file.set_modified(SystemTime::now())?;
        Ok(Self { at, modified: file.metadata()?.modified()? })
    }
}

fn hash(mut file: &File) -> io::Result<String> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_check_is_shared_until_it_is_old_however_often_the_file_is_used() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().into(), u64::MAX).unwrap();
        let mut partial = store.begin().unwrap();
        partial.write_all(b"abc").unwrap();
        let (sha256, kept) = (store.keep(partial).unwrap(), Instant::now());

        // As a failing disk would, which leaves the times alone.
        let mut file = File::options().write(true).open(folder.path().join(&sha256)).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all(b"x").unwrap();
        file.set_modified(modified).unwrap();

        for soon in [kept, kept + CHECK_LIFETIME / 2] {
            assert!(store.verified(&sha256, soon).await.is_some());
        }
        assert_eq!(store.verified(&sha256, kept + CHECK_LIFETIME).await, None);
    }
}
