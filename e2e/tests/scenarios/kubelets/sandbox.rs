//! A kubelet that starts fully, beside a real containerd, in the namespaces of `e2e/kubelet/sandbox.sh`.

use super::programs::{Programs, cause, source};
use super::rendering::{ADDRESS, Rendered, write};
use crate::support::finish;
use serde_json::json;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

const RUNNING: &str = "Starting kubelet main sync loop";
/// The kubelet's server starts beside its main loop, so its failure can come this much later on a busy machine.
const LATE_EXIT: Duration = Duration::from_secs(20);
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const CONTAINERD_CONFIG: &str = r#"
version = 2
root = "/ProgramData/containerd"
grpc.address = "/run/containerd-containerd"
plugins."io.containerd.internal.v1.opt".path = "/ProgramData/opt"
plugins."io.containerd.grpc.v1.cri".containerd.snapshotter = "native"
"#;

pub struct Sandbox<'a> {
    programs: &'a Programs,
    /// The one port that the kubelet can reach. It never answers.
    api_server: TcpListener,
    _containerd: Process,
}

/// A program in the sandbox. It ends, with all that it has started, when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl<'a> Sandbox<'a> {
    pub fn new(programs: &'a Programs, peers: &str) -> Self {
        let (host, api_server) = (programs.scratch.path(), TcpListener::bind("127.0.0.1:0").unwrap());
        std::os::unix::fs::symlink(peers, host.join("real")).unwrap();
        for folder in ["c/var", "c/winpool", "c/ProgramData"] {
            fs::create_dir_all(host.join(folder)).unwrap();
        }
        write(host, "run/containerd.toml", CONTAINERD_CONFIG);
        let program = Path::new(peers).join("usr/bin/containerd");
        let mut containerd = spawn(host, &api_server, &program, &["--config=/run/containerd.toml".into()]);
        containerd.wait_until(|process| process.log().contains("Start streaming server"));
        containerd.wait_until(|_| UnixStream::connect(host.join("run/containerd-containerd")).is_ok());
        Self { programs, api_server, _containerd: containerd }
    }

    /// Gives the kubelet once it runs, or why it ended. One that is not `expected` to run gets more time to end.
    pub fn start(&self, rendered: &Rendered, expected: bool) -> Result<Process, String> {
        let (host, drive) = (self.programs.scratch.path(), self.programs.scratch.path().join("c"));
        // An earlier kubelet's checkpoints would not fit this one's policies.
        let _ = fs::remove_dir_all(drive.join(rendered.flag("root-dir").unwrap()));
        rendered.install(&drive, "");
        let kubeconfig = json!({
            "clusters": [{"name": "a", "cluster": {"server": format!("https://{}", self.api_server.local_addr().unwrap())}}],
            "users": [{"name": "a", "user": {"token": "a"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        });
        write(&drive, rendered.flag("bootstrap-kubeconfig").unwrap(), &kubeconfig.to_string());

        let absolute = |flag: &String| flag.replace("=winpool/", "=/winpool/").replace("=var/", "=/var/");
        let flags: Vec<_> = rendered.flags.iter().map(absolute).collect();
        let mut kubelet = spawn(host, &self.api_server, &self.programs.folder.join("kubelet"), &flags);
        let (began, mut has_ended) = (Instant::now(), false);
        kubelet.wait_until(|kubelet| {
            has_ended = kubelet.child.try_wait().unwrap().is_some();
            has_ended || (kubelet.log().contains(RUNNING) && (expected || began.elapsed() > LATE_EXIT))
        });
        if has_ended { Err(cause(&kubelet.log())) } else { Ok(kubelet) }
    }

    /// What the kubelet serves on its own loopback.
    pub fn fetch(&self, kubelet: &Process, port: u16, path: &str) -> Result<String, String> {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", kubelet.child.id()));
        command.arg(self.programs.scratch.path().join("real/bin/busybox"));
        command.args(["wget", "-q", "-Y", "off", "-O", "-", &format!("http://127.0.0.1:{port}{path}")]);
        finish(command, b"")
    }
}

fn spawn(host: &Path, api_server: &TcpListener, program: &Path, words: &[String]) -> Process {
    let log = host.join(program.file_name().unwrap()).with_extension("log");
    let _ = fs::remove_file(&log);
    let (file, server) = (File::create(&log).unwrap(), api_server.local_addr().unwrap());
    let mut command = Command::new(source("e2e/kubelet/sandbox.sh"));
    command.args([ADDRESS.to_string(), server.ip().to_string(), server.port().to_string()]).arg(program).args(words);
    command.current_dir(host).env_clear().env("PATH", "/usr/sbin:/usr/bin");
    let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
    Process { child, log }
}

impl Process {
    /// Polls far more often than a lab's scenarios do, since reading a log is cheap.
    fn wait_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !is_done(self) {
            assert!(began.elapsed() < WAIT_TIMEOUT, "{}", self.log());
            thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
