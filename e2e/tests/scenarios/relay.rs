//! A TCP relay to a host's sshd, whose connections a test can cut.

use parking_lot::Mutex;
use std::io::{Read, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;

#[derive(Default)]
pub struct Relay {
    /// Unless it is 0, a connection is cut once it has carried this many bytes to the host.
    pub limit: AtomicU64,
    /// How many connections were cut at the limit.
    pub cuts: AtomicUsize,
    open: Mutex<Vec<TcpStream>>,
}

impl Relay {
    /// Returns the port on which it listens, at the same address.
    pub fn to(host: SocketAddr) -> (Arc<Self>, u16) {
        let (relay, listener) = (Arc::new(Self::default()), TcpListener::bind((host.ip(), 0)).unwrap());
        let (accepting, port) = (relay.clone(), listener.local_addr().unwrap().port());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                TcpStream::connect(host)
                    .into_iter()
                    .for_each(|server| accepting.forward(client.try_clone().unwrap(), server));
            }
        });
        (relay, port)
    }

    fn forward(self: &Arc<Self>, client: TcpStream, server: TcpStream) {
        [&client, &server].into_iter().for_each(|end| end.set_nodelay(true).unwrap());
        self.open.lock().push(client.try_clone().unwrap());
        let limit = Some(self.limit.load(SeqCst)).filter(|limit| *limit > 0).unwrap_or(u64::MAX);
        let back = (server.try_clone().unwrap(), client.try_clone().unwrap(), u64::MAX);
        for (from, to, limit) in [(client, server, limit), back] {
            let relay = self.clone();
            thread::spawn(move || {
                let is_cut = copy(&mut (&from).take(limit), &mut &to).is_ok_and(|bytes| bytes == limit);
                relay.cuts.fetch_add(usize::from(is_cut), SeqCst);
                [from, to].iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
            });
        }
    }

    pub fn cut(&self) {
        self.open.lock().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}
