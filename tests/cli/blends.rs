//! Blends of placement policies, in replays.

use crate::harness::{flawless, json, loomyard};
use crate::{Files, assert_mentions};

const MISBEHAVING: &str = "tests/misbehaving/built/misbehaving.wasm";

#[test]
fn a_blend_decides_as_its_only_member_with_weight_does() {
    let files = Files::new();
    let trace = files.generate("--cluster-size 300 --apps 30");
    let run = |set| flawless(&["simulate", &trace, "--policy", set]);
    let digest = |set| run(set)["decision_digest"].take();
    assert_eq!(digest("2*best-fit+0*native"), digest("best-fit"));
    assert_eq!(
        digest("1e+2*best-fit+0E+0*native+predicted-shortest:limit=1e+1"),
        digest("best-fit+predicted-shortest:limit=10")
    );
    assert_eq!(digest("0 * best-fit + timed-delay + 1 * native"), digest("least-allocated"));
    assert_ne!(digest("best-fit"), digest("least-allocated"));
    let mixed = run("0.7*best-fit+0.3*spread:label=rack+no-delay");
    assert_eq!(mixed["policies"]["placement"], "0.7*best-fit+0.3*spread");
    assert_eq!(mixed["policies"]["locality-delay"], "no-delay");
    assert_eq!(run("spread:label=3e+no-delay")["policies"]["locality-delay"], "no-delay");
}

#[test]
fn a_fault_names_its_member() {
    let files = Files::new();
    let trace = files.generate("--cluster-size 5 --apps 2");
    for (fault, kind, remedy) in [
        ("nan", "invalid-answer", ""),
        ("wrong-length", "invalid-answer", ""),
        ("endless-loop", "out-of-fuel", "raise `fuel` or `fuel_per_row` under [sandbox]"),
        ("refuse-all", "starvation", "raise `starvation_ms`"),
    ] {
        for other in ["best-fit", "spread"] {
            let set = format!("1*{other}+0*{MISBEHAVING}:fault={fault}");
            let found = json(&["simulate", &trace, "--policy", &set])["faults"][0].take();
            assert_eq!(found["kind"], kind);
            let member = format!("its member `misbehaving-{fault}`");
            assert_mentions(found["message"].as_str().unwrap(), &[&member, remedy]);
        }
    }
}

#[test]
fn a_blend_that_cannot_be_says_why() {
    let files = Files::new();
    let (trace, crowd) = (files.generate("--apps 1"), ["1*spread"; 17].join("+"));
    for (set, cause) in [
        ("0.7*best-fit+spread", "a weight on each"),
        ("best-fit+spread", "a weight on each"),
        ("0,7*best-fit+0,3*spread", "its weight is `0,7`"),
        ("best-fit*0.7", "its weight is `best-fit`"),
        ("1*best-fit+-1*spread", "`spread`: its weight is -1"),
        ("nan*best-fit", "its weight is"),
        ("0*best-fit+0*spread", "every weight is 0"),
        ("1*best-fit+1*fifo", "`fifo`: it has a weight, and only placement"),
        (&crowd, "at most 16 members"),
    ] {
        let output = loomyard(&["simulate", &trace, "--policy", set]).assert().failure();
        let said = String::from_utf8_lossy(&output.get_output().stderr).replace('`', "");
        assert_mentions(&said, &[&cause.replace('`', "")]);
    }
}
