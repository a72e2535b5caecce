//! What needs programs beyond Rust: Chromium, Node and playwright-core for pages, and curl and jq for the manual.
//!
//! `cargo test --workspace --test tools`. With `SCREENSHOT=FILE.png`, the page is saved too.

#[path = "../daemon/daemon.rs"]
mod daemon;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use daemon::harness::{BINARY, policy_cache};
use daemon::{Daemon, GIB, MISBEHAVING, root};
use serde_json::json;

const HOSTILE: &str = "<img src=x onerror=\"document.title='owned'\">";

fn chromium(daemon: &Daemon, token: &str, action: &str) -> String {
    browse(&format!("{}/#token={token}", daemon.url), action)
}

fn browse(url: &str, action: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut command = Command::new("chromium");
    // It loads only the one page, and resolves no name.
    command.args(["--headless", "--no-proxy-server", "--disable-background-networking"]);
    // Chromium will not run its own sandbox as root.
    command.args((std::fs::metadata(profile.path()).unwrap().uid() == 0).then_some("--no-sandbox"));
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    command.args(["--virtual-time-budget=5000", "--window-size=1400,1000", action]);
    command.arg(format!("--user-data-dir={}", profile.path().display()));
    let output = command.arg(url).output().expect("chromium is installed");
    String::from_utf8(output.stdout).unwrap()
}

fn run_in_node(script: &str, args: &[&str]) {
    let mut node = Command::new("node");
    let output = node.arg(root().join("tests/tools").join(script)).args(args).output();
    let output = output.expect("node is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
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
    daemon.text(&["policy", "push", MISBEHAVING, "--unchecked"]);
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

#[test]
fn experiments_are_started_widened_promoted_and_stopped_from_the_dashboard() {
    let daemon = Daemon::new("");
    daemon.node("n1", 16);
    let component = root().join("policies/built/best-fit.wasm");
    run_in_node("experiments.cjs", &[&daemon.url, &daemon.token(), component.to_str().unwrap()]);
    let all = daemon.json(&["experiment", "list"])["experiments"].clone();
    let seen = |index: usize| {
        json!([
            all[index]["name"],
            all[index]["state"],
            all[index]["share"],
            all[index]["guardrails"]
        ])
    };
    assert_eq!(seen(0), json!([HOSTILE, "stopped", 1.0, []]));
    assert_eq!(
        seen(1),
        json!(["packing", "promoted", 0.4, ["faults>0", "task_wait_ms.mean>+20%"]])
    );
    assert_eq!(daemon.status()["policies"]["placement"]["name"], "best-fit");
}

#[test]
fn a_report_renders_with_the_verdict_first_and_hostile_names_stay_text() {
    let daemon = Daemon::prepare("");
    let (trace, report) = (daemon.path(&HOSTILE.replace('"', "")), daemon.path("report.html"));
    std::fs::rename(daemon.generate("--apps 20 --cluster-size 20"), &trace).unwrap();
    daemon.text(&["compare", &trace, "no-delay", "timed-delay", "--report", &report]);
    let page = browse(&format!("file://{report}"), "--dump-dom");
    let parts = [
        "&lt;img src=x",
        "<h1>",
        "timed-delay is better",
        "95% interval",
        "Distributions",
        "<polyline",
        "Utilisation",
        "Where tasks ran",
        "What the model assumes",
    ];
    let places =
        parts.map(|part| page.find(part).unwrap_or_else(|| panic!("{part} is not in:\n{page}")));
    assert!(places.is_sorted() && !page.contains("<img") && !page.contains("://"));
}

#[test]
fn a_report_is_whole_on_a_phone_and_on_paper() {
    let daemon = Daemon::prepare("");
    let trace = daemon.generate("--mix lifecycle --apps 28 --cluster-size 25 --utilisation 1.1");
    let long = "best-fit+timed-delay:node-ms=20000,rack-ms=20000+no-reuse+smallest-first";
    let [one, two, four] = ["one.html", "two.html", "four.html"].map(|name| daemon.path(name));
    daemon.text(&["simulate", &trace, "--policy", long, "--report", &one]);
    for (report, sets) in
        [(&two, &["no-delay", long][..]), (&four, &[long, "no-delay", "random", "native"])]
    {
        daemon.text(&[&["compare", &trace, "--seeds", "3", "--report", report], sets].concat());
    }
    run_in_node("report.cjs", &[&one, &two, &four]);
    assert!(std::fs::read_to_string(two).unwrap().contains("class=\"off-scale\""));
}

#[test]
fn the_walk_through_of_the_api_runs() {
    run_page("docs/http-api.md");
}

#[test]
fn the_guide_to_experiments_runs() {
    run_page("docs/ab-testing.md");
}

#[test]
fn the_guide_for_slurm_users_runs() {
    run_page("docs/slurm.md");
}

/// Runs the shell blocks of a page. Each `# => TEXT` is a line that the commands must print, in order.
/// One that ends in `...` is the start of a line.
fn run_page(page: &str) {
    let manual = std::fs::read_to_string(root().join(page)).unwrap();
    let script: String =
        manual.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let expected: Vec<_> =
        script.lines().filter_map(|line| Some(line.split_once("# => ")?.1)).collect();
    let daemon = Daemon::new("");
    std::os::unix::fs::symlink("data", daemon.path("loomyard-data")).unwrap();
    let bin = Path::new(BINARY).parent().unwrap().display();
    let stand_ins = root().join("tests/tools/bin");
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(daemon.path(""));
    shell
        .env("PATH", format!("{bin}:{}:{}", stand_ins.display(), std::env::var("PATH").unwrap()))
        .env("no_proxy", "*")
        .env("LOOMYARD_CACHE_DIR", policy_cache());
    let output = shell.env("LOOMYARD_SERVER", &daemon.url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    let mut lines = printed.lines();
    assert!(expected.len() > 3);
    for wanted in expected {
        let start = wanted.strip_suffix("...");
        assert!(
            lines.any(|line| start.map_or(line == wanted, |start| line.starts_with(start))),
            "{wanted} is not in:\n{printed}"
        );
    }
}
