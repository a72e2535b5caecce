//! The metrics and the alert rules, in a real Prometheus.

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::daemon::{Daemon, GIB, MISBEHAVING, eventually, free_address, root};

const RULES: &str = "host/server/prometheus/alerts.yaml";

struct Prometheus {
    process: Child,
    address: String,
}

impl Prometheus {
    fn scraping(daemon: &Daemon) -> Self {
        let token = daemon
            .write("reader.token", daemon.text(&["token", "issue", "read-only", "prometheus"]));
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [root().join(RULES)],
            "scrape_configs": [{
                "job_name": "loomyard",
                "authorization": {"credentials_file": token},
                "static_configs": [{"targets": [daemon.url.trim_start_matches("http://")]}],
            }],
        });
        let (config, address) =
            (daemon.write("prometheus.yaml", config.to_string()), free_address());
        let mut command = Command::new("prometheus");
        command.args(["--config.file", &config, "--web.listen-address", &address]);
        command.args(["--storage.tsdb.path", &daemon.path("series")]).stderr(Stdio::null());
        Self { process: command.spawn().expect("prometheus is installed"), address }
    }

    /// The value of the query's first series, if it has one.
    fn value(&self, query: &str) -> Option<f64> {
        let mut curl = Command::new("curl");
        curl.args(["--noproxy", "*", "--data-urlencode", &format!("query={query}")]);
        let answer = curl.arg(format!("http://{}/api/v1/query", self.address)).output().unwrap();
        let answer: Value = serde_json::from_slice(&answer.stdout).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn each_alert_fires_when_it_should_and_not_before() {
    for words in [["check", "rules", RULES], ["test", "rules", "tests/tools/alerts.yaml"]] {
        let output = Command::new("promtool").args(words).current_dir(root()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn prometheus_scrapes_the_daemon_and_alerts_on_an_ejection() {
    let daemon = Daemon::new("");
    daemon.node("n", 12);
    daemon.text(&["policy", "push", MISBEHAVING, "--unchecked"]);
    daemon.app("a", "say \"hi\"\\\n").ask(15, GIB);
    for name in ["huge", "vast"] {
        daemon.app(name, "lab").ask(3, 13 * GIB);
    }
    let prometheus = Prometheus::scraping(&daemon);
    let firing = r#"ALERTS{alertname="LoomyardPolicyEjected", alertstate="firing"}"#;
    eventually("the alert", || prometheus.value(firing));
    let pending = r#"loomyard_queue_pending_containers{cause="no-node", queue="say \"hi\"\\\n"}"#;
    assert_eq!(prometheus.value(pending), Some(3.0));
    let misfits = r#"loomyard_queue_misfit_apps{misfit="too-large", queue="lab"}"#;
    assert_eq!(prometheus.value(misfits), Some(2.0));
    assert_eq!(prometheus.value("count(loomyard_queue_misfit_apps)"), Some(1.0));
    assert_eq!(prometheus.value("loomyard_wait_seconds_count"), Some(12.0));
    assert!(prometheus.value("loomyard_decision_seconds_count") >= Some(12.0));

    // Only a daemon under YARN or Kubernetes has a link.
    let rules = std::fs::read_to_string(root().join(RULES)).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in words.filter(|word| word.starts_with("loomyard_") && *word != "loomyard_link_up")
    {
        assert!(prometheus.value(metric).is_some(), "a rule reads {metric}, which is not scraped");
    }
}
