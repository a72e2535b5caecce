//! What `compare` concludes, and what it refuses to conclude.

use serde_json::{Value, json};

use crate::compare::difference;
use crate::errors::assert_fails;
use crate::harness::{json, number};
use crate::{Files, assert_mentions, stdout};

const LOOPS: &str = "tests/misbehaving/built/misbehaving.wasm:fault=endless-loop";

fn headline(result: &Value) -> &str {
    result["headline"].as_str().unwrap()
}

/// An app of one stage.
pub fn app(name: &str, submit_ms: u64, size: Value, tasks: Value) -> String {
    let stages = json!([{"name": "s", "size": size, "tasks": tasks}]);
    format!("{}\n", json!({"app": {"name": name, "submit_ms": submit_ms, "stages": stages}}))
}

#[test]
fn an_ejected_set_gets_no_verdict_and_ranks_last() {
    let files = Files::new();
    let trace = files.generate("--apps 10 --cluster-size 10 --utilisation 0.9");
    let result = json(&["compare", &trace, "best-fit", LOOPS, "--seeds", "2"]);
    assert_eq!([&result["arms"][0]["ejected"], &result["arms"][1]["ejected"]], [false, true]);
    assert!(
        result["differences"].as_array().unwrap().iter().all(|own| own["verdict"] == "no-verdict")
    );
    assert_mentions(headline(&result), &["There is no verdict", "was ejected", "fuel"]);
    assert!(!result["verdicts"].to_string().contains("better"));

    let result = json(&["compare", &trace, LOOPS, "no-delay", "timed-delay", "--seeds", "2"]);
    assert_eq!(result["ranking"][2], LOOPS);
    assert_eq!(result["lead"]["set"], result["ranking"][0]);
    assert_mentions(headline(&result), &["was ejected", "no-delay", "timed-delay"]);
}

/// Spreading the two small tasks blocks both nodes, so that the large one waits for 100 s.
fn blocked_by_spreading(nodes: &str) -> String {
    let small = app("small", 0, json!({"cpu": 1}), json!([{"duration_ms": 101_000, "count": 2}]));
    let large = app("large", 1000, json!({"cpu": 8}), json!([{"duration_ms": 10_000}]));
    format!("{nodes}\n{small}{large}")
}

