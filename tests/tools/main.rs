//! What needs programs beyond Rust: Chromium for the dashboard, and curl and jq for the manual.
//!
//! `cargo test --workspace --test tools`. With `SCREENSHOT=FILE.png`, the page is saved too.

#[path = "../daemon/daemon.rs"]
mod daemon;

use std::path::Path;
use std::process::Command;

use daemon::{Daemon, GIB, MISBEHAVING, root};
use serde_json::json;

const HOSTILE: &str = "<img src=x onerror=\"document.title='owned'\">";

fn chromium(daemon: &Daemon, token: &str, action: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut command = Command::new("chromium");
    // It loads only the daemon's page, and resolves no name.
    command.args([
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--disable-background-networking",
    ]);
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    command.args(["--virtual-time-budget=5000", "--window-size=1400,1000", action]);
    command.arg(format!("--user-data-dir={}", profile.path().display()));
    let output = command
        .arg(format!("{}/#token={token}", daemon.url))
        .output()
        .expect("chromium is installed");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_dashboard_shows_the_cluster_and_hostile_names_stay_text() {
    let daemon = Daemon::new(
        "[scheduler]\nqueues = [{name = 'prod', guaranteed = 0.6}, {name = 'dev', max = 0.1}]",
    );
    let mut hostile_node = daemon.node(HOSTILE, 16);
    let mut hostile_app = daemon.app(HOSTILE, HOSTILE.split('.').next().unwrap());
    let container = hostile_app.ask(1, 6 * GIB)[0]["container"].clone();
    hostile_node.runs(&container, 0, 6 * GIB);
    hostile_app.increase(&container, 8 * GIB);
    hostile_app.ask(2, 500 * GIB);
    for index in 0..120 {
        let spec = json!({"rack": format!("rack-{}", index / 20), "capacity": {"cpu": 8000, "memory": 16 * GIB}});
        daemon.node(&format!("node-{index}"), 16).send(json!({"spec": spec}));
    }
    daemon.text(&["policy", "push", "random"]);
    daemon.text(&["policy", "push", MISBEHAVING]);
    daemon.app("search", "prod").ask(400, 2 * GIB);
    daemon.app("notebook", "dev").ask(80, 3 * GIB);
    daemon.text(&["node", "cordon", "node-7"]);
    daemon.text(&["node", "remove", "node-50"]);

    let token = daemon.text(&["token", "issue", "read-only", "viewer"]);
    let page = chromium(&daemon, token.trim(), "--dump-dom");
    for shown in [
        "<title>Loomyard</title>",
        "<td>&lt;img src=x onerror=\"document.title='owned'\"&gt;</td>",
        "<td>notebook</td>",
        "<td>increase token issued</td>",
        "<td>random 0.1.0</td>",
        "`misbehaving-trap` was ejected",
        "class=\"node cordoned\" title=\"node-7:",
        "class=\"node lost\" title=\"node-50:",
    ] {
        assert!(page.contains(shown), "{shown} is not in:\n{page}");
    }
    assert_eq!(page.matches("% charged, ").count(), 121);
    assert!(!page.contains("<td><img") && !page.contains("://"));
    if let Ok(file) = std::env::var("SCREENSHOT") {
        chromium(&daemon, token.trim(), &format!("--screenshot={file}"));
    }

    let locked_out = chromium(&daemon, "wrong", "--dump-dom");
    assert!(locked_out.contains("That token may not look") && !locked_out.contains("notebook"));
}

/// Runs the shell blocks of a page. Each `# => TEXT` is a line that the commands must print.
#[test]
fn the_walk_through_in_the_manual_runs() {
    let manual = std::fs::read_to_string(root().join("docs/http-api.md")).unwrap();
    let script: String =
        manual.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let expected: Vec<_> =
        script.lines().filter_map(|line| Some(line.split_once("# => ")?.1)).collect();
    let daemon = Daemon::new("");
    std::os::unix::fs::symlink("data", daemon.path("loomyard-data")).unwrap();
    let bin = Path::new(env!("CARGO_BIN_EXE_loomyard")).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(daemon.path(""));
    shell.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap())).env("no_proxy", "*");
    let output = shell.env("LOOMYARD_SERVER", &daemon.url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(Vec::from_iter(String::from_utf8(output.stdout).unwrap().lines()), expected);
    assert!(expected.len() > 5);
}
