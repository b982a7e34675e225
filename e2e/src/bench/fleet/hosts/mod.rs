//! Light hosts, a thousand to a process. They speak the real protocols, and have no PowerShell and no disk.

mod node;
mod script;
mod sftp;
mod ssh;

pub use node::Cluster;

use crate::lab::{self, Lab};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use russh::keys::{PrivateKey, PublicKey};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::watch;
use winpool_ssh::UserKey;

pub struct Hosts {
    /// The private key that logs in to every host.
    pub user_key: String,
    shared: Arc<Shared>,
    /// The second octet of the hosts' addresses.
    network: u8,
    started: AtomicU32,
}

struct Shared {
    authorized: PublicKey,
    clusters: Vec<Cluster>,
    calls: AtomicU64,
}

pub struct Host {
    pub name: String,
    pub ssh: SocketAddr,
    number: u32,
    /// How long the host's own work on a join or an upgrade takes.
    steps: Duration,
    shared: Arc<Shared>,
    home: Mutex<sftp::Home>,
    record: watch::Sender<Option<script::Record>>,
    kubelet: Mutex<Option<node::Kubelet>>,
    was_dialled: AtomicBool,
}

fn new_key() -> Result<String> {
    Ok(UserKey::generate().context("the system gave no random bytes")?.expose().into())
}

impl Hosts {
    pub fn new(lab: &Lab, clusters: Vec<Cluster>) -> Result<Self> {
        let user_key = new_key()?;
        let authorized = PrivateKey::from_openssh(&user_key)?.public_key().clone();
        let SocketAddr::V4(own) = lab.address(lab::ETCD) else { anyhow::bail!("a lab is on IPv4") };
        let shared = Arc::new(Shared { authorized, clusters, calls: AtomicU64::default() });
        Ok(Self { user_key, shared, network: own.ip().octets()[1], started: AtomicU32::default() })
    }

    /// The system chooses the port, since another lab may have the address.
    fn listen(&self, steps: Duration) -> Result<(Arc<Host>, TcpListener)> {
        let number = self.started.fetch_add(1, Relaxed) + 1;
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(127, self.network, 0, 0).to_bits() + number);
        let listener = std::net::TcpListener::bind((address, 0))?;
        listener.set_nonblocking(true)?;
        let host = Host {
            name: format!("host-{number:04}"),
            ssh: listener.local_addr()?,
            number,
            steps,
            shared: self.shared.clone(),
            home: Mutex::default(),
            record: watch::Sender::new(None),
            kubelet: Mutex::default(),
            was_dialled: AtomicBool::default(),
        };
        Ok((Arc::new(host), TcpListener::from_std(listener)?))
    }

    pub fn start(&self, steps: Duration) -> Result<Arc<Host>> {
        let (host, listener) = self.listen(steps)?;
        tokio::spawn(ssh::serve(host.clone(), listener, PrivateKey::from_openssh(new_key()?)?));
        Ok(host)
    }

    /// A dead host accepts connections and says nothing, so each one lasts until the controller's timeout.
    pub fn start_dead(&self) -> Result<Arc<Host>> {
        let (host, listener) = self.listen(Duration::ZERO)?;
        let dead = host.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                dead.was_dialled.store(true, Relaxed);
                tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
            }
        });
        Ok(host)
    }

    /// How often a script has been run on any host.
    pub fn calls(&self) -> u64 {
        self.shared.calls.load(Relaxed)
    }
}

impl Host {
    pub fn runs(&self, version: &str) -> bool {
        self.record
            .borrow()
            .as_ref()
            .and_then(|record| record.committed.as_ref())
            .is_some_and(|build| build.version == version)
    }

    pub fn was_dialled(&self) -> bool {
        self.was_dialled.load(Relaxed)
    }

    /// What Windows believes its address to be, from the range that is set aside for benchmarks. It is never dialled.
    fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.number)
    }

    fn log_error(&self, error: &anyhow::Error) {
        eprintln!("  {}: {error:#}", self.name);
    }
}
