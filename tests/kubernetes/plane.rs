//! etcd, an API server and the two schedulers, on loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::chart;
use crate::harness::{BINARY, free_address, free_port, policy_cache, poll};

pub const OURS: &str = "loomyard";
pub const GPU: &str = "nvidia.com/gpu";
pub const STOCK: &str = "default-scheduler";

/// It looks ever less often, to leave the API server to the schedulers.
pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    poll(what, |waited| Duration::from_millis(10) + waited / 20, look)
}

pub fn shipped(file: &str) -> String {
    format!("{}/../kube/deploy/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// Ended as by `kill -9` when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

pub struct Plane {
    _servers: Vec<Process>,
    pub folder: tempfile::TempDir,
    url: String,
    http: reqwest::blocking::Client,
}

fn start(folder: &Path, line: &str) -> Process {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap();
    let log = File::create(folder.join(format!("{program}.log"))).unwrap();
    let child = Command::new(program)
        .args(words)
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(log)
        .spawn();
    Process(child.unwrap_or_else(|error| panic!("{program}: {error}. Use tests/kubernetes/run")))
}

impl Plane {
    pub fn start() -> Self {
        let (folder, [clients, peers, port]) =
            (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
        let path = folder.path();
        let key = rcgen::KeyPair::generate().unwrap();
        fs::write(path.join("key"), key.serialize_pem()).unwrap();
        fs::write(path.join("public"), key.public_key_pem()).unwrap();
        fs::write(path.join("tokens"), "admin,admin,1,system:masters\n").unwrap();
        let (store, peer, url) = (
            format!("http://127.0.0.1:{clients}"),
            format!("http://127.0.0.1:{peers}"),
            format!("https://127.0.0.1:{port}"),
        );
        let etcd = format!(
            "etcd --data-dir store --unsafe-no-fsync --listen-client-urls {store} --advertise-client-urls {store} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let api = format!(
            "kube-apiserver --etcd-servers {store} --cert-dir certs --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {port} --endpoint-reconciler-type none --service-cluster-ip-range 127.200.0.0/24 \
             --token-auth-file tokens --authorization-mode RBAC --service-account-issuer {url} \
             --service-account-key-file public --service-account-signing-key-file key \
             --disable-admission-plugins ServiceAccount,TaintNodesByCondition"
        );
        let servers = vec![start(path, &api), start(path, &etcd)];
        loomyard_server::install_crypto();
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .build()
            .unwrap();
        let plane = Self { _servers: servers, folder, url, http };
        let answers = |path| {
            plane
                .http
                .get(format!("{}{path}", plane.url))
                .bearer_auth("admin")
                .send()
                .is_ok_and(|answer| answer.status() == 200)
        };
        eventually("the API server", || {
            (answers("/readyz") && answers("/api/v1/namespaces/default")).then_some(())
        });
        plane.write_kubeconfig("admin", &plane.url, "admin");
        plane.call("POST", "namespaces", &json!({"metadata": {"name": "loomyard"}}));
        plane.apply(chart::role());
        plane.write_kubeconfig("role", &plane.url, &plane.role_token());
        plane
    }

    /// Applies YAML or JSON, as `kubectl apply` does.
    pub fn apply(&self, manifests: &str) {
        let file = tempfile::NamedTempFile::new_in(&self.folder).unwrap();
        fs::write(&file, manifests).unwrap();
        self.kubectl(&["apply", "--validate=false", "-f", file.path().to_str().unwrap()]);
    }

    pub fn role_token(&self) -> String {
        self.kubectl(&["create", "token", "loomyard", "-n", "loomyard"]).trim().into()
    }

    pub fn write_kubeconfig(&self, name: &str, url: &str, token: &str) {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": url, "certificate-authority": self.path("certs/apiserver.crt")}}],
            "users": [{"name": "c", "user": {"token": token}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": "loomyard"}}],
        });
        fs::write(self.path(name), config.to_string()).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn spawn(&self, line: &str) -> Process {
        start(self.folder.path(), line)
    }

    pub fn kubectl(&self, words: &[&str]) -> String {
        let output = Command::new("kubectl")
            .args(["--kubeconfig", "admin", "--cache-dir", "cache"])
            .args(words)
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A path with no leading slash is in the core group.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, answer) = self.try_call(method, path, body);
        assert!((200..300).contains(&code), "{method} {path} {body}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    /// Returns the answer's code and its body.
    pub fn try_call(&self, method: &str, path: &str, body: &Value) -> (u16, String) {
        let url =
            format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/api/v1/" });
        let kind = if method == "PATCH" {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        let request = self
            .http
            .request(method.parse().unwrap(), url)
            .bearer_auth("admin")
            .header("content-type", kind);
        let answer = request
            .body(if body.is_null() { String::new() } else { body.to_string() })
            .send()
            .unwrap();
        (answer.status().as_u16(), answer.text().unwrap())
    }

    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    pub fn delete(&self, path: &str) {
        self.call("DELETE", path, &json!({"gracePeriodSeconds": 0}));
    }

    pub fn create_all(&self, path: &str, objects: impl IntoIterator<Item = Value>) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let objects = Vec::from_iter(objects);
        pool.install(|| {
            objects.par_iter().for_each(|object| drop(self.call("POST", path, object)))
        });
    }

    pub fn add_nodes(&self, count: usize, cpu: u32) {
        let node = |n| {
            json!({
                "metadata": {"name": format!("n{n}"), "labels": {"kubernetes.io/hostname": format!("n{n}"), "topology.kubernetes.io/zone": format!("z{}", n % 3)}},
                "status": {"allocatable": {"cpu": cpu, "memory": format!("{}Gi", 4 * cpu), "pods": 110}},
            })
        };
        self.create_all("nodes", (0..count).map(node));
    }

    /// Adds nodes of 64 cores that each have 8 GPUs.
    pub fn add_gpu_nodes(&self, count: usize) {
        self.add_nodes(count, 64);
        let gpus = json!({"status": {"allocatable": {GPU: 8}}});
        (0..count).for_each(|n| drop(self.call("PATCH", &format!("nodes/n{n}/status"), &gpus)));
    }

    /// Adds a priority class `pN` for each priority N.
    pub fn add_priorities(&self, priorities: impl IntoIterator<Item = u32>) {
        let class = |value| json!({"metadata": {"name": format!("p{value}")}, "value": value});
        self.create_all(
            "/apis/scheduling.k8s.io/v1/priorityclasses",
            priorities.into_iter().map(class),
        );
    }

    /// The names of the pods of a namespace that have a node and have not been deleted.
    pub fn running(&self, namespace: &str) -> Vec<String> {
        let pods =
            self.list(&format!("namespaces/{namespace}/pods?fieldSelector=spec.nodeName!%3D"));
        let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        staying.map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub fn await_running(&self, namespace: &str, names: &[&str]) {
        eventually(&format!("{names:?} to run"), || {
            (self.running(namespace) == names).then_some(())
        });
    }

    /// Waits until the message of a pod's first condition has this text, and returns the reason.
    pub fn await_message(&self, pod: &Value, text: &str) -> String {
        eventually(text, || {
            let told = self.get(&path_of(pod))["status"]["conditions"][0].clone();
            told["message"]
                .as_str()?
                .contains(text)
                .then(|| told["reason"].as_str().unwrap().into())
        })
    }

    pub fn add_pod(&self, pod: &Value) {
        self.call("POST", &pods_in(pod), pod);
    }

    /// Its node, or why it has none, once a scheduler has said either.
    pub fn verdict(&self, pod: &Value) -> Result<String, String> {
        let pod = eventually("a verdict", || {
            Some(self.get(&path_of(pod))).filter(|pod| pod["status"]["conditions"][0].is_object())
        });
        let condition = &pod["status"]["conditions"][0];
        pod["spec"]["nodeName"]
            .as_str()
            .map(String::from)
            .ok_or_else(|| format!("{} {}", condition["reason"], condition["message"]))
    }

    pub fn node_of(&self, pod: &Value) -> String {
        eventually("a bind", || {
            self.get(&path_of(pod))["spec"]["nodeName"].as_str().map(String::from)
        })
    }

    pub fn await_all_bound(&self) {
        eventually("every pod to be bound", || {
            self.list("pods?fieldSelector=spec.nodeName%3D&limit=1").is_empty().then_some(())
        });
    }

    pub fn stock_scheduler(&self) -> Process {
        self.stock_scheduler_with(json!({}))
    }

    /// Runs kube-scheduler with these further fields of its configuration.
    pub fn stock_scheduler_with(&self, mut fields: Value) -> Process {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.path("admin"), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": false},
        });
        config.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
        fs::write(self.path("scheduler.json"), config.to_string()).unwrap();
        self.spawn("kube-scheduler --config scheduler.json --secure-port 0")
    }

    /// Runs these of kube-controller-manager's controllers, such as `deployment,replicaset`.
    pub fn controllers(&self, names: &str) -> Process {
        self.spawn(&format!(
            "kube-controller-manager --kubeconfig admin --secure-port 0 --leader-elect=false \
             --kube-api-qps 2000 --kube-api-burst 2000 --controllers {names}"
        ))
    }

    /// It may be standing by when this returns.
    pub fn replica(&self, data: &str, kubeconfig: &str, flags: &str) -> Replica {
        self.replica_from(loomyard(), data, kubeconfig, flags)
    }

    /// As [`replica`](Self::replica), where `command` runs the binary.
    pub fn replica_from(
        &self,
        mut command: Command,
        data: &str,
        kubeconfig: &str,
        flags: &str,
    ) -> Replica {
        let (data, address) = (self.path(data), free_address());
        command
            .args(["kube", "--listen", &address])
            .args(flags.split_whitespace())
            .current_dir(&self.folder);
        command.arg("--kubeconfig").arg(self.path(kubeconfig)).arg("--data").arg(&data);
        Replica { process: Process(command.stdout(Stdio::null()).spawn().unwrap()), data, address }
    }

    pub fn leader(&self, flags: &str) -> Replica {
        self.replica("data", "role", flags).leading()
    }
}

pub fn loomyard() -> Command {
    let mut command = Command::new(std::env::var("LOOMYARD").unwrap_or(BINARY.into()));
    command.env("LOOMYARD_CACHE_DIR", policy_cache()).env("LOOMYARD_LOG", "error");
    command
}

pub struct Replica {
    pub process: Process,
    pub data: PathBuf,
    pub address: String,
}

/// Returns the status and the text of the answer to a GET with no token, if there is one.
pub fn fetch(address: &str, path: &str) -> Option<(u16, String)> {
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let answer = http.get(format!("http://{address}{path}")).send().ok()?;
    Some((answer.status().as_u16(), answer.text().ok()?))
}

pub fn terminate(pid: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill {pid}")]).status().unwrap().success());
}

impl Replica {
    /// Returns the command's answer, or what it wrote to standard error.
    pub fn outcome(&self, words: &str) -> Result<Value, String> {
        let mut command = loomyard();
        command
            .env("LOOMYARD_SERVER", format!("http://{}", self.address))
            .env("LOOMYARD_TOKEN_FILE", self.data.join("admin.token"));
        let output = command.args(words.split(' ')).arg("--json").output().unwrap();
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout).unwrap()),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    pub fn try_run(&self, words: &str) -> Option<Value> {
        self.outcome(words).ok()
    }

    pub fn run(&self, words: &str) -> Value {
        self.outcome(words).unwrap_or_else(|error| panic!("`{words}` failed: {error}"))
    }

    pub fn leading(self) -> Self {
        eventually("a leader", || {
            self.try_run("status").filter(|status| status["link"]["connected"] == true)
        });
        self
    }

    /// Waits until `/readyz` answers with this status, and returns the answer's text.
    pub fn await_readiness(&self, status: u16) -> String {
        eventually(&format!("/readyz to say {status}"), || {
            fetch(&self.address, "/readyz").filter(|answer| answer.0 == status).map(|own| own.1)
        })
    }

    pub fn await_clean_exit(&mut self) {
        assert_eq!(eventually("an exit", || self.process.0.try_wait().unwrap()).code(), Some(0));
    }

    /// Sends SIGTERM, and waits for the process to end well.
    pub fn stop(&mut self) {
        terminate(self.process.0.id());
        self.await_clean_exit();
    }

    /// Waits until exactly this many cores are charged, with sound books.
    pub fn await_charge(&self, cores: u64) {
        let status = eventually(&format!("a charge of {cores}"), || {
            Some(self.run("status"))
                .filter(|status| status["charge"]["cpu"].as_u64().unwrap_or(0) == 1000 * cores)
        });
        assert_eq!(status["audit_violations"], 0);
    }
}

pub fn pod(name: &str, scheduler: &str, cpu: impl Into<Value>) -> Value {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu.into()}}});
    json!({"metadata": {"name": name, "namespace": "default"}, "spec": {"schedulerName": scheduler, "containers": [container]}})
}

/// The pod with these further fields, at any depth.
pub fn with(mut pod: Value, fields: Value) -> Value {
    match fields {
        Value::Object(fields) if pod.is_object() => {
            fields.into_iter().for_each(|(key, field)| pod[&key] = with(pod[&key].take(), field));
            pod
        }
        other => other,
    }
}

/// A pod that asks for this much of one resource.
pub fn pod_of(name: &str, scheduler: &str, resource: &str, amount: impl Into<Value>) -> Value {
    let (mut pod, amounts) = (pod(name, scheduler, 0), json!({resource: amount.into()}));
    pod["spec"]["containers"][0]["resources"] = json!({"requests": amounts, "limits": amounts});
    pod
}

/// The fields of a pod of the class `pN`. If it has a node, it goes as soon as it is deleted.
pub fn ranked(priority: u32, node: Option<&str>) -> Value {
    let class = format!("p{priority}");
    json!({"spec": {"priorityClassName": class, "nodeName": node, "terminationGracePeriodSeconds": 0}})
}

fn pods_in(pod: &Value) -> String {
    format!("namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap())
}

pub fn path_of(pod: &Value) -> String {
    format!("{}/{}", pods_in(pod), pod["metadata"]["name"].as_str().unwrap())
}
