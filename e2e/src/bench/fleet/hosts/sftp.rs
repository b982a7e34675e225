//! A light host's SFTP server, over a home folder in memory. Like Windows' old one, it announces no limits and has one.

use super::Host;
use crate::host::shell::old_sftp::MAX_WRITE_BYTES;
use russh_sftp::protocol::{File, FileAttributes, Handle, Name, OpenFlags, Status, StatusCode};
use std::collections::HashMap;
use std::sync::Arc;

pub type Folder = HashMap<String, Vec<u8>>;
pub type Home = HashMap<String, Folder>;

type Answer<T> = Result<T, StatusCode>;

/// The server uses a file's path as its handle.
pub struct Server {
    host: Arc<Host>,
    unlisted: Vec<String>,
}

impl Server {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, unlisted: vec![] }
    }

    /// Gives `work` the folder of `path`, and the name of the file in it.
    fn in_folder<T>(&self, path: &str, work: impl FnOnce(&mut Folder, &str) -> Option<T>) -> Answer<T> {
        let found = path.split_once('/').and_then(|(folder, name)| work(self.host.home.lock().get_mut(folder)?, name));
        found.ok_or(StatusCode::NoSuchFile)
    }
}

fn done(id: u32) -> Status {
    Status { id, status_code: StatusCode::Ok, error_message: String::new(), language_tag: "en".into() }
}

impl russh_sftp::server::Handler for Server {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::OpUnsupported
    }

    async fn mkdir(&mut self, id: u32, path: String, _: FileAttributes) -> Answer<Status> {
        self.host.home.lock().entry(path).or_default();
        Ok(done(id))
    }

    async fn rmdir(&mut self, id: u32, path: String) -> Answer<Status> {
        self.host.home.lock().remove(&path).map(|_| done(id)).ok_or(StatusCode::NoSuchFile)
    }

    async fn opendir(&mut self, id: u32, path: String) -> Answer<Handle> {
        let home = self.host.home.lock();
        self.unlisted = match path.as_str() {
            "." => home.keys().cloned().collect(),
            folder => home.get(folder).ok_or(StatusCode::NoSuchFile)?.keys().cloned().collect(),
        };
        Ok(Handle { id, handle: path })
    }

    async fn readdir(&mut self, id: u32, _: String) -> Answer<Name> {
        let files: Vec<_> = self.unlisted.drain(..).map(File::dummy).collect();
        if files.is_empty() { Err(StatusCode::Eof) } else { Ok(Name { id, files }) }
    }

    async fn open(&mut self, id: u32, path: String, _: OpenFlags, _: FileAttributes) -> Answer<Handle> {
        self.in_folder(&path, |folder, name| Some(folder.insert(name.into(), vec![])))?;
        Ok(Handle { id, handle: path })
    }

    async fn write(&mut self, id: u32, path: String, offset: u64, data: Vec<u8>) -> Answer<Status> {
        if data.len() > MAX_WRITE_BYTES {
            return Err(StatusCode::Failure);
        }
        self.in_folder(&path, |folder, name| {
            let file = folder.get_mut(name).filter(|file| file.len() as u64 == offset)?;
            file.extend_from_slice(&data);
            Some(done(id))
        })
    }

    async fn remove(&mut self, id: u32, path: String) -> Answer<Status> {
        self.in_folder(&path, |folder, name| folder.remove(name).map(|_| done(id)))
    }

    async fn close(&mut self, id: u32, _: String) -> Answer<Status> {
        Ok(done(id))
    }
}
