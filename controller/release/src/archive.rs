//! Taking programs out of gzipped tar archives. An entry's path is only ever compared, and never opened.

use crate::store::{Partial, Store};
use flate2::read::MultiGzDecoder;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use winpool_model::programs::is_known_file;

pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// For all that one archive expands to, with the archives inside it.
const MAX_EXPANDED_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: u32 = 200_000;
const MAX_FOUND: usize = 256;
/// The tar crate keeps an entry's name and attributes in memory, however long they are.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const PAYLOAD: &str = "payload/";

/// Programs by their paths, with their checksums. `None` is a whiteout, of a file or of all in a folder.
pub type Found = Vec<(String, Option<String>)>;

pub struct Unpacker {
    store: Store,
    bytes_left: u64,
    entries: u32,
    found: Found,
}

/// Fails once more has been read than the cell allows.
struct Metered<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        match self.1.get().checked_sub(length as u64) {
            Some(left) => self.1.set(left),
            None => refused("an entry's name and attributes are larger than 64 KiB")?,
        }
        Ok(length)
    }
}

fn refused(why: &str) -> io::Result<()> {
    Err(io::Error::other(why))
}

impl Unpacker {
    /// With `is_layer`, only what is below /payload counts, and a program may be in an archive of its own.
    pub async fn unpack(store: &Store, archive: Partial, is_layer: bool) -> io::Result<Found> {
        let mut unpacker = Self { store: store.clone(), bytes_left: MAX_EXPANDED_BYTES, entries: 0, found: vec![] };
        let unpacking =
            move || unpacker.scan(&mut BufReader::new(archive.file.reopen()?), "", is_layer).map(|()| unpacker.found);
        tokio::task::spawn_blocking(unpacking).await?
    }

