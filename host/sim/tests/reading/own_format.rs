//! Loomyard's own format, and the generator that writes it.

use bytesize::{GIB, MIB};
use loomyard_core::{Execution, Locality, Resources};
use loomyard_sim::synthetic::{Mix, Recipe, generate};
use loomyard_sim::trace;
use loomyard_sim::workload::{Promotion, ResizeKind, Stage, Workload};

use crate::{assert_refused, load, load_with_nodes};

pub const EVERYTHING: &str = r#"{"loomyard": {"version": 1, "resources": ["licences"], "devices": ["fpga"]}}
{"node": {"name": "a", "rack": "r", "labels": {"disk": "ssd"}, "taints": ["spot"],
  "capacity": {"cpu": 8, "memory": "32GiB", "fpga": 2, "licences": 3},
  "outages": [{"at_ms": 10, "back_ms": 20}, {"at_ms": 30}]}}
{"app": {"name": "job", "queue": "q", "submit_ms": 7, "allocation_latency_ms": 5, "stages": [
  {"name": "map", "size": {"cpu": 0.25, "memory": "1.5 GiB", "fpga": 0.5}, "priority": 2,
   "requires": [{"key": "disk", "values": ["ssd"]}], "tolerates": ["spot"], "tags": {"k": "v"},
   "prefers": [{"weight": 1, "rule": {"key": "old", "not": true}}], "relax_locality": false,
   "decline_beyond": "rack", "reuse": true, "launch_latency_ms": 3,
   "resizes": [{"at": 0.5, "kind": "grow-unused", "size": {"cpu": 1, "memory": "2GiB"}}],
   "tasks": [{"duration_ms": 100, "hosts": ["a", "b", "a"], "count": 3}]},
  {"name": "shuffle", "size": {"memory": "100B"}, "successor_of": "map", "tasks": [{"duration_ms": 1}]},
  {"name": "tidy", "size": {"licences": 1}, "after": ["map"], "execution": "opportunistic",
   "promotion": "requested", "tasks": [{"duration_ms": 0}]}]}}
"#;

pub const NODES: &str = r#"{"loomyard": {"version": 1}}
{"node": {"name": "b", "capacity": {"cpu": 1, "gpu": 4}}}
"#;

