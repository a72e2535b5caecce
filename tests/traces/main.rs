//! The public traces give their known totals and published results.
//!
//! `LOOMYARD_DATA=FOLDER cargo test -p loomyard --test traces`; see `docs/figures.md`.

#[path = "../cli/harness.rs"]
mod harness;

use harness::{flawless, json, number};
use rayon::prelude::*;

fn data(file: &str) -> String {
    let folder = std::env::var("LOOMYARD_DATA").expect("LOOMYARD_DATA names the folder of traces");
    format!("{folder}/{file}")
}

#[test]
fn rumen_traces_run_to_the_end_with_their_known_totals() {
    for (trace, topology, totals, cluster) in [
        (
            "19-jobs.trace.json.gz",
            Some("19-jobs.topology.json.gz"),
            [18, 1, 8404, 3425, 4644],
            [1545, 41],
        ),
        (
            "dispatch-trace-output.json.gz",
            Some("dispatch-topology-output.json.gz"),
            [3, 1, 203, 0, 154],
            [547, 41],
        ),
        ("2jobs2min-rumen-jh.json", None, [2, 0, 192, 0, 0], [0; 2]),
        ("truncated-trace-output", None, [1, 0, 21, 0, 20], [0; 2]),
        ("wordcount.json.gz", None, [1, 0, 4, 0, 3], [0; 2]),
    ] {
        let (trace, nodes) =
            (data(&format!("rumen/{trace}")), topology.map(|t| data(&format!("rumen/{t}"))));
        let mut args = vec!["simulate", &trace, "--policy", "best-fit+timed-delay"];
        args.extend(nodes.iter().flat_map(|nodes| ["--nodes", nodes]));
        let result = flawless(&args);
        let keys = ["apps", "skipped_apps", "tasks", "skipped_tasks", "tasks_with_replicas"];
        assert_eq!(keys.map(|key| &result["trace"][key]), totals, "{trace}");
        let placed: f64 =
            ["node", "rack", "any"].map(|level| number(&result["locality"], level)).iter().sum();
        assert_eq!(placed, f64::from(totals[4]));
        if topology.is_some() {
            assert_eq!(["nodes", "racks"].map(|key| &result["trace"][key]), cluster);
        }
    }
}

#[test]
fn native_decides_as_the_default_set_on_a_real_trace() {
    let trace = data("rumen/19-jobs.trace.json.gz");
    let digest = |set| flawless(&["simulate", &trace, "--policy", set])["decision_digest"].clone();
    assert_eq!(digest("native"), digest("least-allocated"));
}

#[test]
fn the_openb_lists_have_their_known_totals() {
    let (pods, nodes) =
        (data("openb/openb_pod_list_default.csv"), data("openb/openb_node_list_gpu_node.csv"));
    let workload = loomyard_sim::trace::load(pods.as_ref(), Some(nodes.as_ref())).unwrap();
    let asked: loomyard_core::Resources =
        workload.apps().iter().map(|app| &app.stages[0].size).sum();
    assert_eq!([asked.get(0), asked.get(2)], [85_436_012, 6_086_800]);
    let capacity: loomyard_core::Resources =
        workload.nodes.iter().flat_map(|node| &node.capacity).sum();
    assert_eq!(capacity.get(2), 6_212_000);
    let result = flawless(&["simulate", &pods, "--nodes", &nodes]);
    assert_eq!([&result["trace"]["tasks"], &result["trace"]["nodes"]], [8152, 1213]);
}

/// The figures are from the result files of Weng et al., "Beware of Fragmentation".
#[test]
fn packing_is_within_half_a_point_of_the_published_table() {
    let nodes = data("openb/openb_node_list_gpu_node.csv");
    for (list, published) in [
        ("default", [87.47, 90.85, 93.08, 95.39]),
        ("cpu250", [80.42, 83.81, 91.45, 93.41]),
        ("gpushare100", [79.44, 82.42, 85.01, 86.90]),
    ] {
        let pods = data(&format!("openb/openb_pod_list_{list}.csv"));
        for (policy, published) in
            ["random", "dot-product", "best-fit", "fgd"].into_iter().zip(published)
        {
            let allocated = |seed: u32| {
                let seed = seed.to_string();
                let result = json(&[
                    "simulate", &pods, "--nodes", &nodes, "--fill", "1.3", "--policy", policy,
                    "--seed", &seed,
                ]);
                assert_eq!([&result["policy_faults"], &result["audit_violations"]], [0, 0]);
                number(&result, "allocated_pct.gpu")
            };
            let mean = (0..10).into_par_iter().map(allocated).sum::<f64>() / 10.0;
            println!("{list} {policy}: {mean:.2}, published {published}");
            assert!((mean - published).abs() <= 0.5, "{list} {policy}: {mean}");
        }
    }
}
