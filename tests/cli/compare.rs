use serde_json::Value;

use crate::harness::{flawless, json, loomyard, number};
use crate::{Files, assert_mentions, stdout};

const MISBEHAVING: &str = "tests/misbehaving/built/misbehaving.wasm";

pub fn difference<'a>(result: &'a Value, set: &str, metric: &str) -> &'a Value {
    let mut all = result["differences"].as_array().unwrap().iter();
    all.find(|found| found["set"] == set && found["metric"] == metric).expect(metric)
}

#[test]
fn it_finds_a_real_effect_and_none_between_equals() {
    let files = Files::new();
    let trace = files.generate("--apps 30 --cluster-size 40 --utilisation 0.9");
    let result = json(&["compare", &trace, "timed-delay", "no-delay", "native", "--seeds", "4"]);
    let found = difference(&result, "no-delay", "locality.node_pct");
    assert!(
        found["verdict"] == "worse"
            && number(found, "low") < number(found, "high")
            && number(found, "high") < 0.0
    );
    let same = difference(&result, "native", "app_time_ms.mean");
    assert!(same["verdict"] == "no-clear-difference" && same["mean"] == 0.0);
    assert_eq!(
        result["verdicts"][1],
        "native is better than timed-delay on policy cost, and clearly worse on nothing."
    );
    let third = flawless(&["simulate", &trace, "--policy", "no-delay", "--seed", "2"]);
    assert_eq!(
        result["arms"][1]["metrics"]["app_time_ms.mean"]["by_seed"][2],
        third["app_time_ms"]["mean"]
    );
}

#[test]
fn intervals_widen_with_the_number_of_things_compared() {
    let files = Files::new();
    let trace = files.generate("--mix lifecycle --apps 14 --tasks 10 --cluster-size 10");
    let width =
        |more: &[&str]| {
            let result =
                json(&[&["compare", &trace, "--seeds", "3", "random", "best-fit"], more].concat());
            assert!((0.0..=1.0).contains(
                &result["arms"][0]["metrics"]["queue_fairness"]["mean"].as_f64().unwrap()
            ));
            let found = difference(&result, "best-fit", "app_time_ms.mean");
            number(found, "high") - number(found, "low")
        };
    assert!(width(&["spread", "no-delay"]) > 1.3 * width(&[]));
}

/// One node, so no seed has a tie to break. The second app's task waits 3 s for a host that is not there.
const NO_TIES: &str = r#"{"node": {"name": "only"}}
{"app": {"name": "a", "stages": [{"name": "s", "size": {"cpu": 4}, "tasks": [{"duration_ms": 1000, "hosts": ["gone"]}]}]}}"#;

#[test]
fn identical_runs_get_a_verdict_but_no_interval() {
    let files = Files::new();
    let trace = files.trace(NO_TIES);
    let result = json(&["compare", &trace, "no-delay", "timed-delay"]);
    assert_eq!(result["version"], 1);
    let found = difference(&result, "timed-delay", "task_wait_ms.mean");
    assert!(
        found["mean"] == 6000.0
            && found["varied"] == false
            && [found.get("low"), found.get("high")] == [Some(&Value::Null); 2]
            && found["verdict"] == "worse"
    );
    assert_mentions(
        &stdout(&["compare", &trace, "no-delay", "timed-delay"]),
        &["same for every seed", "worse in every run", "the seeds varied nothing"],
    );
}

#[test]
fn a_faulty_set_is_called_out_and_a_lone_one_is_wrong_usage() {
    let files = Files::new();
    let trace = files.trace(NO_TIES);
    let text = stdout(&["compare", &trace, "native", MISBEHAVING]);
    assert_mentions(text.lines().next().unwrap(), &["`misbehaving-trap`", "traps on purpose"]);
    loomyard(&["compare", &trace, "native"]).assert().code(2);
}

#[test]
fn load_copies_jitter_and_delays_reshape_a_trace() {
    let files = Files::new();
    let app = |at| {
        format!(
            r#"{{"app": {{"name": "a", "submit_ms": {at}, "stages": [{{"name": "s", "delay_ms": 500, "size": {{"cpu": 2}}, "tasks": [{{"duration_ms": 1000}}]}}]}}}}"#
        )
    };
    let trace =
        files.trace(&format!("{{\"node\": {{\"name\": \"n\"}}}}\n{}\n{}", app(0), app(8500)));
    let run =
        |flags: &[&str], key| number(&flawless(&[&["simulate", &trace], flags].concat()), key);
    assert_eq!(
        [run(&[], "makespan_ms"), run(&[], "useful_pct.cpu"), run(&[], "allocated_pct.cpu")],
        [10_000.0, 5.0, 5.0]
    );
    assert_eq!(
        [run(&["--load", "10"], "makespan_ms"), run(&["--load", "10"], "app_time_ms.mean")],
        [2350.0, 1500.0]
    );
    assert_eq!(run(&["--copies", "3"], "tasks.completed"), 6.0);
    let jittered =
        |set, seed| run(&["--jitter", "0.3", "--policy", set, "--seed", seed], "app_time_ms.mean");
    assert!(
        jittered("random", "1") == jittered("best-fit", "1")
            && jittered("random", "1") != jittered("random", "2")
    );
}

#[test]
fn room_is_stranded_where_the_usual_ask_does_not_fit() {
    let files = Files::new();
    let trace = files.trace(
        r#"{"node": {"name": "n", "capacity": {"cpu": 8, "memory": "32GiB"}}}
        {"app": {"name": "a", "stages": [{"name": "s", "size": {"cpu": 3, "memory": "4GiB"}, "tasks": [{"duration_ms": 1, "count": 20}]}]}}"#,
    );
    let report = files.write("report.html", "");
    let result = json(&["simulate", &trace, "--fill", "2", "--report", &report]);
    assert_eq!([number(&result, "version"), number(&result, "fill")], [1.0, 2.0]);
    assert_eq!([&result["stranded_pct"]["cpu"], &result["stranded_pct"]["memory"]], [25.0, 75.0]);
    assert_mentions(
        &std::fs::read_to_string(report).unwrap(),
        &["placed 2 tasks", "75.00%", "<polyline"],
    );
}

#[test]
fn a_shadow_changes_no_decision_even_if_it_loops() {
    let files = Files::new();
    let trace = files.generate("--mix lifecycle --apps 28 --cluster-size 20");
    let digest = &flawless(&["simulate", &trace])["decision_digest"];
    let shadowed = |set: &str| {
        let result = flawless(&["simulate", &trace, "--shadow", set]);
        assert_eq!(&result["decision_digest"], digest);
        let hooks = result["shadow"].as_object().unwrap().values();
        ["questions", "disagreements", "faults", "mean_fuel"]
            .map(|key| hooks.clone().map(|hook| number(hook, key)).sum::<f64>())
    };
    let [questions, disagreements, faults, fuel] = shadowed("native");
    assert!(questions > 0.0 && disagreements + faults + fuel == 0.0);
    let [questions, _, faults, _] = shadowed(&format!("{MISBEHAVING}:fault=endless-loop"));
    assert!(questions > 0.0 && faults == questions);
    let [questions, disagreements, _, fuel] = shadowed(&format!("{MISBEHAVING}:fault=refuse-all"));
    assert!(questions > 0.0 && disagreements == questions && fuel > 0.0);
}