#[test]
fn a_difference_in_every_run_wins_with_no_interval() {
    let files = Files::new();
    let trace =
        files.trace(&blocked_by_spreading(r#"{"node": {"name": "a"}} {"node": {"name": "b"}}"#));
    let result = json(&["compare", &trace, "least-allocated", "best-fit"]);
    assert_eq!(result["ranking"], json!(["best-fit", "least-allocated"]));
    assert_eq!(
        headline(&result),
        "best-fit ranks first on mean app time, with 55.5 s against 105.5 s for least-allocated. \
         It is better in every run than least-allocated, by 50.0 s."
    );
    let found = difference(&result, "best-fit", "app_time_ms.mean");
    assert_eq!(
        json!([found["verdict"], found["low"], found["mean"]]),
        json!(["better", null, -50_000.0])
    );
}

#[test]
fn a_set_that_finishes_less_is_not_better_on_time() {
    let files = Files::new();
    // The late app can run only on the large node, and only before that fails.
    let nodes = r#"{"node": {"name": "large", "capacity": {"cpu": 8}, "outages": [{"at_ms": 500000}]}}
                   {"node": {"name": "small", "capacity": {"cpu": 2}}}"#;
    let early = app("early", 0, json!({"cpu": 1}), json!([{"duration_ms": 100_000}]));
    let late = app("late", 1, json!({"cpu": 8}), json!([{"duration_ms": 450_000}]));
    let trace = files.trace(&format!("{nodes}\n{early}{late}"));
    for sets in [["best-fit", "least-allocated"], ["least-allocated", "best-fit"]] {
        let result = json(&["compare", &trace, sets[0], sets[1], "--seeds", "2"]);
        assert_eq!(result["ranking"], json!(["best-fit", "least-allocated"]));
        assert_eq!(difference(&result, sets[1], "app_time_ms.mean")["verdict"], "no-verdict");
        assert_mentions(headline(&result), &["best-fit ranks first, since it finishes more work"]);
    }
}

#[test]
fn a_tiny_difference_is_negligible_and_stays_out_of_the_headline() {
    let files = Files::new();
    let tasks = json!([{"duration_ms": 880_000, "hosts": ["gone"]}]);
    let trace = files.trace(&format!(
        "{{\"node\": {{\"name\": \"n\"}}}}\n{}",
        app("a", 0, json!({"cpu": 1}), tasks)
    ));
    let brief = "timed-delay:node-ms=5,rack-ms=0";
    let result = json(&["compare", &trace, "no-delay", brief, "--seeds", "2"]);
    for metric in ["app_time_ms.mean", "task_wait_ms.mean"] {
        let found = difference(&result, brief, metric);
        assert!(found["verdict"] == "negligible" && found["mean"] == 5.0, "{found}");
    }
    assert_eq!(difference(&result, brief, "allocated_pct.cpu")["verdict"], "negligible");
    assert_mentions(headline(&result), &["No set wins on mean app time", "22.0 min"]);
    assert!(!result["verdicts"].to_string().contains("waiting"));
}

#[test]
fn several_sets_are_ranked_on_the_scarce_resource_or_on_the_metric_given() {
    let files = Files::new();
    let nodes = String::from_iter((0..12).map(|node| format!("n{node},64000,100000,8\n")));
    let nodes = files.write("nodes.csv", format!("sn,cpu_milli,memory_mib,gpu\n{nodes}"));
    let pods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1000,1,1,300\nb,1000,1,1,700\nc,1000,1,1,500\nd,8000,1,8,1000\n";
    let pods = files.write("pods.csv", pods);
    let args =
        ["compare", &pods, "random", "best-fit", "native", "--nodes", &nodes, "--fill", "1.3"];
    let result = json(&args);
    assert_eq!([&result["metric"], &result["ranking"][0]], ["allocated_pct.gpu", "best-fit"]);
    assert_mentions(
        headline(&result),
        &["best-fit allocates", "of the GPUs, against", "It clearly beats"],
    );
    assert!(number(&result, "lead.low") > 0.0);
    assert_eq!(stdout(&args).matches("95% interval").count(), 1);
    let on_fuel = json(&[&args[..], &["--metric", "policy_fuel_per_grant"]].concat());
    assert_eq!(on_fuel["ranking"][0], "native");
    assert_fails(
        &[&args[..], &["--metric", "makespan_ms"]].concat(),
        1,
        &["`makespan_ms`", "allocated_pct.gpu"],
    );
}

#[test]
fn a_set_whose_fallback_decides_gets_no_verdict_even_if_it_is_never_ejected() {
    let files = Files::new();
    let trace =
        files.trace(&blocked_by_spreading(r#"{"node": {"name": "a"}} {"node": {"name": "b"}}"#));
    let result = json(&["compare", &trace, "least-allocated", LOOPS, "--seeds", "2"]);
    assert_eq!([&result["arms"][1]["ejected"], &result["arms"][1]["judged"]], [false, false]);
    assert_eq!(difference(&result, LOOPS, "app_time_ms.mean")["verdict"], "no-verdict");
    assert_mentions(headline(&result), &["There is no verdict", "fuel", "not judged"]);
}

#[test]
fn a_tie_at_the_top_does_not_hide_a_set_that_is_far_behind() {
    let files = Files::new();
    let trace =
        files.trace(&blocked_by_spreading(r#"{"node": {"name": "a"}} {"node": {"name": "b"}}"#));
    let result = json(&[
        "compare",
        &trace,
        "least-allocated",
        "best-fit",
        "best-fit+no-delay",
        "--seeds",
        "2",
    ]);
    assert_mentions(
        headline(&result),
        &["are level, at 55.5 s. least-allocated trails, at 105.5 s."],
    );
}

#[test]
fn one_step_of_a_quantile_is_negligible() {
    let files = Files::new();
    // Run remotely, the shorter apps end 1 ms below a quantile's step of 8,192 ms.
    let tasks = |duration_ms: u64| json!([{"duration_ms": duration_ms, "hosts": ["gone"]}]);
    let apps = (0..20).map(|index| {
        let duration_ms = if index == 0 { 800_000 } else { 704_511 };
        app(&format!("a{index}"), 0, json!({"cpu": 0.1}), tasks(duration_ms))
    });
    let trace =
        files.trace(&format!("{{\"node\": {{\"name\": \"n\"}}}}\n{}", String::from_iter(apps)));
    let brief = "timed-delay:node-ms=5,rack-ms=0";
    let result = json(&["compare", &trace, "no-delay", brief, "--seeds", "2"]);
    let found = difference(&result, brief, "app_time_ms.p95");
    assert!(found["mean"] == 8192.0 && found["verdict"] == "negligible", "{found}");
}

#[test]
fn apps_that_never_finish_are_in_the_headline_and_give_no_time() {
    let files = Files::new();
    let tasks = json!([{"duration_ms": 1000}]);
    let (early, huge) = (
        app("early", 0, json!({"cpu": 2}), tasks.clone()),
        app("huge", 5000, json!({"cpu": 99}), tasks),
    );
    let trace = files.trace(&format!("{{\"node\": {{\"name\": \"n\"}}}}\n{early}{huge}"));
    let args = ["compare", &trace, "best-fit", "native", "--seeds", "2"];
    assert_mentions(headline(&json(&args)), &["at 1.0 s", "1 of 2 apps never finished"]);
    let late = json(&[&args[..], &["--warm-up", "2s"]].concat());
    assert_mentions(headline(&late), &["There is no verdict on mean app time"]);
    assert_mentions(&stdout(&["simulate", &trace]), &["Useful     cpu 25.00%"]);
    assert_mentions(&stdout(&["simulate", &trace, "--warm-up", "2s"]), &["App time   none"]);
}
