//! The Helm chart, and replicas that run as its Deployment says. There is no kubelet to run them.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::free_address;
use crate::plane::{Plane, Replica};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kube/chart");
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/loomyard/deployments/loomyard";

/// Runs a command of Helm's on the release `loomyard`, and returns its output or its complaint.
pub fn helm(verb: &str, flags: &[&str]) -> Result<String, String> {
    let mut command = Command::new("helm");
    command.args([verb, "loomyard", CHART, "--namespace", "loomyard"]).args(flags);
    let output = command.output().expect("helm is installed by tests/kubernetes/run");
    let [answer, complaint] =
        [output.stdout, output.stderr].map(|own| String::from_utf8(own).unwrap());
    if output.status.success() { Ok(answer) } else { Err(complaint) }
}

/// The service account, its roles and the Secret for tokens.
pub fn role() -> &'static str {
    static ROLE: LazyLock<String> =
        LazyLock::new(|| helm("template", &["--show-only", "templates/role.yaml"]).unwrap());
    &ROLE
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

impl Plane {
    /// Installs or upgrades the release. It takes over the objects that are there already.
    pub fn install(&self, values: &Value) {
        let [file, admin] = ["values.json", "admin"].map(|name| self.path(name));
        fs::write(&file, values.to_string()).unwrap();
        let [file, admin] = [&file, &admin].map(|path| path.to_str().unwrap());
        let flags = ["--install", "--take-ownership", "--force-conflicts"];
        helm("upgrade", &[&flags[..], &["--values", file, "--kubeconfig", admin]].concat())
            .unwrap();
    }

    /// Returns the installed Deployment's flags, with this machine's paths and a free port on
    /// loopback in place of the pod's. It returns the address for probes too.
    pub fn deployed_flags(&self) -> (String, String) {
        let (deployment, monitor) = (self.get(DEPLOYMENT), free_address());
        let args: Vec<String> =
            serde_json::from_value(container(&deployment)["args"].clone()).unwrap();
        let volumes = deployment["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
        for name in volumes.iter().filter_map(|volume| volume["configMap"]["name"].as_str()) {
            let map = self.get(&format!("namespaces/loomyard/configmaps/{name}"));
            for (file, text) in map["data"].as_object().unwrap() {
                fs::write(self.path(file), text.as_str().unwrap()).unwrap();
            }
        }
        let line = args.join(" ").replace('=', " ");
        let flags = line.strip_prefix("kube --data /data/loomyard").unwrap();
        let port = &container(&deployment)["ports"][0]["containerPort"];
        (flags.replace("/etc/loomyard/", "").replace(&format!("0.0.0.0:{port}"), &monitor), monitor)
    }

    /// Starts one of the installed Deployment's replicas, and returns it with its address for probes.
    pub fn deployed_replica(&self, data: &str) -> (Replica, String) {
        let (flags, monitor) = self.deployed_flags();
        (self.replica(data, "role", &flags), monitor)
    }
}
