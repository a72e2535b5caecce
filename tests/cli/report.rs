//! What the report says. `tests/tools` looks at it in a browser.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::root;
use crate::{Files, assert_mentions, stdout};

fn report(files: &Files, args: &[&str]) -> String {
    stdout(&[args, &["--report", &files.path("report.html")]].concat());
    std::fs::read_to_string(files.path("report.html")).unwrap()
}

#[test]
fn it_tells_of_failures_and_gives_each_unplaced_stage_its_true_reason() {
    let files = Files::new();
    let nodes = r#"{"node": {"name": "a", "outages": [{"at_ms": 500, "back_ms": 600}]}}
        {"node": {"name": "b", "labels": {"zone": "b"}, "taints": ["spot"]}}
        {"node": {"name": "c", "labels": {"zone": "c"}, "outages": [{"at_ms": 0}]}}
        {"node": {"name": "d", "labels": {"zone": "d"}, "capacity": {"cpu": 1}}}"#;
    let in_zone = |zone| json!({"requires": [{"key": "zone", "values": [zone]}]});
    let cases = [
        (json!({"size": {"cpu": 64}}), "none has more than 8 cpu"),
        (json!({"size": {"gpu": 1}}), "none has any gpu"),
        (in_zone("z"), "no node has the label `zone` with the value `z`"),
        (in_zone("b"), "a taint that it does not tolerate"),
        (in_zone("c"), "has failed for good"),
        (in_zone("d"), "are too small for 2 cpu"),
        (json!({"relax_locality": false}), "only on their own hosts"),
    ];
    let mut stages = Vec::from_iter((0..25).map(|_| cases[0].0.clone()));
    stages.extend(
        cases
            .iter()
            .map(|(stage, _)| stage.clone())
            .chain([json!({"tasks": [{"duration_ms": 1000}]})]),
    );
    let stages = stages.into_iter().zip(0..).map(|(own, number)| {
        let mut stage = json!({"name": format!("s{number}"), "size": {"cpu": 2}, "tasks": [{"duration_ms": 1, "hosts": ["gone"], "count": 100}]});
        stage.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        stage
    });
    let app = json!({"app": {"name": "job", "stages": Vec::from_iter(stages)}});
    let page = report(&files, &["simulate", &files.trace(&format!("{nodes}\n{app}"))]);
    assert_mentions(&page, &cases.map(|(_, reason)| reason));
    assert_mentions(
        &page,
        &[
            "3,200 tasks never ran",
            "stage `s31`",
            "node failures 2",
            "task restarts 1",
            "again from nothing",
        ],
    );
}

#[test]
fn it_says_what_was_run_with_no_local_path_and_explains_its_terms() {
    let files = Files::new();
    let trace = files.generate("--apps 10 --cluster-size 10");
    let policy = files.path("mine.wasm");
    std::fs::copy(root().join("policies/built/best-fit.wasm"), &policy).unwrap();
    let set = format!("{policy}+timed-delay:@{}", files.write("waits.json", r#"{"node-ms": 77}"#));
    let config = files.write("c.toml", "[scheduler]\nreserve_after = 9");
    let single = report(
        &files,
        &["simulate", &trace, "--policy", &set, "--shadow", "spread", "--config", &config],
    );
    assert_mentions(&single, &["Shadow, which decided nothing", "placement: spread"]);
    let compared =
        report(&files, &["compare", &trace, "native", &set, "--seeds", "2", "--config", &config]);
    assert_mentions(&compared, &["mine.wasm+timed-delay:@waits.json"]);
    for page in [single, compared] {
        let version = concat!("Loomyard ", env!("CARGO_PKG_VERSION"));
        assert_mentions(
            &page,
            &[
                version,
                "placement: best-fit",
                "node-ms=77",
                "scheduler.reserve_after = 9",
                "was skipped",
            ],
        );
        assert_mentions(&page, &["<dt>Useful</dt>", "<dt>Fuel</dt>"]);
        assert!(!page.contains(&files.path("")));
    }
}

#[test]
fn nine_sets_have_nine_styles_and_lines_that_coincide_are_named() {
    let files = Files::new();
    let trace = files.generate("--apps 4 --cluster-size 4");
    let page = report(&files, &[&["compare", &trace, "--seeds", "2"][..], &["native"; 9]].concat());
    let styles = page.split("<polyline ").skip(1).map(|line| line.split(" points").next());
    assert_eq!(BTreeSet::from_iter(styles).len(), 9);
    assert_mentions(&page, &["The lines of native #1, native #2,", "and native #9 coincide."]);
}
