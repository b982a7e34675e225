//! A lab that is taken down with its test, and that shows its state if the test fails.

use jiff::Timestamp;
use serde_json::{Value, json};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Only what makes a hang end, and so longer than the five-minute retries of the controller and the scheduler.
fn patience() -> Duration {
    Duration::from_secs(std::env::var("WINPOOL_PATIENCE").map_or(420, |seconds| seconds.parse().unwrap()))
}

const LAB_PROGRAM: &str = env!("CARGO_BIN_EXE_winpool-lab");

pub const READY: &str = r#".status.conditions[?(@.type=="Ready")]"#;
/// Without the one that the node controller takes off in its own time.
pub const TAINTS: &str = r#"{.spec.taints[?(@.key!="node.kubernetes.io/not-ready")].key}"#;

pub const HOSTS_FILE: &str = "Windows/System32/drivers/etc/hosts";

pub struct Lab {
    /// Before `dir`, so that it is dropped first.
    _cleanup: KillOnDrop,
    dir: tempfile::TempDir,
}

pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Takes the lab down and removes its folder if this process dies, which closes the pipe that the shell reads. A test
/// that is ended by a signal runs no destructor, and the signal reaches neither this process group nor the lab's.
fn clean_up_if_killed(dir: &Path) -> KillOnDrop {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"read -r _; "$0" down "$1"; rm -rf "$1""#, LAB_PROGRAM]).arg(dir).process_group(0);
    KillOnDrop(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

pub fn finish(mut command: Command, input: &[u8]) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_string();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Waits until `observe` gives `expected`. A busy machine gets more time for as long as the observation changes.
#[track_caller]
pub fn until<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(expected: E, mut observe: impl FnMut() -> T) {
    let began = Instant::now();
    let mut last = (String::new(), began);
    loop {
        let observed = observe();
        if observed == expected {
            return;
        }
        let seen = format!("{observed:?}");
        if seen != last.0 {
            last = (seen, Instant::now());
        }
        assert!(
            last.1.elapsed() < patience() && began.elapsed() < patience() * 3,
            "still {}, and not {expected:?}",
            last.0
        );
        // Each look starts a kubectl, whose CPU the other labs need.
        thread::sleep((began.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_secs(3)));
    }
}

/// kubectl for one cluster.
pub struct Kubectl<'a>(&'a Lab, &'static str);

impl Kubectl<'_> {
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(self.0.path("bin/kubectl"));
        command.current_dir(self.0.path("")).env_clear().envs([("GOGC", "400"), ("GOMAXPROCS", "1")]);
        command.args([&format!("--kubeconfig={}.kubeconfig", self.1), "--cache-dir=cache/kubectl"]);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn attempt(&self, line: &str, input: impl AsRef<[u8]>) -> Result<String, String> {
        finish(self.command(line), input.as_ref())
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.attempt(line, "").unwrap()
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) {
        self.attempt("apply -f -", manifest.to_string()).unwrap();
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.attempt(&format!("patch {object} --type=merge --patch-file=/dev/stdin"), patch.to_string()).unwrap();
    }

    #[track_caller]
    pub fn get(&self, objects: &str, template: &str) -> String {
        self.run(&format!("get {objects} --ignore-not-found -o 'jsonpath={template}'"))
    }

    /// The template for each object of a list, sorted.
    #[track_caller]
    pub fn each(&self, objects: &str, template: &str) -> Vec<String> {
        let lines = self.get(objects, &format!(r#"{{range .items[*]}}{template}{{"\n"}}{{end}}"#));
        let mut lines: Vec<_> =
            lines.lines().map(|line| line.trim().to_string()).filter(|line| !line.is_empty()).collect();
        lines.sort();
        lines
    }

    pub fn names(&self, objects: &str) -> Vec<String> {
        self.each(objects, "{.metadata.name}")
    }

    /// The status, reason and message of one object's condition.
    pub fn condition(&self, object: &str, kind: &str) -> String {
        let field = |name| format!(r#"{{.status.conditions[?(@.type=="{kind}")].{name}}}"#);
        self.get(object, &["status", "reason", "message"].map(field).join(" "))
    }

    #[track_caller]
    pub fn await_condition(&self, object: &str, kind: &str, words: &str) {
        until(None, || Some(self.condition(object, kind)).filter(|condition| !condition.contains(words)));
    }

    /// Records the template at every change, so that nothing between two polls is missed.
    pub fn watch(&self, objects: &str, template: &str) -> Watch {
        let mut command = self.command(&format!(r#"get {objects} --watch -o 'jsonpath={template}{{"\n"}}'"#));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines =
            BufReader::new(child.stdout.take().unwrap()).lines().map(|line| (Timestamp::now(), line.unwrap()));
        let first = lines.next();
        Watch { kubectl: KillOnDrop(child), reader: thread::spawn(move || first.into_iter().chain(lines).collect()) }
    }
}

pub struct Watch {
    kubectl: KillOnDrop,
    reader: JoinHandle<Vec<(Timestamp, String)>>,
}

impl Watch {
    pub fn end(self) -> Vec<(Timestamp, String)> {
        drop(self.kubectl);
        self.reader.join().unwrap()
    }
}

impl Lab {
    pub fn up(hosts: u8) -> Self {
        Self::up_with(&format!("--hosts {hosts}"))
    }

    pub fn up_with(flags: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("winpool lab ").tempdir().unwrap();
        let lab = Self { _cleanup: clean_up_if_killed(dir.path()), dir };
        lab.run("up", flags);
        lab
    }

    /// A lab whose pool `win` has this many Ready nodes at 4.20.
    pub fn with_pool(hosts: u8, replicas: u8) -> Self {
        let lab = Self::up(hosts);
        lab.apply_pool(json!({"replicas": replicas}));
        lab.await_ready();
        lab
    }

    /// A command of `hack/lab`.
    #[track_caller]
    pub fn run(&self, verb: &str, rest: &str) -> String {
        let mut command = Command::new(LAB_PROGRAM);
        command.arg(verb).arg(self.dir.path()).args(rest.split_whitespace());
        finish(command, b"").unwrap()
    }

    pub fn management(&self) -> Kubectl<'_> {
        Kubectl(self, "management")
    }

    pub fn hosted(&self) -> Kubectl<'_> {
        Kubectl(self, "hosted")
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.dir.path().join(below)
    }

    pub fn read(&self, below: &str) -> String {
        fs::read_to_string(self.path(below)).unwrap_or_default()
    }

    pub fn controller_address(&self) -> String {
        self.read("metrics.url").trim().trim_start_matches("http://").trim_end_matches("/metrics").into()
    }

    pub fn add_host(&self, line: &str) {
        self.management().apply(self.run("host", line));
    }

    /// The lab's `pool.yaml`, with these fields of its spec changed.
    pub fn pool(&self, spec: Value) -> Value {
        let mut pool = serde_saphyr::from_str(&self.read("pool.yaml")).unwrap();
        json_patch::merge(&mut pool, &json!({"spec": spec}));
        pool
    }

    pub fn apply_pool(&self, spec: Value) {
        self.management().apply(self.pool(spec));
    }

    pub fn edit_pool(&self, spec: Value) {
        self.management().patch("wnp/win", json!({"spec": spec}));
    }

    /// Waits until the pool's Ready condition, for its present spec, has this reason and these words.
    #[track_caller]
    pub fn await_reason(&self, reason: &str, words: &str) {
        let template = format!(
            "{{.metadata.generation}}|{{.status.observedGeneration}}|{{{READY}.status}} {{{READY}.reason}}|{{{READY}.message}}"
        );
        let expected = format!("{} {reason}", if reason == "AsExpected" { "True" } else { "False" });
        until(Ok(()), || {
            let line = self.management().get("wnp/win", &template);
            let parts: Vec<_> = line.splitn(4, '|').collect();
            if parts[0] == parts[1] && parts[2] == expected && parts[3].contains(words) { Ok(()) } else { Err(line) }
        });
    }

    #[track_caller]
    pub fn await_ready(&self) {
        self.await_reason("AsExpected", "");
    }

    /// Each Node's name, readiness and kubelet, and `true` if it is cordoned.
    pub fn nodes(&self) -> Vec<String> {
        self.hosted().each("nodes", &node_summary())
    }

    pub fn machine_on(&self, host: &str) -> String {
        self.management().get(&format!("wh/{host}"), r"{.metadata.annotations.winpool\.io/claimed-by}")
    }

    /// What the stand-in Windows has stored.
    pub fn windows(&self, host: &str) -> Value {
        serde_json::from_str(&self.read(&format!("hosts/{host}/windows.json"))).unwrap()
    }

    /// Everything on a host's drive.
    pub fn files(&self, host: &str) -> Vec<String> {
        let mut find = Command::new("find");
        find.arg(self.path(&format!("hosts/{host}/c"))).args(["-mindepth", "1", "-printf", r"%P\n"]);
        let mut files: Vec<_> = finish(find, b"").unwrap_or_default().lines().map(String::from).collect();
        files.sort();
        files
    }

    /// Waits until the host is as it came, but for the Containers feature.
    #[track_caller]
    pub fn await_clean(&self, host: &str) {
        let factory = "ProgramData ProgramData/ssh ProgramData/ssh/administrators_authorized_keys Users Users/Administrator Windows Windows/System32 Windows/System32/drivers Windows/System32/drivers/etc";
        until(factory, || self.files(host).join(" ").replace(&format!(" {HOSTS_FILE}"), ""));
        assert!(!self.read(&format!("hosts/{host}/c/{HOSTS_FILE}")).contains("winpool"));
        let windows = self.windows(host);
        let left = ["services", "tasks", "firewall", "networks", "endpoints"].map(|kind| &windows[kind]);
        assert_eq!(json!(left), json!([{}, {}, {}, [], []]));
        let left = ["certificates", "exclusions", "port_proxies", "loopback_addresses", "domain"]
            .map(|kind| &windows["settings"][kind]);
        assert_eq!(json!(left), json!([[], [], {}, [], null]));
        let left = ["deviceless_nic_value", "is_router", "has_bgp_router"].map(|kind| &windows["settings"][kind]);
        assert_eq!(json!(left), json!([null, false, false]));
    }

    /// A Deployment `web` with a pod on each of these nodes, none of which may be disrupted.
    pub fn run_guarded_pods(&self, count: usize) {
        let labels = json!({"app": "web"});
        let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}]);
        let pod = json!({
            "containers": [{"name": "web", "image": "registry.example.com/windows/iis"}],
            "tolerations": [{"key": "os", "value": "Windows"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
        });
        let spec = json!({"replicas": count, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        self.hosted()
            .apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
        self.hosted().run(&format!("create pdb web-budget --selector=app=web --min-available={count}"));
        until(count.to_string(), || self.hosted().get("pdb/web-budget", "{.status.currentHealthy}"));
    }

    /// What the hosts' Windows has let pass since the last call, though it would harm a real node.
    pub fn take_violations(&self) -> Vec<String> {
        let hosts = self.path("hosts").read_dir().into_iter().flatten().flatten();
        let mut all = Vec::new();
        for file in hosts.map(|host| host.path().join("violations")).filter(|file| file.exists()) {
            all.extend(fs::read_to_string(&file).unwrap().lines().map(|line| format!("{}: {line}", file.display())));
            fs::remove_file(file).unwrap();
        }
        all
    }

    fn dump(&self) {
        let conditions = r#"{range .items[*]}{.kind} {.metadata.name}{"\n"}{range .status.conditions[*]}  {.type}={.status} {.reason} {.message}{"\n"}{end}{end}"#;
        for (kubectl, line) in [
            (self.management(), format!("get wnp,wm,wh -o 'jsonpath={conditions}'")),
            (self.management(), "events".into()),
            (self.hosted(), "get nodes,csr,pods --all-namespaces -o wide".into()),
        ] {
            println!("--- {}\n{}", kubectl.1, kubectl.attempt(&line, "").unwrap_or_else(|error| error));
        }
        let mut logs = vec!["controller.log".to_string(), "logs/operators.log".into()];
        for cloud in ["AWS", "Azure", "GCP"] {
            logs.extend([format!("logs/cloud-{}.log", cloud.to_lowercase()), format!("clouds/{cloud}/requests.log")]);
        }
        for host in self.path("hosts").read_dir().into_iter().flatten().flatten() {
            let host = host.file_name().to_string_lossy().into_owned();
            let own =
                self.files(&host).into_iter().filter(|file| file.ends_with(".log") || file.ends_with("record.json"));
            logs.extend(own.map(|file| format!("hosts/{host}/c/{file}")).chain([format!("logs/{host}.log")]));
        }
        for (log, text) in logs.iter().map(|log| (log, self.read(log))).filter(|(_, text)| !text.is_empty()) {
            println!("--- {log}");
            text.lines().skip(text.lines().count().saturating_sub(25)).for_each(|line| println!("{line:.400}"));
        }
    }
}

/// As an administrator at the host would.
pub fn powershell(lab: &Lab, host: &str, words: &[&str]) -> String {
    let drive = lab.path(&format!("hosts/{host}/c"));
    let mut command = Command::new(lab.path("windows/powershell.exe"));
    command.current_dir(drive.join("Windows/System32")).env("LAB_DRIVE", drive).env("HOME", lab.path("cache/pwsh"));
    let output = command.env("POWERSHELL_TELEMETRY_OPTOUT", "1").args(words).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The owner and the explicit entries of a file or folder on a host.
pub fn acl(lab: &Lab, host: &str, path: &str) -> Value {
    let command = format!("ConvertTo-Json -InputObject (Get-Acl -LiteralPath '{path}')");
    serde_json::from_str(&powershell(lab, host, &["-Command", &command])).unwrap()
}

/// That of what only SYSTEM and Administrators can open.
pub fn locked(rights: &str) -> Value {
    let grants = json!({"S-1-5-18": rights, "S-1-5-32-544": rights});
    json!({"owner": "S-1-5-32-544", "inherits": false, "grants": grants, "denials": {}})
}

pub fn node_summary() -> String {
    format!("{{.metadata.name}} {{{READY}.status}} {{.status.nodeInfo.kubeletVersion}} {{.spec.unschedulable}}")
}

impl Drop for Lab {
    fn drop(&mut self) {
        let is_failing = thread::panicking();
        if is_failing && self.path("bin/kubectl").exists() {
            self.dump();
        }
        let down = Command::new(LAB_PROGRAM).arg("down").arg(self.dir.path()).status();
        if !is_failing {
            assert!(down.unwrap().success());
            assert_eq!(self.take_violations(), [""; 0]);
        }
    }
}

pub fn http(address: &str, path: &str) -> String {
    let exchange = |mut stream: TcpStream| {
        let mut answer = String::new();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).map(|_| answer)
    };
    TcpStream::connect(address).and_then(exchange).unwrap_or_default()
}

/// The path that hack/test gives in this variable. A test fails without it, and never passes unrun.
#[track_caller]
pub fn required_path(variable: &str) -> String {
    let path = std::env::var(variable).unwrap_or_default();
    assert!(!path.is_empty(), "{variable} names nothing: run the tests with hack/test, and install what it asks for");
    path
}
