//! The real sshd on loopback, with a user whom nss_wrapper makes up.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fs, thread};
use tempfile::TempDir;
use winpool_model::{Reason, StatusMessage};
use winpool_ssh::{Credential, HostKey, Session, SshConnection, Target, UserKey};

pub const USER: &str = "Administrator";
pub const PASSWORD: &str = "right $ü'";
const HOST_KEYS: [(&str, &str); 5] =
    [("ed25519", "256"), ("ecdsa", "256"), ("ecdsa", "384"), ("ecdsa", "521"), ("rsa", "2048")];

/// The path that hack/test gives in this variable. A test fails without it, and never passes unrun.
#[track_caller]
pub fn required_path(variable: &str) -> PathBuf {
    let path = env::var_os(variable).unwrap_or_default();
    assert!(!path.is_empty(), "{variable} names nothing: run the tests with hack/test, and install what it asks for");
    path.into()
}

pub fn tools() -> PathBuf {
    required_path("WINPOOL_TOOLS")
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// One version of OpenSSH, with the keys and the user that its servers share.
pub struct Host {
    prefix: PathBuf,
    folder: TempDir,
}

pub fn hosts() -> impl Iterator<Item = Host> {
    [tools(), required_path("WINPOOL_OLD_OPENSSH")].into_iter().map(Host::new)
}

impl Host {
    pub fn new(prefix: PathBuf) -> Self {
        let host = Self { prefix, folder: tempfile::tempdir().unwrap() };
        for (kind, bits) in HOST_KEYS {
            host.keygen(&["-t", kind, "-b", bits, "-N", "", "-f", &format!("{kind}-{bits}")]);
        }
        host.keygen(&["-t", "ed25519", "-N", "", "-f", "user"]);
        host.write("authorized_keys", host.read("user.pub"));
        let hash = output(Command::new(tools().join("bin/openssl")).args(["passwd", "-6", PASSWORD]));
        let own = host.folder.path().metadata().unwrap();
        let user = format!("{USER}:{}:{}:{}::{}:/bin/sh", hash.trim(), own.uid(), own.gid(), host.path("").display());
        host.write("passwd", format!("{user}\nsshd:x:65534:65534::/:/bin/false\n"));
        host.write("group", format!("Administrators:x:{}:\nsshd:x:65534:\n", own.gid()));
        // Started by root, sshd insists on this folder to confine itself in.
        if own.uid() == 0 {
            fs::create_dir_all("/var/empty").unwrap();
        }
        host
    }

    /// In the user's home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn program(&self, path: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.prefix.join(path));
        command.current_dir(self.folder.path());
        command
    }

    pub fn keygen(&self, words: &[&str]) -> String {
        output(self.program("bin/ssh-keygen").arg("-q").args(words))
    }

    pub fn host_key(&self, name: &str) -> HostKey {
        HostKey::parse_all(&self.read(&format!("{name}.pub"))).unwrap().remove(0)
    }

    /// `lines` go before the usual ones, and so prevail. In them HOME is the user's folder and SFTP the real server.
    pub fn serve(&self, lines: &str) -> Sshd<'_> {
        let subsystem = if lines.contains("Subsystem") { "" } else { "Subsystem sftp SFTP\n" };
        let keys = HOST_KEYS.map(|(kind, bits)| format!("HostKey HOME/{kind}-{bits}\n")).concat();
        let config = format!(
            "{lines}\n{subsystem}{keys}AuthorizedKeysFile HOME/authorized_keys\nStrictModes no\n\
             PermitRootLogin yes\nKbdInteractiveAuthentication no\nPidFile none\n"
        );
        let (home, sftp) = (self.folder.path().display(), self.prefix.join("libexec/sftp-server"));
        self.write("sshd_config", config.replace("HOME", &home.to_string()).replace("SFTP", sftp.to_str().unwrap()));
        // An address of its own, so that no other test takes the port in between.
        let own = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let address = TcpListener::bind((own, 0)).unwrap().local_addr().unwrap();
        let log = self.path(&format!("{own}.log"));
        let mut command = self.program("bin/sshd");
        command.args(["-D", "-f", "sshd_config", &format!("-oListenAddress={address}"), "-E"]).arg(&log);
        command.env("LD_PRELOAD", tools().join("lib/libnss_wrapper.so"));
        command.env("NSS_WRAPPER_PASSWD", self.path("passwd")).env("NSS_WRAPPER_GROUP", self.path("group"));
        let mut sshd = Sshd { host: self, lines: lines.into(), address, log, process: command.spawn().unwrap() };
        while !sshd.log().contains("Server listening") {
            assert_eq!(sshd.process.try_wait().unwrap(), None);
            thread::sleep(Duration::from_millis(5));
        }
        sshd
    }
}

pub struct Sshd<'a> {
    host: &'a Host,
    lines: String,
    pub address: SocketAddr,
    log: PathBuf,
    process: Child,
}

impl Sshd<'_> {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn with_key(&self) -> Target {
        target(self.address, Credential::Key(UserKey::parse(self.host.read("user").as_bytes()).unwrap()))
    }

    pub fn with_password(&self, password: &str) -> Target {
        target(self.address, Credential::Password(password.into()))
    }
}

impl Drop for Sshd<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            println!("{} with {:?} logged:\n{}", self.host.prefix.display(), self.lines, self.log());
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn target(address: SocketAddr, credential: Credential) -> Target {
    Target { address: address.ip().to_string(), port: address.port(), user: USER.into(), credential, host_keys: vec![] }
}

/// All that a call does: log in, upload, run a command on what arrived, and clean up.
pub async fn call_with(target: &Target, jump: Option<&SshConnection>, content: &[u8]) -> Result<(), StatusMessage> {
    let session = Session::start(SshConnection::open(target, jump).await?).await?;
    session.create_folder("call").await?;
    session.upload("call/file", content).await?;
    let read_back = session.run_reading("cat call/file", Duration::from_secs(60), usize::MAX).await;
    session.remove_folders(|name| name == "call").await;
    assert!(read_back?.stdout == content, "the file did not arrive intact");
    assert_eq!(session.run("ls -d call", Duration::from_secs(60)).await?.stdout, b"");
    session.close().await;
    Ok(())
}

pub async fn call(target: &Target) -> Result<(), StatusMessage> {
    call_with(target, None, b"content").await
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, StatusMessage>, reason: Reason, phrases: &[&str]) {
    let refusal = outcome.err().expect("it was not refused");
    assert_eq!(refusal.reason, reason, "{refusal}");
    for phrase in phrases {
        assert!(refusal.message.contains(phrase), "{refusal}\nshould have: {phrase}");
    }
    assert!(refusal.message.ends_with('.'), "it is cut off: {refusal}");
}
