//! Gangs, order and backfill in a replay.

use serde_json::{Value, json};

use crate::harness::{flawless, json, number};
use crate::{Files, assert_mentions};

const BACKFILL: &str = "scheduler.overtaking = 'backfill'";

/// Nodes of one CPU, two to a rack, and then the apps. The first node has the outages.
fn trace(files: &Files, nodes: usize, outages: Value, apps: &[Value]) -> String {
    let nodes = (0..nodes).map(|index| {
        let (name, rack) = (format!("n{index}"), format!("r{}", index / 2));
        let outages = if index == 0 { outages.clone() } else { json!([]) };
        json!({"node": {"name": name, "rack": rack, "capacity": {"cpu": 1}, "outages": outages}})
    });
    let records = nodes.chain(apps.iter().map(|app| json!({"app": app})));
    files.trace(&Vec::from_iter(records.map(|record| record.to_string())).join("\n"))
}

fn stage(name: &str, tasks: u32, gang: Value) -> Value {
    let tasks = json!([{"duration_ms": 10_000, "count": tasks}]);
    json!({"name": name, "size": {"cpu": 1}, "gang": gang, "tasks": tasks})
}

fn app(name: &str, submit_ms: u64, tasks: u32, gang: Value) -> Value {
    json!({"name": name, "submit_ms": submit_ms, "stages": [stage("s", tasks, gang)]})
}

/// The second at which each app started, in order of name.
fn starts(files: &Files, trace: &str, settings: &str, set: &str) -> Vec<u64> {
    let (config, rows) = (files.write("c.toml", settings), files.path("apps.csv"));
    flawless(&["simulate", trace, "--config", &config, "--policy", set, "--apps-csv", &rows]);
    let mut starts = start_times(&rows, "app");
    starts.sort_unstable();
    starts.into_iter().map(|(_, ms)| ms / 1000).collect()
}

/// Each row of a CSV of results, as its value of one column and its `start_ms`.
fn start_times(path: &str, column: &str) -> Vec<(String, u64)> {
    let text = std::fs::read_to_string(path).unwrap();
    let rows = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(','))));
    let [name, start] =
        [column, "start_ms"].map(|column| rows[0].iter().position(|own| *own == column).unwrap());
    rows[1..].iter().map(|row| (row[name].into(), row[start].parse().unwrap())).collect()
}

#[test]
fn a_job_of_a_table_starts_whole_or_not_at_all() {
    let files = Files::new();
    let table =
        files.write("jobs.csv", "name,submit,duration,gpus,nodes\na,0,50,8,1\nb,1,100,32,4\n");
    let cluster = |nodes| format!("[simulator]\nnodes = {nodes}\nnode_size = {{gpu = 8}}");
    assert_eq!(starts(&files, &table, &cluster(4), "native"), [0, 50]);

    let result = json(&["simulate", &table, "--config", &files.write("c.toml", cluster(2))]);
    assert_eq!(result["tasks"], json!({"completed": 1, "unplaced": 4, "restarted": 0}));
    assert_eq!(
        result["unplaced"][0]["reason"],
        "its gang could never fit: it needs 4 tasks at once, and there is room for 2. The rest come to 16 gpu"
    );
}

#[test]
fn a_log_is_backfilled_as_in_the_manual() {
    let files = Files::new();
    let jobs = [(6, 100), (8, 100), (2, 500), (2, 500), (2, 90)].into_iter().enumerate();
    let jobs = jobs.map(|(at, (width, time))| {
        format!("{at} {at} 0 {time} {width} -1 -1 {width} {time} -1 1 1 1 -1 -1 -1 -1 -1\n")
    });
    let log = files.write("log.swf", format!("; MaxProcs: 10\n{}", String::from_iter(jobs)));
    assert_eq!(starts(&files, &log, BACKFILL, "fifo"), [0, 100, 2, 200, 4]);
    let never = BACKFILL.replace("backfill", "never");
    assert_eq!(starts(&files, &log, &never, "fifo"), [0, 100, 100, 200, 200]);
}

#[test]
fn a_pass_sees_all_that_happens_in_its_millisecond() {
    let files = Files::new();
    let mut urgent = app("c", 10_000, 1, Value::Null);
    urgent["importance"] = 1.into();
    let apps = [app("a", 0, 1, Value::Null), app("b", 10_000, 1, Value::Null), urgent];
    assert_eq!(starts(&files, &trace(&files, 1, json!([]), &apps), "", "native"), [0, 20, 10]);
}

#[test]
fn a_gang_that_never_fits_is_reported_and_blocks_nothing() {
    let files = Files::new();
    let mut huge = stage("huge", 1, json!({"name": "g"}));
    huge["size"]["cpu"] = 2.into();
    let apps = [
        app("wide", 0, 5, json!({})),
        app("racked", 0, 3, json!({"within": "rack"})),
        json!({"name": "mixed", "stages": [stage("s", 1, json!({"name": "g"})), huge]}),
        app("fine", 1000, 5, json!({"min": 4})),
    ];
    let trace = trace(&files, 4, json!([]), &apps);
    for (settings, set) in [
        ("", "native"),
        ("scheduler.mode = 'heartbeat'", "native"),
        ("scheduler.overtaking = 'never'", "fifo"),
        (BACKFILL, "least-attained"),
    ] {
        let config = files.write("c.toml", settings);
        let result = json(&["simulate", &trace, "--config", &config, "--policy", set]);
        assert_eq!(result["tasks"], json!({"completed": 5, "unplaced": 10, "restarted": 0}));
        assert!(number(&result, "app_wait_ms.max") <= 1000.0, "{settings}");
        assert_eq!([&result["policy_faults"], &result["audit_violations"]], [0, 0]);
        assert_mentions(
            &result["unplaced"].to_string(),
            &[
                "it needs 5 tasks at once, and there is room for 4. The rest come to 1 cpu",
                "it needs 3 tasks at once within one `rack`, and there is room for 2",
                "its gang could never fit: for stage `huge`, no node could ever hold",
            ],
        );
    }
}

