//! The transport to real hosts: log in, upload, run the script, and read its reply.

use crate::passwords::Passwords;
use crate::transport::{CallResult, HostRequest, Transport};
use async_trait::async_trait;
use futures::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::Cursor;
use std::time::{Duration, Instant};
use winpool_model::facts::Verb;
use winpool_model::{Reason, StatusMessage};
use winpool_runtime::Random;
use winpool_ssh::{Route, Session, SshConnection, Target};
use winpool_windows::call::{Call, Reply};
use winpool_windows::logs::{self, Log, Scope};

const SCRIPT_LIMIT: Duration = Duration::from_secs(180);
/// Staging copies and hashes a whole release, under an antivirus.
const STAGE_LIMIT: Duration = Duration::from_secs(1200);
const LOGS_LIMIT: Duration = Duration::from_secs(300);
const MAX_LEFT_FOLDERS: usize = 8;
/// From this age on the host script removes such a folder by itself. A deleted VM never answers again.
const LEFT_FOLDER_MEMORY: Duration = Duration::from_secs(24 * 3600);

pub struct SshTransport {
    passwords: Passwords,
    /// By address and port.
    left_folders: Mutex<HashMap<(String, u16), LeftFolders>>,
    random: Random,
    on_program_sent: Box<dyn Fn(u64) + Send + Sync>,
}

/// The folders of calls that were cut off, for the next call to remove.
struct LeftFolders {
    names: Vec<String>,
    at: Instant,
}

struct Connection {
    host_key: String,
    session: Session,
    /// The session lasts only while this is kept.
    _jump_host: Option<SshConnection>,
}

#[async_trait]
impl Transport for SshTransport {
    async fn execute(&self, route: &Route, mut request: HostRequest) -> CallResult {
        let mut connection = match self.connect(route).await {
            Ok(connection) => connection,
            Err(refused) => return refused.into(),
        };
        let reply = self.deliver_and_tidy(route, &mut connection, &mut request).await;
        connection.session.close().await;
        CallResult { reply: reply.unwrap_or_else(Reply::from), host_key: Some(connection.host_key) }
    }

    async fn jump_host_key(&self, jump_host: &Target) -> Result<String, StatusMessage> {
        Ok(open_jump_host(jump_host).await?.host_key.to_string())
    }
}

impl SshTransport {
    /// `on_program_sent` is given the size of each program that has been uploaded.
    pub fn new(on_program_sent: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self {
            passwords: Passwords::default(),
            left_folders: Mutex::default(),
            random: Random::default(),
            on_program_sent: Box::new(on_program_sent),
        }
    }

    /// Reads a host's logs with a script of their own, which changes nothing.
    pub async fn logs(&self, route: &Route, scope: Scope) -> Result<Vec<Log>, StatusMessage> {
        let connection = self.connect(route).await?;
        let (session, folder) = (&connection.session, logs::folder(self.random.u64()));
        let reading = async {
            session.create_folder(&folder).await?;
            session.upload(&logs::script_path(&folder), logs::SCRIPT.as_bytes()).await?;
            let output = session.run_reading(&logs::command(&folder, scope), LOGS_LIMIT, logs::MAX_REPLY_BYTES).await?;
            logs::parse(&output.stdout, &output.stderr)
        };
        let read = reading.await;
        session.remove_folders(|name| name == folder).await;
        connection.session.close().await;
        read
    }

    async fn connect(&self, route: &Route) -> Result<Connection, StatusMessage> {
        let jump_host = match &route.jump_host {
            Some(target) => Some(open_jump_host(target).await?),
            None => None,
        };
        let opened = self.passwords.open(&route.target, jump_host.as_ref()).await?;
        let host_key = opened.host_key.to_string();
        Ok(Connection { host_key, session: Session::start(opened).await?, _jump_host: jump_host })
    }