    fn scan(&mut self, gzipped: &mut dyn Read, folder: &str, is_layer: bool) -> io::Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        for entry in tar::Archive::new(Metered(MultiGzDecoder::new(gzipped), &allowance)).entries()? {
            let mut entry = entry?;
            let header = MAX_HEADER_BYTES - allowance.replace(u64::MAX);
            let Some(bytes_left) = self.bytes_left.checked_sub(entry.size().saturating_add(header)) else {
                return refused("it expands to more than 4 GiB");
            };
            (self.bytes_left, self.entries) = (bytes_left, self.entries + 1);
            self.take(&mut entry, folder, is_layer)?;
            if self.entries > MAX_ENTRIES || self.found.len() > MAX_FOUND {
                return refused("it has more than 200000 entries, or 256 programs and whiteouts");
            }
            io::copy(&mut entry, &mut io::sink())?;
            allowance.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn take(&mut self, entry: &mut tar::Entry<impl Read>, folder: &str, is_layer: bool) -> io::Result<()> {
        let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches(['.', '/']).to_string();
        let name = path.rsplit('/').next().unwrap_or_default();
        let parent = &path[..path.len() - name.len()];
        if !entry.header().entry_type().is_file() || (is_layer && !path.starts_with(PAYLOAD)) {
            return Ok(());
        } else if let Some(hidden) = name.strip_prefix(".wh.").filter(|_| is_layer) {
            self.found
                .push((format!("{parent}{}", hidden.trim_start_matches(".wh..opq").trim_end_matches(".tar.gz")), None));
        } else if is_layer && name.strip_suffix(".tar.gz").is_some_and(is_known_file) {
            self.scan(entry, parent, false)?;
        } else if is_known_file(name) && entry.size() > MAX_FILE_BYTES {
            return refused("it holds a program larger than 1 GiB");
        } else if is_known_file(name) {
            let mut program = self.store.begin()?;
            if io::copy(entry, &mut program)? != entry.size() {
                return refused("it is cut short");
            }
            self.found.push((format!("{folder}{path}"), Some(self.store.keep(program)?)));
        }
        Ok(())
    }
}

/// Checksums by file name, once each layer has been laid over those before it.
pub fn flatten(layers: Vec<Found>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::<String, String>::new();
    for layer in layers {
        let hides = |path: &String| layer.iter().any(|(hidden, sha256)| sha256.is_none() && path.starts_with(hidden));
        files.retain(|path, _| !hides(path));
        files.extend(layer.into_iter().filter_map(|(path, sha256)| Some((path, sha256?))));
    }
    files.into_iter().map(|(path, sha256)| (path.rsplit('/').next().unwrap_or_default().into(), sha256)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, write::GzEncoder};
    use std::io::Write;

    /// Each entry's header gives the size stated, whatever follows it.
    fn archive(entries: &[(&str, u64, &[u8])]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(vec![], Compression::fast()));
        for (path, size, bytes) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(*size);
            header.set_cksum();
            builder.append(&header, *bytes).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    async fn unpack(folder: &std::path::Path, bytes: &[u8], is_layer: bool) -> io::Result<Found> {
        let store = Store::open(folder.join("cache"), u64::MAX).unwrap();
        let mut partial = store.begin().unwrap();
        partial.write_all(bytes).unwrap();
        Unpacker::unpack(&store, partial, is_layer).await
    }

    #[tokio::test]
    async fn no_path_leads_out_of_the_cache_and_nothing_expands_without_end() {
        let folder = tempfile::tempdir().unwrap();
        let escaping = archive(&[("../kubelet.exe", 1, b"a"), ("../other", 1, b"b")]);
        assert_eq!(flatten(vec![unpack(folder.path(), &escaping, false).await.unwrap()]).len(), 1);
        assert_eq!(
            [folder.path().into(), folder.path().join("cache")].map(|path| path.read_dir().unwrap().count()),
            [1, 1]
        );
        for (name, size, why) in
            [("other", 5 << 30, "4 GiB"), ("kubelet.exe", 2 << 30, "1 GiB"), ("kubelet.exe", 9999, "cut short")]
        {
            let refusal = unpack(folder.path(), &archive(&[(name, size, b"")]), false).await.unwrap_err();
            assert!(refusal.to_string().contains(why), "{refusal}");
        }
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(vec![], Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// Empty files, and no end mark.
    fn bare(name: &str, count: usize) -> Vec<u8> {
        let mut builder = tar::Builder::new(vec![]);
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        builder.append_data(&mut header, name, io::empty()).unwrap();
        builder.get_ref().repeat(count)
    }

    #[tokio::test]
    async fn names_and_entries_are_taken_up_to_their_limits_and_no_further() {
        let folder = tempfile::tempdir().unwrap();
        let unpack = async |bytes: Vec<u8>| unpack(folder.path(), &bytes, true).await.map_err(|why| why.to_string());
        assert!(unpack(gzip(&bare(&"a".repeat(60 << 10), 3))).await.is_ok());
        assert!(unpack(archive(&[("other", 1 << 20, &[0; 1 << 20]), ("next", 0, b"")])).await.is_ok());
        assert!(unpack(gzip(&bare(&"a".repeat(64 << 10), 1))).await.unwrap_err().contains("64 KiB"));
        assert_eq!(unpack(gzip(&bare("payload/.wh.a", 256))).await.unwrap().len(), 256);
        assert!(unpack(gzip(&bare("payload/.wh.a", 257))).await.unwrap_err().contains("256 programs"));
        assert!(unpack(gzip(&bare("a", 1000)).repeat(201)).await.unwrap_err().contains("200000 entries"));
    }

    #[test]
    fn a_damaged_archive_gives_an_error_or_files_that_are_in_the_cache() {
        let (folder, inner) = (tempfile::tempdir().unwrap(), archive(&[("kubelet.exe", 3, b"abc")]));
        let whole =
            archive(&[("payload/crictl.exe", 1, b"a"), ("payload/kubelet.exe.tar.gz", inner.len() as u64, &inner)]);
        let (runtime, mut plain) = (tokio::runtime::Runtime::new().unwrap(), vec![]);
        MultiGzDecoder::new(&whole[..]).read_to_end(&mut plain).unwrap();
        use winpool_samples::{any, check, damage};
        check(250, (damage(), any::<bool>()), |(damage, is_compressed)| {
            let bytes = if is_compressed { damage.apply(&whole) } else { gzip(&damage.apply(&plain)) };
            let found = flatten(runtime.block_on(unpack(folder.path(), &bytes, true)).into_iter().collect());
            assert!(
                found
                    .iter()
                    .all(|(name, sha256)| is_known_file(name) && folder.path().join("cache").join(sha256).exists())
            );
        });
    }

    #[tokio::test]
    async fn a_later_layer_replaces_and_hides_what_an_earlier_one_has() {
        let (folder, inner) = (tempfile::tempdir().unwrap(), archive(&[("kubelet.exe", 3, b"abc")]));
        let mut layers = vec![];
        for entries in [
            &[
                ("payload/a/kubelet.exe", 1, &b"a"[..]),
                ("payload/crictl.exe", 0, b""),
                ("payload/cni/host-local.exe", 0, b""),
            ][..],
            &[("./payload/a/kubelet.exe.tar.gz", inner.len() as u64, &inner), ("usr/kube-proxy.exe", 0, b"")],
            &[("payload/.wh.crictl.exe", 0, b""), ("payload/cni/.wh..wh..opq", 0, b"")],
        ] {
            layers.push(unpack(folder.path(), &archive(entries), true).await.unwrap());
        }
        let sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(flatten(layers), [("kubelet.exe".into(), sha256_of_abc.into())].into());
    }
}
