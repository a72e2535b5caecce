//! Whatever a policy does, the run finishes with a clean audit and names the fault.

use serde_json::Value;

use crate::harness::{json, loomyard};
use crate::{Files, assert_mentions, stdout};

const WORK: &str = "--mix lifecycle --cluster-size 10 --apps 14 --tasks 12 --utilisation 1.5";
/// Little fuel, so that endless loops end soon.
const SETTINGS: &str = "[sandbox]\nfuel = 5_000_000\n[scheduler]\nstarvation_ms = 10_000";

fn policy(file: &str, fault: &str) -> String {
    format!("tests/misbehaving/built/{file}.wasm:fault={fault}")
}

/// A busy workload, and one task whose host never has room, since it is not a node.
fn trace(files: &Files) -> String {
    let stray = r#"{"app": {"name": "stray", "stages": [{"name": "s", "size": {"cpu": 1},
                    "tasks": [{"duration_ms": 1, "hosts": ["elsewhere"]}]}]}}"#;
    files.write("busy.jsonl", std::fs::read_to_string(files.generate(WORK)).unwrap() + stray)
}

fn run(file: &str, fault: &str) -> Value {
    let files = Files::new();
    let (trace, config) = (trace(&files), files.write("c.toml", SETTINGS));
    let result = json(&["simulate", &trace, "--config", &config, "--policy", &policy(file, fault)]);
    assert_eq!(result["tasks"]["completed"], result["trace"]["tasks"], "{fault}");
    assert_eq!(result["audit_violations"], 0, "{fault}");
    result
}

#[test]
fn each_fault_is_named_with_its_policy() {
    for (file, fault, kind, message) in [
        ("misbehaving", "endless-loop", "out-of-fuel", "fuel"),
        ("misbehaving", "memory-hog", "out-of-memory", "cap of 128"),
        ("misbehaving", "trap", "trap", "this policy traps on purpose"),
        ("misbehaving", "deep-recursion", "stack-overflow", "recursed"),
        ("misbehaving", "wrong-length", "invalid-answer", "numbers for"),
        ("misbehaving", "nan", "invalid-answer", "NaN"),
        ("misbehaving", "log-flood", "log-flood", "in one call"),
        ("misbehaving", "refuse-all", "starvation", "while a node had room"),
        ("misbehaving", "out-of-scope", "out-of-scope", "`asks`"),
        ("misbehaving", "unknown-id", "out-of-scope", "not scoring"),
        ("misbehaving-hooks", "trap", "trap", "panicked"),
        ("misbehaving-hooks", "wait-forever", "starvation", "while a node had room"),
        ("misbehaving-hooks", "skip-forever", "starvation", "while a node had room"),
        ("misbehaving-hooks", "bad-successor", "invalid-answer", "successor"),
        ("misbehaving-hooks", "never-promote", "starvation", "while a node had room"),
        ("misbehaving-hooks", "nan-rank", "invalid-answer", "NaN"),
        ("misbehaving-hooks", "missing-rank", "invalid-answer", "0 numbers"),
        ("misbehaving-wasi", "files", "trap", "no folder is open"),
        ("misbehaving-wasi", "sockets", "forbidden", "create-tcp-socket"),
    ] {
        let first = &run(file, fault)["faults"][0];
        assert_eq!(
            [&first["policy"], &first["kind"]],
            [&format!("misbehaving-{fault}"), kind],
            "{first}"
        );
        assert_mentions(first["message"].as_str().unwrap(), &[message]);
    }
}

#[test]
fn a_policy_that_always_traps_is_ejected_and_changes_no_decision() {
    let (trapping, files) = (run("misbehaving", "trap"), Files::new());
    let (trace, config) = (trace(&files), files.write("c.toml", SETTINGS));
    let sound = json(&["simulate", &trace, "--config", &config]);
    assert_eq!(trapping["decision_digest"], sound["decision_digest"]);
    assert_eq!(trapping["policy_faults"], 10);
    assert_mentions(&trapping["faults"][0]["backtrace"].to_string(), &["panic"]);
    let text = stdout(&["simulate", &trace, "--policy", &policy("misbehaving", "trap")]);
    assert_mentions(&text, &["`misbehaving-trap` had 10 of kind trap, and was ejected"]);
}

#[test]
fn a_device_without_room_is_not_booked() {
    let files = Files::new();
    let trace = files.trace(
        r#"{"node": {"name": "a", "capacity": {"gpu": 1}}}
           {"app": {"name": "job", "stages": [{"name": "s", "size": {"gpu": 0.5}, "tasks": [{"duration_ms": 1}]}]}}"#,
    );
    let result = json(&["simulate", &trace, "--policy", &policy("misbehaving", "bad-device")]);
    assert_eq!(result["faults"][0]["message"], "device 1 has no room");
    assert_eq!(result["tasks"]["completed"], 1);
}

#[test]
fn sleeping_printing_and_holding_are_harmless() {
    for (file, fault) in [
        ("misbehaving-wasi", "sleep"),
        ("misbehaving-wasi", "print"),
        ("misbehaving-hooks", "hold-forever"),
    ] {
        assert_eq!(run(file, fault)["policy_faults"], 0, "{fault}");
    }
}

#[test]
fn wasi_shows_nothing_of_the_machine_and_printing_goes_to_the_log() {
    let files = Files::new();
    let trace = files.generate("--cluster-size 1 --apps 1 --tasks 1");
    let log = |fault| {
        let mut command =
            loomyard(&["simulate", &trace, "--policy", &policy("misbehaving-wasi", fault)]);
        let output =
            command.env("LOOMYARD_LOG", "policy=info").assert().success().get_output().clone();
        assert!(!String::from_utf8(output.stdout).unwrap().contains("hello"));
        let lines = String::from_utf8(output.stderr).unwrap();
        lines
            .lines()
            .filter_map(|line| Some(line.split_once("line=")?.1.to_owned()))
            .collect::<Vec<_>>()
    };
    assert_eq!(log("print")[0], r#""hello from stdout""#);
    let ambient = log("ambient");
    assert_mentions(&ambient.concat(), &["environment=[]", "wall-s=0.0000", "random="]);
    assert_eq!(ambient, log("ambient"));
}

#[test]
fn limits_can_be_set_for_one_policy() {
    let files = Files::new();
    let config = files.write("c.toml", "[sandbox.policy.misbehaving]\nmemory_mib = 40");
    let (trace, hog) = (files.generate(WORK), policy("misbehaving", "memory-hog"));
    let result = json(&["simulate", &trace, "--config", &config, "--policy", &hog]);
    assert_mentions(result["faults"][0]["message"].as_str().unwrap(), &["cap of 40"]);
}