    /// A call that breaks off leaves its folder, with a token or part of a release. Only the host's owner may remove every
    /// such folder, since another's call may be under way.
    async fn deliver_and_tidy(
        &self,
        route: &Route,
        connection: &mut Connection,
        request: &mut HostRequest,
    ) -> Result<Reply, StatusMessage> {
        let host = (route.target.address.clone(), route.target.port);
        let mut left = self.left_folders.lock().remove(&host).map(|left| left.names).unwrap_or_default();
        if matches!(request.call.verb, Verb::Stage | Verb::SyncConfig | Verb::Commit | Verb::Remove) {
            connection.session.remove_folders(Call::is_folder).await;
        } else if !left.is_empty() {
            connection.session.remove_folders(|name| left.iter().any(|folder| folder == name)).await;
        }
        let nonce = self.random.u64();
        let reply = match self.deliver(route, connection, request, nonce).await {
            Err(failure) if failure.reason == Reason::HostCommandFailed => {
                Err(connection.session.explain(failure).await)
            }
            reply => reply,
        };
        if !reply.as_ref().is_ok_and(|reply| reply.report.is_some()) {
            connection.session.remove_folders(|name| name == Call::folder(nonce)).await;
        }
        if reply.as_ref().is_err_and(|failure| failure.reason == Reason::HostUnreachable) {
            left.insert(0, Call::folder(nonce));
            left.truncate(MAX_LEFT_FOLDERS);
            let mut left_folders = self.left_folders.lock();
            left_folders.retain(|_, left| left.at.elapsed() < LEFT_FOLDER_MEMORY);
            left_folders.insert(host, LeftFolders { names: left, at: Instant::now() });
        }
        reply
    }

    async fn deliver(
        &self,
        route: &Route,
        connection: &mut Connection,
        request: &mut HostRequest,
        nonce: u64,
    ) -> Result<Reply, StatusMessage> {
        self.upload(&connection.session, request, nonce).await?;
        // A connection keeps the megabytes that an upload needed, and this one would last while the host stages.
        if !request.programs.is_empty() {
            let used = std::mem::replace(connection, Box::pin(self.connect(route)).await?);
            used.session.close().await;
        }
        request.permits.clear();
        request.call.state = None;
        let limit = if request.call.verb == Verb::Stage { STAGE_LIMIT } else { SCRIPT_LIMIT };
        let output = connection.session.run(&request.call.command(nonce), limit).await?;
        let mut reply = Reply::parse(&output.stdout, &output.stderr);
        if let Some(report) = &mut reply.report {
            report.skew_seconds = report.epoch.saturating_sub(Timestamp::now().as_second());
        }
        Ok(reply)
    }

    async fn upload(&self, session: &Session, request: &HostRequest, nonce: u64) -> Result<(), StatusMessage> {
        let folder = Call::folder(nonce);
        session.create_folder(&folder).await?;
        for (sha256, path) in &request.programs {
            let file = tokio::fs::File::open(path).await.map_err(|error| {
                Reason::DownloadFailed
                    .message(format!("The cache lost a file, and will fetch it again: {error}"))
                    .caused_by(error)
            })?;
            (self.on_program_sent)(session.upload(&format!("{folder}/{sha256}"), file).await?);
        }
        let files = request.call.files().into_iter().map(|(name, text)| (format!("{folder}/{name}"), text));
        try_join_all(files.map(|(path, text)| async move { session.upload(&path, Cursor::new(text)).await })).await?;
        Ok(())
    }
}

async fn open_jump_host(target: &Target) -> Result<SshConnection, StatusMessage> {
    SshConnection::attempt(target, None).await.map_err(|failure| {
        if !failure.is_credential_refused {
            return Reason::JumpHostFailed.message(format!("The jump host: {}", failure.why));
        }
        Reason::JumpHostFailed.message(format!(
            "The jump host refused the key in its credentialsSecret. Add its public half to {}'s authorized_keys, and check \
             that AllowUsers, AllowGroups, DenyUsers, DenyGroups and PubkeyAcceptedAlgorithms admit it.",
            target.user
        ))
    })
}
