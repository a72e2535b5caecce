//! A real daemon in a scratch folder, on loopback.
#![allow(dead_code, unused_imports, reason = "each suite uses a part")]

#[path = "../cli/harness.rs"]
pub mod harness;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use harness::BINARY;
pub use harness::{eventually, free_address, root};
use loomyard_server::{Client, ClientError};
use serde_json::{Value, json};

pub const GIB: u64 = 1 << 30;
pub const MISBEHAVING: &str = "tests/misbehaving/built/misbehaving.wasm";

pub fn code(answer: Result<Value, ClientError>) -> (u16, String) {
    match answer {
        Err(ClientError::Refused(status, problem)) => (status, problem.code),
        other => panic!("expected a refusal, and got {other:?}"),
    }
}

pub struct Daemon {
    folder: tempfile::TempDir,
    address: String,
    pub url: String,
    pub flags: Vec<String>,
    /// Run by a shell before it, to set limits.
    pub prelude: String,
    pub binary: String,
    process: std::sync::Mutex<Option<Child>>,
}

impl Daemon {
    pub fn prepare(config: &str) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
        fs::write(folder.path().join("config.toml"), config).unwrap();
        let url = format!("http://{address}");
        let (flags, prelude, process) = Default::default();
        Self { folder, address, url, flags, prelude, binary: BINARY.into(), process }
    }

    pub fn new(config: &str) -> Self {
        let daemon = Self::prepare(config);
        daemon.start();
        daemon
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// With this daemon as its server.
    fn program(&self, program: &str) -> Command {
        let mut command = harness::command(program);
        command
            .env("LOOMYARD_SERVER", &self.url)
            .env("LOOMYARD_TOKEN_FILE", self.path("data/admin.token"));
        command
    }

    pub fn serve(&self) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", &format!("{} exec \"$0\" \"$@\"", self.prelude), &self.binary]);
        command.args(["serve", "--data", &self.path("data"), "--listen", &self.address]);
        command.args(["--config", &self.path("config.toml")]).args(&self.flags);
        command
    }

    pub fn start(&self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        assert!(self.try_start(log), "{}", self.log());
    }

    /// Says whether it got as far as serving.
    pub fn try_start(&self, log: impl Into<Stdio>) -> bool {
        let mut process = self.serve().stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let first = BufReader::new(process.stdout.take().unwrap()).lines().next();
        *self.process.lock().unwrap() = Some(process);
        first.is_some_and(|line| line.unwrap().starts_with("Serving"))
    }

    /// What it says when it cannot start.
    pub fn refusal_to_start(&self) -> String {
        let mut process =
            self.serve().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if BufReader::new(process.stdout.take().unwrap()).lines().next().is_some() {
            process.kill().unwrap();
        }
        let output = process.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1), "it started");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().unwrap().as_ref().unwrap().id()
    }

    pub fn kill(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn restart(&self) {
        self.kill();
        self.start();
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).status().unwrap();
    }

    pub fn terminate(&self) -> ExitStatus {
        self.signal("TERM");
        self.wait()
    }

    pub fn wait(&self) -> ExitStatus {
        self.process.lock().unwrap().take().unwrap().wait().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// Its resident memory, where the system tells.
    pub fn memory(&self) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .unwrap_or("unknown")
            .trim()
            .into()
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.path("data/admin.token")).unwrap().trim().into()
    }

    pub fn admin(&self) -> Client {
        self.client(&self.token())
    }

    pub fn client(&self, token: &str) -> Client {
        Client::new(&self.url, token, None).unwrap()
    }

    /// For calls that the client would never make.
    pub fn raw(&self, method: &str, path: &str, token: Option<&str>, body: &str) -> (u16, String) {
        // Making a client installs the TLS provider, which every client needs.
        drop(self.admin());
        let http =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = http
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .body(body.to_owned());
        let response = token
            .into_iter()
            .fold(request, |request, token| request.bearer_auth(token))
            .send()
            .unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    pub fn text(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn error(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert_eq!(output.status.code(), Some(1), "{args:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn status(&self) -> Value {
        self.admin().get(&["status"], &[]).unwrap()
    }

    /// The value of the one series that has this name and these labels, as they are written.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.raw("GET", "/metrics", Some(&self.token()), "").1;
        let value =
            |line: &str| line.strip_prefix("loomyard_")?.strip_prefix(series)?.trim().parse().ok();
        text.lines().find_map(value)
    }

    /// Writes a file in its scratch folder, and returns the path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn placement(&self) -> Value {
        self.status()["policies"]["placement"]["name"].clone()
    }

    pub fn generate(&self, options: &str) -> String {
        let (path, options) = (self.path("trace.jsonl"), Vec::from_iter(options.split(' ')));
        self.text(&[&["generate", "--output", &path], &options[..]].concat());
        path
    }

    pub fn node(&self, name: &str, memory_gib: u64) -> Node {
        let mut node = Node {
            client: self.admin(),
            name: name.into(),
            epoch: self.status()["epoch"].clone(),
            sequence: 0,
        };
        let spec = json!({"rack": "r1", "capacity": {"cpu": 8000, "memory": memory_gib * GIB}});
        node.send(json!({"spec": spec, "complete": true}));
        node
    }

    pub fn app(&self, name: &str, queue: &str) -> App {
        App::register(self.admin(), name, queue)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Node {
    pub client: Client,
    pub name: String,
    pub epoch: Value,
    pub sequence: u64,
}

impl Node {
    /// Sends a report that must be taken, and returns the orders.
    pub fn send(&mut self, mut report: Value) -> Value {
        self.sequence += 1;
        (report["node"], report["epoch"], report["sequence"]) =
            (json!(self.name), self.epoch.clone(), json!(self.sequence));
        let answer: Value = self.client.post(&["reports"], &json!({"reports": [report]})).unwrap();
        assert_eq!(answer["replies"][0]["refused"], Value::Null);
        answer["replies"][0]["orders"].clone()
    }

    pub fn runs(&mut self, container: &Value, version: u64, memory: u64) -> Value {
        let row = json!({"state": "running", "container": container, "version": version, "size": {"memory": memory}});
        self.send(json!({"containers": [row]}))
    }
}

pub struct App {
    pub client: Client,
    pub name: String,
    pub id: Value,
    pub sequence: u64,
    pub seen: u64,
}

impl App {
    pub fn register(client: Client, name: &str, queue: &str) -> Self {
        let session: Value = client.put(&["apps", name], &json!({"queue": queue})).unwrap();
        Self { client, name: name.into(), id: session["id"].clone(), sequence: 0, seen: 0 }
    }

    pub fn exchange(&self, mut body: Value) -> Result<Value, ClientError> {
        body["id"] = self.id.clone();
        self.client.post(&["apps", &self.name, "exchange"], &body)
    }

    /// Sends a request that must be applied, and returns the new notices.
    pub fn send(&mut self, request: Value) -> Vec<Value> {
        self.sequence += 1;
        let answer = self
            .exchange(json!({"sequence": self.sequence, "seen": self.seen, "requests": [request]}))
            .unwrap();
        assert_eq!(answer["answers"], json!([null]));
        self.seen = answer["seen"].as_u64().unwrap();
        answer["notices"].as_array().unwrap().clone()
    }

    pub fn ask(&mut self, count: u32, memory: u64) -> Vec<Value> {
        self.send(
            json!({"ask": {"ask": self.sequence, "count": count, "size": {"memory": memory}}}),
        )
    }

    pub fn increase(&mut self, container: &Value, memory: u64) -> Vec<Value> {
        self.send(json!({"increase": {"container": container, "size": {"memory": memory}}}))
    }
}
