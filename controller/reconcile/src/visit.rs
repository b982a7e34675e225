//! One call to one host: log in, upload, run, and read the reply.

use crate::context::Context;
use crate::error::request_failed;
use crate::places::Place;
use crate::ssh_keys;
use futures::future::{OptionFuture, try_join_all};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use std::collections::HashMap;
use std::io::Cursor;
use std::path::PathBuf;
use std::time::Duration;
use winpool_api::{WindowsCluster, keys};
use winpool_model::facts::{Jump, Login, Verb};
use winpool_model::{Reason, StatusMessage};
use winpool_ssh::{HostKey, Session, SshConnection, Target};
use winpool_windows::call::{Call, Reply};

const SCRIPT_LIMIT: Duration = Duration::from_secs(180);
/// Staging copies and hashes a whole release, under an antivirus.
const STAGE_LIMIT: Duration = Duration::from_secs(1200);
const MAX_LEFT_FOLDERS: usize = 8;

/// A call, and the programs to send ahead of it, by checksum.
pub struct Errand {
    pub call: Call,
    pub programs: HashMap<String, PathBuf>,
    /// Given up once all is uploaded.
    pub places: Vec<Place>,
}

impl From<Call> for Errand {
    fn from(call: Call) -> Self {
        Self { call, programs: HashMap::new(), places: vec![] }
    }
}

pub struct Outcome {
    pub reply: Reply,
    /// Set if the host let the controller in.
    pub host_key: Option<HostKey>,
}

pub struct Connection {
    pub host_key: HostKey,
    pub session: Session,
    /// The session lasts only while this is kept.
    _jump: Option<SshConnection>,
}

pub async fn connect(context: &Context, namespace: &str, login: &Login) -> Result<Connection, StatusMessage> {
    let jump =
        OptionFuture::from(login.jump.as_deref().map(|jump| pass(context, namespace, jump))).await.transpose()?;
    let connection = context.passwords.open(&target(context, namespace, login).await?, jump.as_ref()).await?;
    Ok(Connection { host_key: connection.host_key.clone(), session: Session::start(connection).await?, _jump: jump })
}

pub async fn visit(context: &Context, namespace: &str, login: &Login, mut errand: Errand) -> Outcome {
    let outcome = match connect(context, namespace, login).await {
        Ok(mut connection) => {
            let reply = deliver_tidily(context, namespace, login, &mut connection, &mut errand).await;
            connection.session.close().await;
            Outcome { reply: reply.unwrap_or_else(Reply::from), host_key: Some(connection.host_key) }
        }
        Err(refused) => Outcome { reply: refused.into(), host_key: None },
    };
    let failure = outcome.reply.error.as_ref().filter(|_| outcome.reply.report.is_none());
    context.metrics.ssh_call(failure.map(|note| note.reason));
    let (verb, error) = (errand.call.verb, outcome.reply.error.as_ref().map(|error| &error.message));
    tracing::debug!(address = login.address, ?verb, error, "called a host");
    outcome
}

/// A call that breaks off leaves its folder, with a token or part of a release. Only the host's owner may remove every
/// such folder, since another's call may be under way.
async fn deliver_tidily(
    context: &Context,
    namespace: &str,
    login: &Login,
    connection: &mut Connection,
    errand: &mut Errand,
) -> Result<Reply, StatusMessage> {
    let (host, session) = ((login.address.clone(), login.port), &connection.session);
    let mut left = context.left_folders.lock().remove(&host).unwrap_or_default();
    if matches!(errand.call.verb, Verb::Stage | Verb::SyncConfig | Verb::Commit | Verb::Remove) {
        session.remove_folders(Call::is_folder).await;
    } else if !left.is_empty() {
        session.remove_folders(|name| left.iter().any(|folder| folder == name)).await;
    }
    let nonce = fastrand::u64(..);
    let delivering = async {
        upload(context, &connection.session, errand, nonce).await?;
        // A connection keeps the megabytes that an upload needed, and this one would last while the host stages.
        if !errand.programs.is_empty() {
            let spent = std::mem::replace(connection, Box::pin(connect(context, namespace, login)).await?);
            spent.session.close().await;
        }
        run_script(&connection.session, errand, nonce).await
    };
    let (delivered, session) = (delivering.await, &connection.session);
    let reply = match delivered {
        Err(failure) if failure.reason == Reason::HostCommandFailed => Err(session.explain(failure).await),
        reply => reply,
    };
    if !reply.as_ref().is_ok_and(|reply| reply.report.is_some()) {
        session.remove_folders(|name| name == Call::folder(nonce)).await;
    }
    if reply.as_ref().is_err_and(|failure| failure.reason == Reason::HostUnreachable) {
        left.insert(0, Call::folder(nonce));
        left.truncate(MAX_LEFT_FOLDERS);
        context.left_folders.lock().insert(host, left);
    }
    reply
}

