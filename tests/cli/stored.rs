//! Decisions and policies as a release made them. `tests/stored/README.md` says what they are.

use crate::Files;
use crate::harness::{flawless, number};
use crate::pins::{assert_answers_hold, assert_compiled_policies_hold, assert_pins_hold, pins};

const SHARED_GPUS: &str = r#"{"node": {"name": "gpus", "capacity": {"cpu": 16, "gpu": 4}}}
{"app": {"name": "shares", "stages": [{"name": "s", "size": {"cpu": 1, "gpu": 0.3}, "tasks": [{"duration_ms": 5000, "count": 20}]}]}}"#;

#[test]
fn policies_compiled_for_1_0_run_without_a_fault_and_decide_as_they_did() {
    let files = Files::new();
    let made = files.generate("--mix lifecycle --cluster-size 20 --apps 28 --utilisation 1.2");
    let trace = files.write("gpus.jsonl", std::fs::read_to_string(made).unwrap() + SHARED_GPUS);
    let run = |set: &str| flawless(&["simulate", &trace, "--policy", set]);
    let stored = |name: &str| format!("tests/stored/policies-1.0/{name}.wasm");

    let defaults = ["timed-delay", "local-reuse", "oldest-first"].map(stored).join("+");
    let as_in_release_1 = "local-reuse:widest=any,contended-ms=1000000000000";
    assert_eq!(run(&defaults)["decision_digest"], run(as_in_release_1)["decision_digest"]);

    let result = run(&format!("{defaults}+{}", stored("fgd")));
    assert_eq!(result["policies"]["placement"], "fgd");
    for key in ["locality.rack", "lifecycle.reuses", "lifecycle.promotions"] {
        assert!(number(&result, key) > 0.0, "{key}");
    }
}

/// The other three languages take too long to compile, and are in `tests/sdks`.
#[test]
fn policies_compiled_from_rust_and_c_decide_as_they_are_pinned() {
    for version in ["1.0", "1.1"] {
        assert_compiled_policies_hold(version, &["rust", "c"]);
    }
}

#[test]
fn policies_compiled_for_1_1_decide_and_answer_as_they_are_pinned() {
    let locate = |policy: &str| format!("tests/stored/policies-1.1/{policy}");
    assert_pins_hold(&pins("decisions/policies-1.1.txt"), locate);
    for name in ["predicted-shortest", "least-lost-work", "cheapest", "kube-default"] {
        assert_answers_hold(name, &locate(&format!("{name}.wasm")));
    }
}

const SHIPPED: &str = "decisions/shipped.txt";

#[test]
fn shipped_policies_decide_as_they_are_pinned() {
    assert_pins_hold(&pins(SHIPPED), str::to_owned);
}

/// A pin is worth nothing if another policy would meet it too.
#[test]
fn every_shipped_policy_has_a_pin_that_tells_it_from_the_others() {
    let pins = pins(SHIPPED);
    let of = |name: &'static str| pins.iter().filter(move |pin| pin.policy == name);
    let differ = |one, other| {
        of(one).any(|a| {
            of(other)
                .any(|b| (&a.workload, &a.flags) == (&b.workload, &b.flags) && a.digest != b.digest)
        })
    };
    let names = || loomyard_shipped::ALL.iter().map(|shipped| shipped.name);
    // Naming any one default runs them all, so no workload can tell two of those apart.
    let is_default = |name| loomyard_shipped::DEFAULTS.contains(&name);
    for name in names() {
        for rival in names().filter(|rival| *rival != name) {
            let told = differ(name, rival) || (is_default(name) && is_default(rival));
            assert!(told, "no workload in {SHIPPED} tells `{name}` from `{rival}`");
        }
    }
}
