//! Reaching a host and logging in to it, directly or through a jump host.

use crate::algorithms::KeyForm;
use crate::handshake::{self, Pinning, shake_hands};
use crate::{HostKey, LoginFailure, Target, authentication, dial};
use russh::ChannelOpenFailure::{AdministrativelyProhibited, ConnectFailed};
use russh::client::{self, Handle};
use std::net::IpAddr;
use std::time::Duration;
use tokio::time::timeout;
use winpool_model::{Reason, StatusMessage};

const LOGIN_LIMIT: Duration = Duration::from_secs(20);

/// An authenticated connection.
pub struct SshConnection {
    pub host_key: HostKey,
    pub(crate) handle: Handle<Pinning>,
}

impl SshConnection {
    pub async fn open(target: &Target, jump: Option<&Self>) -> Result<Self, StatusMessage> {
        Self::attempt(target, jump).await.map_err(|failure| failure.why)
    }

    /// Like `open`, for a caller that must know whether the credential was refused.
    pub async fn attempt(target: &Target, jump: Option<&Self>) -> Result<Self, LoginFailure> {
        let silent = |_| target.unreachable(format!("no answer in {} seconds", LOGIN_LIMIT.as_secs()));
        timeout(LOGIN_LIMIT, Self::log_in(target, jump)).await.map_err(silent)?
    }

    async fn log_in(target: &Target, jump: Option<&Self>) -> Result<Self, LoginFailure> {
        let mut connected = Self::connect(target, jump, KeyForm::Plain).await?;
        // russh offers certificates ahead of all plain keys, and so ahead of a pinned one. They come last instead.
        if connected.as_ref().is_err_and(handshake::Failure::needs_certificate) {
            connected = Self::connect(target, jump, KeyForm::Certificate).await?;
        }
        let (mut handle, host_key) = connected.map_err(|failure| failure.message(target))?;
        authentication::log_in(&mut handle, target).await?;
        Ok(Self { host_key, handle })
    }

    /// The outer error is for a server that was not reached.
    async fn connect(
        target: &Target,
        jump: Option<&Self>,
        form: KeyForm,
    ) -> Result<Result<(Handle<Pinning>, HostKey), handshake::Failure>, StatusMessage> {
        Ok(match jump {
            Some(jump) => shake_hands(jump.forward(target).await?, &target.host_keys, form).await,
            None => shake_hands(dial::dial(target).await?, &target.host_keys, form).await,
        })
    }

    /// Only to an address, since where a name leads on the far side cannot be checked.
    async fn forward(&self, target: &Target) -> Result<russh::ChannelStream<client::Msg>, StatusMessage> {
        let address: IpAddr = target.address.parse().map_err(|error| target.unreachable(&error).caused_by(error))?;
        dial::permitted(vec![(address, target.port).into()])?;
        match self.handle.channel_open_direct_tcpip(&target.address, target.port.into(), "127.0.0.1", 0).await {
            Ok(channel) => Ok(channel.into_stream()),
            Err(russh::Error::ChannelOpenFailure(AdministrativelyProhibited)) => Err(Reason::JumpHostFailed.message(
                "The jump host may not forward TCP there. Check its AllowTcpForwarding, DisableForwarding and PermitOpen, \
                 and the key's options in its authorized_keys.",
            )),
            Err(russh::Error::ChannelOpenFailure(ConnectFailed)) => Err(target.no_connection(
                "the jump host could not connect",
                "Check that the host is on, that sshd runs, and that the jump host has a route to it.",
            )),
            Err(error) => Err(target.unreachable(format!("the jump host says: {error}")).caused_by(error)),
        }
    }
}
