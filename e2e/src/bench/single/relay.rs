//! A TCP relay that delays what it passes on. It holds any amount, so it limits no throughput.

use anyhow::Result;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

const ROUND_TRIP: Duration = Duration::from_millis(40);
const READ_BYTES: usize = 256 << 10;

pub struct Relay {
    pub address: SocketAddr,
    _accepting: AbortOnDropHandle<Result<()>>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((server.ip(), 0)).await?;
        let address = listener.local_addr()?;
        Ok(Self { address, _accepting: AbortOnDropHandle::new(tokio::spawn(accept(listener, server))) })
    }
}

async fn accept(listener: TcpListener, server: SocketAddr) -> Result<()> {
    loop {
        let near = listener.accept().await?.0;
        // A new vSwitch takes the server away for a while.
        let Ok(far) = TcpStream::connect(server).await else { continue };
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
        tokio::spawn(pass_on(from_near, to_far));
        tokio::spawn(pass_on(from_far, to_near));
    }
}

async fn pass_on(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
    let (sender, mut under_way) = unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            // Sending fails only once the other end has closed, and then the bytes are not needed.
            let _ = sender.send((Instant::now() + ROUND_TRIP / 2, buffer[..length].to_vec()));
        }
    });
    while let Some((due, bytes)) = under_way.recv().await {
        sleep_until(due).await;
        to.write_all(&bytes).await?;
    }
    Ok(())
}
