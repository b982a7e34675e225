//! A light host's SSH server.

use super::{Host, script, sftp};
use anyhow::{Context, Result, ensure};
use russh::keys::PrivateKey;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey, run_stream};
use russh::{Channel, ChannelId};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::net::TcpListener;

pub async fn serve(host: Arc<Host>, listener: TcpListener, key: PrivateKey) -> Result<()> {
    let config = Arc::new(Config { keys: vec![key], ..Default::default() });
    loop {
        let (stream, _) = listener.accept().await.map_err(Into::into).inspect_err(|error| host.log_error(error))?;
        let (config, connection) = (config.clone(), Connection { host: host.clone(), unused: HashMap::new() });
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            run_stream(config, stream, connection).await?.await
        });
    }
}

struct Connection {
    host: Arc<Host>,
    unused: HashMap<ChannelId, Channel<Msg>>,
}

impl Connection {
    fn take(&mut self, id: ChannelId, session: &mut Session) -> Result<Channel<Msg>> {
        session.channel_success(id)?;
        self.unused.remove(&id).context("the channel is in use")
    }
}

impl Handler for Connection {
    type Error = anyhow::Error;

    async fn auth_publickey(&mut self, user: &str, shown: VerifiedPublicKey<'_>) -> Result<Auth> {
        let is_known = user == "Administrator" && shown.public_key.key_data() == self.host.shared.authorized.key_data();
        Ok(if is_known { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<()> {
        self.unused.insert(channel.id(), channel);
        reply.accept().await;
        Ok(())
    }

    async fn subsystem_request(&mut self, id: ChannelId, name: &str, session: &mut Session) -> Result<()> {
        ensure!(name == "sftp", "no subsystem {name}");
        russh_sftp::server::run(self.take(id, session)?.into_stream(), sftp::Server::new(self.host.clone())).await;
        Ok(())
    }

    async fn exec_request(&mut self, id: ChannelId, command: &[u8], session: &mut Session) -> Result<()> {
        let (channel, host, command) = (self.take(id, session)?, self.host.clone(), String::from_utf8(command.into())?);
        tokio::spawn(async move {
            channel.data_bytes(script::run(&host, &command).await).await?;
            channel.exit_status(0).await?;
            channel.eof().await?;
            channel.close().await
        });
        Ok(())
    }
}