#[test]
fn a_gang_that_loses_a_node_is_refilled_or_else_starts_again() {
    let files = Files::new();
    let config = files.write("c.toml", "[scheduler]\nnode_expiry_ms = 2000\ngang_grace_ms = 3000");
    let run = |back_ms: Option<u64>| {
        let outages = json!([{"at_ms": 1000, "back_ms": back_ms}]);
        let trace = trace(&files, 2, outages, &[app("job", 0, 2, json!({}))]);
        let result = json(&["simulate", &trace, "--config", &config]);
        assert_eq!(result["audit_violations"], 0);
        let keys = [
            "tasks.completed",
            "tasks.restarted",
            "lifecycle.gangs_ended",
            "lifecycle.lost_work_ms",
        ];
        (keys.map(|key| number(&result, key) as u64), result)
    };
    let (counts, result) = run(Some(4000));
    assert_eq!((counts, &result["makespan_ms"]), ([2, 1, 0, 1000], &json!(14_000)));
    // The loss is known at 3 s, so the other member is killed at 6 s.
    let (counts, result) = run(Some(20_000));
    assert_eq!((counts, &result["makespan_ms"]), ([2, 2, 1, 7000], &json!(30_000)));
    assert_mentions(&result["assumptions"].to_string(), &["gang_grace_ms"]);
    let (counts, result) = run(None);
    assert_eq!(counts, [0, 2, 1, 7000]);
    assert_mentions(&result["unplaced"].to_string(), &["it needs 2 tasks at once"]);
}

#[test]
fn a_member_that_has_finished_neither_hides_a_loss_nor_strands_the_rest() {
    let files = Files::new();
    let config = files.write("c.toml", "[scheduler]\nnode_expiry_ms = 2000\ngang_grace_ms = 3000");
    // The loss is known at 3 s. One member ends before that, at the gang's deadline, or just after.
    for brief_ms in [500, 5999, 6000, 6001] {
        let mut stages = ["a", "b", "c"].map(|name| stage(name, 1, json!({"name": "g"})));
        for brief in 0..stages.len() {
            stages[brief]["tasks"][0]["duration_ms"] = brief_ms.into();
            let outages = json!([{"at_ms": 1000, "back_ms": 20_000}]);
            let trace = trace(&files, 3, outages, &[json!({"name": "job", "stages": stages})]);
            let rows = files.path("tasks.csv");
            flawless(&["simulate", &trace, "--config", &config, "--tasks-csv", &rows]);
            let mut long = start_times(&rows, "stage");
            long.retain(|(stage, _)| *stage != stages[brief]["name"]);
            assert!(long[0].1.abs_diff(long[1].1) <= 6000, "{brief_ms} ms: {long:?}");
            stages[brief]["tasks"][0]["duration_ms"] = 10_000.into();
        }
    }
}

#[test]
fn the_summary_names_the_rule_and_counts_the_apps_that_lack_an_estimate() {
    let files = Files::new();
    let table = "name,submit,duration,estimate,cpus,nodes\na,0,50,60,1,1\nb,1,100,,4,1\n";
    let table = files.write("jobs.csv", table);
    let assumed = |settings: &str, sets: &[&str]| {
        let config = files.write(
            "c.toml",
            format!("{settings}\nsimulator.node_size = {{cpu = 2}}\nsimulator.nodes = 2"),
        );
        json(&[&[sets[0], &table, "--config", &config], &sets[1..]].concat())["assumptions"]
            .to_string()
    };
    let lack = "run for ever: 1 of 2.";
    assert_mentions(
        &assumed(BACKFILL, &["simulate"]),
        &["Backfill protects 1 blocked claim", lack, "divided further: 1 job"],
    );
    assert_mentions(&assumed("", &["compare", "native", "shortest-job"]), &["by it: 1 of 2."]);
    assert!(!assumed("", &["simulate"]).contains("no estimate"));
}

#[test]
fn the_batch_mix_runs_whole_under_every_rule_and_is_ranked_on_slowdown() {
    let files = Files::new();
    let trace =
        files.generate("--mix batch --cluster-size 25 --apps 50 --tasks 20 --utilisation 2");
    for settings in ["", "scheduler.overtaking = 'never'", BACKFILL] {
        let config = files.write("c.toml", settings);
        let result = flawless(&["simulate", &trace, "--config", &config, "--policy", "fair"]);
        assert!(number(&result, "app_wait_ms.max") > 0.0);
    }
    for (set, metric) in
        [("shortest-job", "bounded_slowdown.mean"), ("best-fit", "app_time_ms.mean")]
    {
        assert_eq!(json(&["compare", &trace, "native", set, "--seeds", "2"])["metric"], metric);
    }
}
