//! What the tests' sshd cannot be made to do: speak another protocol, ask questions as PAM does, or refuse a command.

use crate::server::{PASSWORD, assert_refused, call, target};
use russh::keys::PrivateKey;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Response, Session, run_stream};
use russh::{Channel, ChannelId, MethodKind};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use winpool_model::Reason::{AuthenticationFailed, HostCommandFailed, HostUnreachable};
use winpool_ssh::{Credential, SshConnection, Target, UserKey};

async fn serve_once<F: Future + Send>(password: &str, serve: impl FnOnce(TcpStream) -> F + Send + 'static) -> Target {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (stream, _) = listener.accept().await.unwrap();
        serve(stream).await;
    });
    target(address, Credential::Password(password.into()))
}

#[tokio::test]
async fn what_is_not_ssh_is_quoted() {
    for (said, hangs_up, phrase) in [
        ("", true, "closed at once"),
        (
            "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n",
            true,
            "not SSH 2, and says \"HTTP/1.1 400 Bad Request\"",
        ),
        ("220 Microsoft FTP Service\r\n", false, "says \"220 Microsoft FTP Service\""),
        ("SSH-1.5-Old\n", true, "not SSH 2"),
        ("Welcome\r\nSSH-2.0-OpenSSH_for_Windows_7.7\r\n", true, "key exchange broke off"),
    ] {
        let target = serve_once("", move |mut stream| async move {
            stream.write_all(said.as_bytes()).await?;
            if hangs_up {
                stream.shutdown().await?;
            }
            stream.read_to_end(&mut vec![]).await
        });
        assert_refused(call(&target.await).await, HostUnreachable, &[phrase]);
    }
}

/// A server that asks its questions one at a time, each of which has the answer `PASSWORD`. It starts SFTP, and no command.
struct Asking {
    questions: Vec<&'static str>,
    channels: Vec<Channel<Msg>>,
}

struct EmptySftp;

impl russh_sftp::server::Handler for EmptySftp {
    type Error = russh_sftp::protocol::StatusCode;

    fn unimplemented(&self) -> Self::Error {
        Self::Error::OpUnsupported
    }
}

impl Handler for Asking {
    type Error = russh::Error;

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _: &str,
        _: &str,
        answers: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        if answers.into_iter().flatten().any(|answer| answer != PASSWORD) {
            return Ok(Auth::reject());
        }
        if self.questions.is_empty() {
            return Ok(Auth::Accept);
        }
        let question = Some(self.questions.remove(0)).filter(|question| !question.is_empty());
        let prompts = question.map(|question| (question.into(), false)).into_iter().collect();
        Ok(Auth::Partial { name: "".into(), instructions: "".into(), prompts })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channels.push(channel);
        reply.accept().await;
        Ok(())
    }

    async fn subsystem_request(&mut self, id: ChannelId, _: &str, session: &mut Session) -> Result<(), Self::Error> {
        russh_sftp::server::run(self.channels.remove(0).into_stream(), EmptySftp).await;
        session.channel_success(id)
    }

    async fn exec_request(&mut self, id: ChannelId, _: &[u8], session: &mut Session) -> Result<(), Self::Error> {
        session.channel_failure(id)
    }
}

async fn asking(questions: &[&'static str], password: &str) -> Target {
    let config = Config {
        keys: vec![PrivateKey::from_openssh(UserKey::generate().unwrap().expose()).unwrap()],
        methods: [MethodKind::KeyboardInteractive][..].into(),
        auth_rejection_time: Duration::ZERO,
        ..Default::default()
    };
    let handler = Asking { questions: questions.into(), channels: vec![] };
    serve_once(password, |stream| async { run_stream(Arc::new(config), stream, handler).await?.await }).await
}

#[tokio::test]
async fn a_password_answers_the_first_question_of_keyboard_interactive_and_no_other() {
    assert_eq!(SshConnection::open(&asking(&["Password:", ""], PASSWORD).await, None).await.err(), None);
    let wrong = SshConnection::attempt(&asking(&["Password:"], "wrong").await, None).await.err().unwrap();
    assert!(wrong.is_credential_refused, "{wrong:?}");
    let two_steps = asking(&["Password:", "Code:"], PASSWORD).await;
    assert_refused(call(&two_steps).await, AuthenticationFailed, &["second step", "keyboard-interactive"]);

    let mut with_key = asking(&["Password:"], "").await;
    with_key.credential = Credential::Key(UserKey::parse(UserKey::generate().unwrap().expose().as_bytes()).unwrap());
    assert_refused(call(&with_key).await, AuthenticationFailed, &["takes no key", "offers keyboard-interactive"]);
}

struct HangingUp;

impl Handler for HangingUp {
    type Error = russh::Error;

    async fn auth_password(&mut self, _: &str, _: &str) -> Result<Auth, Self::Error> {
        Err(russh::Error::Disconnect)
    }
}

#[tokio::test]
async fn a_password_that_meets_a_hang_up_may_have_counted_as_a_failure() {
    let keys = vec![PrivateKey::from_openssh(UserKey::generate().unwrap().expose()).unwrap()];
    let config = Arc::new(Config { keys, auth_rejection_time: Duration::ZERO, ..Default::default() });
    let target = serve_once(PASSWORD, |stream| async { run_stream(config, stream, HangingUp).await?.await }).await;
    assert!(SshConnection::attempt(&target, None).await.err().unwrap().is_password_in_doubt);

    let closed_at_once = serve_once(PASSWORD, |stream| async { drop(stream) }).await;
    assert!(!SshConnection::attempt(&closed_at_once, None).await.err().unwrap().is_password_in_doubt);
}

#[tokio::test]
async fn a_refused_command_is_not_taken_for_one_that_printed_nothing() {
    let connection = SshConnection::open(&asking(&["Password:"], PASSWORD).await, None).await.unwrap();
    let session = winpool_ssh::Session::start(connection).await.unwrap();
    let outcome = session.run("rem", Duration::from_secs(60)).await;
    assert_refused(outcome, HostCommandFailed, &["refused to run a command", "DefaultShell"]);
}
