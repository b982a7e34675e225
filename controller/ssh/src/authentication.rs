//! Logging in with a key or a password, and what each refusal means.

use crate::failure::{SEE_LOG, lost};
use crate::handshake::{Ending, Pinning};
use crate::{Credential, LoginFailure, Target, UserKey};
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, ssh_encoding};
use russh::{MethodKind, MethodSet};
use winpool_model::Reason;

/// PAM asks for the password, and then sends a round or two without a question.
const MAX_CHALLENGES: usize = 4;

enum Refusal {
    /// Also what a user gets who may not log in at all, since sshd does not tell the two apart.
    Credential,
    /// The server does not take this kind of credential first, but offers these.
    Method(MethodSet),
    /// The credential was right, and the server wants one of these as well.
    SecondStep(MethodSet),
    /// The connection ended, and its `Handle` knows why.
    Closed,
    /// The same, once the password had been sent.
    ClosedAfterPassword,
}

impl From<russh::Error> for Refusal {
    fn from(_: russh::Error) -> Self {
        Self::Closed
    }
}

pub(crate) async fn log_in(handle: &mut Handle<Pinning>, target: &Target) -> Result<(), LoginFailure> {
    let outcome = match &target.credential {
        Credential::Key(key) => with_key(handle, &target.user, key).await,
        Credential::Password(password) => with_password(handle, &target.user, password.expose()).await,
    };
    Err(match outcome {
        Ok(()) => return Ok(()),
        Err(Refusal::Credential) => credential_refused(target),
        Err(Refusal::Method(offered)) => method_refused(target, &offered),
        Err(Refusal::SecondStep(wanted)) => second_step(target, &wanted),
        Err(Refusal::Closed) => closed(target, handle.await.err()),
        Err(Refusal::ClosedAfterPassword) => {
            LoginFailure { is_password_in_doubt: true, ..closed(target, handle.await.err()) }
        }
    })
}

fn classify(result: AuthResult, tried: MethodKind) -> Result<(), Refusal> {
    match result {
        AuthResult::Success => Ok(()),
        AuthResult::Failure { remaining_methods, partial_success: true } => Err(Refusal::SecondStep(remaining_methods)),
        // russh reports the end of the connection as a failure that leaves no method.
        AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => Err(Refusal::Closed),
        AuthResult::Failure { remaining_methods, .. } if remaining_methods.contains(&tried) => Err(Refusal::Credential),
        AuthResult::Failure { remaining_methods, .. } => Err(Refusal::Method(remaining_methods)),
    }
}

async fn with_key(handle: &mut Handle<Pinning>, user: &str, key: &UserKey) -> Result<(), Refusal> {
    let best = if key.0.algorithm().is_rsa() { handle.best_supported_rsa_hash().await?.flatten() } else { None };
    let with_hash = |hash| PrivateKeyWithHashAlg::new(key.0.clone(), hash);
    match classify(handle.authenticate_publickey(user, with_hash(best)).await?, MethodKind::PublicKey) {
        // An old sshd announces every hash that it knows, whichever its configuration accepts.
        Err(Refusal::Credential) if best == Some(HashAlg::Sha512) => classify(
            handle.authenticate_publickey(user, with_hash(Some(HashAlg::Sha256))).await?,
            MethodKind::PublicKey,
        ),
        outcome => outcome,
    }
}

/// Sends the password once at most, and only to a server that asks for one.
async fn with_password(handle: &mut Handle<Pinning>, user: &str, password: &str) -> Result<(), Refusal> {
    let outcome = match classify(handle.authenticate_none(user).await?, MethodKind::None) {
        Err(Refusal::Method(offered)) if offered.contains(&MethodKind::Password) => {
            let answer = handle.authenticate_password(user, password).await;
            answer.map_err(Refusal::from).and_then(|answer| classify(answer, MethodKind::Password))
        }
        Err(Refusal::Method(offered)) if offered.contains(&MethodKind::KeyboardInteractive) => {
            at_prompt(handle, user, password, offered).await
        }
        outcome => return outcome,
    };
    outcome.map_err(|refusal| if matches!(refusal, Refusal::Closed) { Refusal::ClosedAfterPassword } else { refusal })
}

