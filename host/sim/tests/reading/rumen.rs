//! Rumen traces and topologies.

use bytesize::MIB;
use loomyard_core::Resources;
use loomyard_sim::workload::Stage;

use crate::{assert_refused, load, load_with_nodes};

pub const TRACE: &str = r#"{"jobID": "late", "queue": null, "submitTime": 5000, "heapMegabytes": 640,
  "jobMapMB": -1, "jobReduceMB": 2048, "mapTasks": [
    {"preferredLocations": [{"layers": ["r1", "a\\.x"]}, {"layers": ["r2", "b"]}],
     "attempts": [{"result": "FAILED", "hostName": "c", "startTime": 1, "finishTime": 2},
                  {"result": "SUCCESS", "hostName": "/r2/c", "startTime": 6000, "finishTime": 9000}]},
    {"preferredLocations": [], "attempts": [{"result": "KILLED", "hostName": null}]},
    {"attempts": [{"result": "SUCCESS", "startTime": -1, "finishTime": 7000}]}],
  "reduceTasks": [
    {"attempts": [{"result": "SUCCESS", "startTime": 6500, "shuffleFinished": 9400, "finishTime": 10000}]},
    {"attempts": [{"result": "SUCCESS", "startTime": 6500, "shuffleFinished": 8000, "finishTime": 8200}]},
    {"attempts": [{"result": "SUCCESS", "startTime": 9500, "shuffleFinished": 9600, "finishTime": 9800}]}]}
{"jobID": "empty", "submitTime": 1, "mapTasks": [], "reduceTasks": []}
{"jobID": "early", "queue": "q", "submitTime": 3000, "heapMegabytes": -1, "reduceTasks": [],
  "mapTasks": [{"attempts": [{"result": "SUCCESS", "startTime": 3000, "finishTime": 3001}]}]}
"#;

pub const TOPOLOGY: &str = r#"{"name": "<root>", "children": [
  {"name": "r1", "children": [{"name": "a\\.x", "children": null}, {"name": "d", "children": []}]},
  {"name": "unused", "children": []}]}
"#;

fn durations(stage: &Stage) -> Vec<u64> {
    stage.tasks.iter().map(|task| task.duration_ms).collect()
}

#[test]
fn only_tasks_that_succeeded_count() {
    let totals = load(TRACE).unwrap().totals();
    assert_eq!((totals.apps, totals.skipped_apps), (2, 1));
    assert_eq!((totals.tasks, totals.skipped_tasks, totals.tasks_with_replicas), (6, 1, 1));
}

#[test]
fn the_clock_starts_at_the_earliest_job_wherever_it_stands() {
    let workload = load(TRACE).unwrap();
    let apps: Vec<_> = workload.apps().iter().map(|app| (&*app.queue, app.submit_ms)).collect();
    assert_eq!(apps, [("default", 2000), ("q", 0)]);
}

#[test]
fn a_reduce_follows_the_maps_and_does_not_wait_for_them_twice() {
    let workload = load(TRACE).unwrap();
    let reduce = &workload.apps()[0].stages[1];
    assert_eq!(reduce.after, [0]);
    assert_eq!(durations(reduce), [1000, 200, 300]);
}

#[test]
fn unknown_sizes_and_times_are_filled_in_and_stated() {
    let workload = load(TRACE).unwrap();
    let stages = || workload.apps().iter().flat_map(|app| &app.stages);
    let sizes: Vec<_> = stages().map(|stage| stage.size.clone()).collect();
    assert_eq!(sizes, [640, 2048, 1024].map(|mib| Resources::new(1000, mib * MIB)));
    assert_eq!(durations(stages().next().unwrap()), [3000, 3000]);
    assert!(workload.assumptions.iter().any(|line| line.contains("unknown or reversed (1)")));
}

#[test]
fn hosts_come_from_replicas_attempts_and_the_topology() {
    let workload = load_with_nodes(TRACE, TOPOLOGY).unwrap();
    let hosts = workload.hosts.all().iter();
    let hosts: Vec<_> = hosts.map(|h| (&*h.name, h.rack.as_deref().unwrap(), h.is_node)).collect();
    assert_eq!(
        hosts,
        [("c", "r2", false), (r"a\.x", "r1", true), ("b", "r2", false), ("d", "r1", true)]
    );
}

#[test]
fn faults_are_placed_on_their_line() {
    assert_refused(load(&TRACE[..TRACE.find("KILLED").unwrap()]), Some(6), "cut off");
    let typed = TRACE.replace("9800", "\"soon\"");
    assert_refused(load(typed), Some(11), "reduceTasks[2].attempts[0].finishTime");
    assert_refused(load(TRACE.replace("\"submitTime\": 3000,", "")), Some(13), "no `submitTime`");
    assert_refused(load(format!("{TRACE}done\n")), Some(15), "Mend the JSON");
    assert_refused(load(TRACE.replace("SUCCESS", "FAILED")), None, "7 never succeeded");
    let twice = TOPOLOGY.replace("\"d\"", r#""a\\.x""#);
    assert_refused(load_with_nodes(TRACE, &twice), Some(1), "listed twice");
}

#[test]
fn endless_nesting_is_refused() {
    let deep = r#"{"name": "n", "children": ["#.repeat(100_000);
    assert_refused(load_with_nodes(TRACE, &deep), Some(1), "recursion limit");
}