/// Logs in to a jump host, and pins its key before anything passes through it.
async fn pass(context: &Context, namespace: &str, jump: &Jump) -> Result<SshConnection, StatusMessage> {
    let failed = |note: StatusMessage| Reason::JumpHostFailed.message(format!("The jump host: {note}"));
    let target = target(context, namespace, &jump.login).await.map_err(failed)?;
    let connection = SshConnection::attempt(&target, None).await.map_err(|failure| {
        if !failure.is_credential_refused {
            return failed(failure.note);
        }
        Reason::JumpHostFailed.message(format!(
            "The jump host refused the key in the Secret {}. Add its public half to {}'s authorized_keys, and check that \
             AllowUsers, AllowGroups, DenyUsers, DenyGroups and PubkeyAcceptedAlgorithms admit it.",
            jump.login.secret, jump.login.user
        ))
    })?;
    if jump.login.host_key.is_none() {
        let pin = Patch::Merge(json!({"metadata": {"annotations": {keys::HOST_KEY: connection.host_key.to_string()}}}));
        let api = context.api::<WindowsCluster>(namespace);
        api.patch(&jump.cluster, &PatchParams::default(), &pin).await.map_err(|error| request_failed(&error))?;
    }
    Ok(connection)
}

async fn target(context: &Context, namespace: &str, login: &Login) -> Result<Target, StatusMessage> {
    Ok(Target {
        address: login.address.clone(),
        port: login.port,
        user: login.user.clone(),
        credential: ssh_keys::credential(context, namespace, &login.secret).await?,
        host_keys: login.host_key.as_deref().map(HostKey::parse_all).transpose()?.unwrap_or_default(),
    })
}

async fn upload(context: &Context, session: &Session, errand: &Errand, nonce: u64) -> Result<(), StatusMessage> {
    let folder = Call::folder(nonce);
    session.create_folder(&folder).await?;
    for (sha256, path) in &errand.programs {
        let file = tokio::fs::File::open(path).await;
        let file = file.map_err(|error| {
            Reason::DownloadFailed.message(format!("The cache lost a file, and will fetch it again: {error}"))
        })?;
        context.metrics.release_bytes_sent.inc_by(session.upload(&format!("{folder}/{sha256}"), file).await?);
    }
    let files = errand.call.files().into_iter().map(|(name, text)| (format!("{folder}/{name}"), text));
    try_join_all(files.map(|(path, text)| async move { session.upload(&path, Cursor::new(text)).await })).await?;
    Ok(())
}

async fn run_script(session: &Session, errand: &mut Errand, nonce: u64) -> Result<Reply, StatusMessage> {
    errand.places.clear();
    errand.call.state = None;
    let limit = if errand.call.verb == Verb::Stage { STAGE_LIMIT } else { SCRIPT_LIMIT };
    let output = session.run(&errand.call.command(nonce), limit).await?;
    let mut reply = Reply::parse(&output.stdout, &output.stderr);
    reply
        .report
        .iter_mut()
        .for_each(|report| report.skew_seconds = report.epoch.saturating_sub(Timestamp::now().as_second()));
    Ok(reply)
}