/// Gives the password in answer to the first question, if that is a single one with a hidden answer.
async fn at_prompt(
    handle: &mut Handle<Pinning>,
    user: &str,
    password: &str,
    offered: MethodSet,
) -> Result<(), Refusal> {
    let mut challenge = handle.authenticate_keyboard_interactive_start(user, None).await?;
    let mut is_sent = false;
    for _ in 0..MAX_CHALLENGES {
        let answers = match challenge {
            Challenge::Success => return Ok(()),
            Challenge::Failure { remaining_methods, partial_success: true } => {
                return Err(Refusal::SecondStep(remaining_methods));
            }
            Challenge::Failure { .. } if is_sent => return Err(Refusal::Credential),
            // Windows' sshd offers the method by default, and has no question to ask.
            Challenge::Failure { .. } => break,
            Challenge::InfoRequest { prompts, .. } => match &prompts[..] {
                [] => vec![],
                [prompt] if !prompt.echo && !is_sent => vec![password.into()],
                _ => return Err(Refusal::SecondStep([MethodKind::KeyboardInteractive][..].into())),
            },
        };
        is_sent |= !answers.is_empty();
        challenge = handle.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Err(if is_sent { Refusal::Credential } else { Refusal::Method(offered) })
}

fn names(methods: &MethodSet) -> String {
    let names: Vec<String> = methods.iter().map(String::from).collect();
    if names.is_empty() { "no method that winpool knows".into() } else { names.join(" or ") }
}

fn credential_refused(target: &Target) -> LoginFailure {
    let (what, remedy) = match &target.credential {
        Credential::Key(key) => (
            "key",
            format!(
                "Put its public half in C:\\ProgramData\\ssh\\administrators_authorized_keys, saved as UTF-8, with access \
                 for SYSTEM and Administrators only. If it is there, check in sshd_config that PubkeyAcceptedAlgorithms \
                 (PubkeyAcceptedKeyTypes before 8.5) has {}, and",
                key.signature_names()
            ),
        ),
        Credential::Password(_) => ("password", "Correct it, and check that the account is not locked, and".into()),
    };
    let why = Reason::AuthenticationFailed.message(format!(
        "{} refused the {what} for {}. {remedy} that AllowUsers, AllowGroups, DenyUsers and DenyGroups admit the user. \
         {SEE_LOG}",
        target.address, target.user
    ));
    LoginFailure { why, is_credential_refused: true, is_password_in_doubt: false }
}

fn method_refused(target: &Target, offered: &MethodSet) -> LoginFailure {
    let (what, keyword, other) = match target.credential {
        Credential::Key(_) => ("key", "PubkeyAuthentication", "password"),
        Credential::Password(_) => ("password", "PasswordAuthentication", "key"),
    };
    Reason::AuthenticationFailed
        .message(format!(
            "{} takes no {what} for {}, and offers {}. In sshd_config, set {keyword} yes, and check that \
             AuthenticationMethods allows a {what} alone. Or use a {other}, if that is allowed.",
            target.address,
            target.user,
            names(offered)
        ))
        .into()
}

fn second_step(target: &Target, wanted: &MethodSet) -> LoginFailure {
    Reason::AuthenticationFailed
        .message(format!(
            "{} wants a second step for {}: {}. winpool logs in with one key or one password, so allow that with \
             AuthenticationMethods in a Match User block of sshd_config.",
            target.address,
            target.user,
            names(wanted)
        ))
        .into()
}

fn closed(target: &Target, ending: Option<Ending>) -> LoginFailure {
    match ending {
        Some(Ending::Disconnected(reason)) if reason.starts_with("Too many authentication failures") => {
            let mut refused = credential_refused(target);
            refused.why.message += " It hung up at once, since MaxAuthTries allows no more tries.";
            refused
        }
        Some(Ending::Disconnected(reason)) => {
            target.no_connection(format!("sshd ended the login, saying \"{reason}\""), SEE_LOG).into()
        }
        Some(Ending::Failed(russh::Error::NoAuthMethod)) => method_refused(target, &MethodSet::empty()),
        Some(Ending::Failed(russh::Error::SshEncoding(ssh_encoding::Error::CharacterEncoding))) => {
            let remedy = "Save the file that Banner names in sshd_config as UTF-8.";
            target.no_connection("sshd's banner is not UTF-8 text", remedy).into()
        }
        Some(Ending::Failed(russh::Error::IO(_) | russh::Error::Disconnect)) => {
            let remedy = format!("Unless the host is restarting, check that {} may log on. {SEE_LOG}", target.user);
            target.no_connection("sshd hung up during the login", remedy).into()
        }
        Some(Ending::Failed(error)) => lost(&error).caused_by(error).into(),
        Some(Ending::OtherHostKey(_)) | None => lost("the host hung up").into(),
    }
}