fn written(workload: &Workload) -> String {
    let mut text = Vec::new();
    trace::write(workload, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn sizes_and_counts_mean_what_the_manual_says() {
    let workload = load(EVERYTHING).unwrap();
    assert!(workload.resources.names().eq(["cpu", "memory", "fpga", "licences"]));
    assert_eq!(workload.nodes[0].capacity, Some(Resources::from(vec![8000, 32 * GIB, 2000, 3])));
    let map = &workload.apps()[0].stages[0];
    assert_eq!(map.size, Resources::from(vec![250, 1536 * MIB, 500]));
    assert_eq!((map.tasks.len(), map.tasks.get(2).replicas.len()), (3, 2));
}

#[test]
fn what_is_written_reads_back_the_same() {
    let lifecycle = Recipe { mix: Mix::Lifecycle, apps: 14, ..Recipe::default() };
    for workload in [load(EVERYTHING).unwrap(), generate(&lifecycle).unwrap()] {
        assert_eq!(load(written(&workload)).unwrap(), workload);
    }
}

#[test]
fn a_nodes_file_replaces_the_nodes_and_keeps_the_resources() {
    let workload = load_with_nodes(EVERYTHING, NODES).unwrap();
    assert_eq!(workload.nodes.len(), 1);
    assert_eq!(workload.nodes[0].capacity, Some(Resources::from(vec![1000, 0, 0, 0, 4000])));
    assert_eq!(load_with_nodes(EVERYTHING, EVERYTHING).unwrap(), load(EVERYTHING).unwrap());
}

#[test]
fn a_written_file_cut_between_lines_is_refused() {
    let text = written(&generate(&Recipe { apps: 3, ..Recipe::default() }).unwrap());
    let (kept, _) = text.trim_end().rsplit_once('\n').unwrap();
    assert_refused(load(kept), None, "promises 103 records, and it has 102");
}

#[test]
fn mistakes_name_their_place_and_remedy() {
    let cases = [
        (r#""version": 1,"#, r#""version": 2, "new": 1,"#, 1, "reads version 1"),
        (r#"["fpga"]"#, r#"["fpga", "cpu"]"#, 1, "`cpu` is not a device"),
        (r#""fpga": 2,"#, r#""fpga": 0.5,"#, 2, "whole number of devices"),
        (r#""at_ms": 30"#, r#""at_ms": 15"#, 2, "overlap"),
        (r#""fpga": 0.5"#, r#""fpga": 1.5"#, 5, "fraction of one device"),
        (r#""1.5 GiB""#, "1536", 5, "with its unit"),
        (r#""1.5 GiB""#, r#""1536""#, 5, "with its unit"),
        ("0.25", "0.0001", 5, "three decimals"),
        ("0.25", "1e30", 5, "past the limit"),
        (
            r#"{"licences": 1}"#,
            r#"{"licenses": 1}"#,
            5,
            "stage `tidy`: `licenses` is not a resource",
        ),
        (r#"["map"]"#, r#"["tidy"]"#, 5, "no earlier stage is called `tidy`"),
        (r#""name": "shuffle""#, r#""name": "map""#, 5, "same name"),
        ("grow-unused", "shrink", 5, "does not only lower"),
        (r#""at": 0.5"#, r#""at": 50"#, 5, "fractions from 0 to 1"),
        ("opportunistic", "guaranteed", 5, "not promoted"),
        (r#""count": 3"#, r#""count": 1000000000000"#, 5, "more than 50000000 tasks"),
        (r#""submit_ms": 7"#, r#""submit_ms": 1700000000000000"#, 5, "Check its unit"),
        (r#""reuse""#, r#""re_use""#, 9, "unknown field `re_use`"),
    ];
    for (from, to, line, cause) in cases {
        assert_refused(load(EVERYTHING.replacen(from, to, 1)), Some(line), cause);
    }
    assert_refused(load(NODES.split_once('\n').unwrap().1), Some(1), "the header is missing");
}

#[test]
fn a_seed_fixes_the_workload() {
    let of_seed = |seed| generate(&Recipe { seed, apps: 5, ..Recipe::default() }).unwrap();
    assert_eq!(of_seed(1), of_seed(1));
    assert_ne!(of_seed(1), of_seed(2));
}

#[test]
fn the_lifecycle_mix_uses_every_feature() {
    let workload = generate(&Recipe { mix: Mix::Lifecycle, apps: 7, ..Recipe::default() }).unwrap();
    let any =
        |test: &dyn Fn(&Stage) -> bool| workload.apps().iter().flat_map(|a| &a.stages).any(test);
    use ResizeKind::{Grow, GrowUnused, Shrink, ShrinkAtNode};
    for kind in [Grow, GrowUnused, Shrink, ShrinkAtNode] {
        assert!(any(&|stage| stage.resizes.iter().any(|resize| resize.kind == kind)));
    }
    for promotion in [Promotion::Allowed, Promotion::Requested] {
        assert!(any(&|s| s.execution == Execution::Opportunistic && s.promotion == promotion));
    }
    assert!(any(&|stage| stage.reuse) && any(&|stage| stage.successor_of.is_some()));
    assert!(any(&|stage| stage.decline_beyond == Locality::Node));
    assert!(workload.nodes.iter().any(|node| !node.outages.is_empty()));
}

#[test]
fn apps_arrive_at_the_load_asked_for() {
    let workload =
        generate(&Recipe { apps: 2_000, tasks: 4, load: 0.5, ..Recipe::default() }).unwrap();
    let tasks = workload.apps().iter().flat_map(|app| &app.stages).flat_map(|s| s.tasks.iter());
    let core_ms: u64 = tasks.map(|task| task.duration_ms).sum();
    let load = core_ms as f64 / (800 * workload.apps().last().unwrap().submit_ms) as f64;
    assert!((0.45..0.55).contains(&load), "{load}");
}
