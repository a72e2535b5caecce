//! Spark's event logs.

use bytesize::MIB;
use serde_json::{Value, json};

use crate::{assert_refused, load};

fn log(app: &str, start: u64) -> String {
    let event = |kind: &str, mut fields: Value| {
        fields["Event"] = format!("SparkListener{kind}").into();
        format!("{fields}\n")
    };
    let executor = |id: &str| {
        event(
            "ExecutorAdded",
            json!({"Executor ID": id, "Executor Info": {"Host": "h", "Total Cores": 4}}),
        )
    };
    let stage = |id: u64, parents: &[u64], at: u64| {
        event(
            "StageSubmitted",
            json!({"Stage Info": {"Stage ID": id, "Parent IDs": parents, "Submission Time": start + at}}),
        )
    };
    let task = |stage: u64, id: u64, (from, to): (u64, u64), reason: &str, locality: &str| {
        let info = json!({"Task ID": id, "Launch Time": start + from, "Finish Time": start + to, "Host": "h", "Locality": locality});
        event(
            "TaskEnd",
            json!({"Stage ID": stage, "Task End Reason": {"Reason": reason}, "Task Info": info}),
        )
    };
    let properties = json!({"spark.executor.memory": "7g", "spark.executor.memoryOverhead": "1024",
        "spark.task.cpus": "2", "spark.task.resource.gpu.amount": "0.25", "spark.yarn.queue": "ml"});
    [
        event("LogStart", json!({})),
        event("EnvironmentUpdate", json!({"Spark Properties": properties})),
        event("ApplicationStart", json!({"App ID": app, "Timestamp": start})),
        executor("1"),
        event("ExecutorRemoved", json!({"Executor ID": "1"})),
        executor("2"),
        executor("3"),
        stage(0, &[], 100),
        stage(1, &[], 100),
        task(0, 0, (100, 150), "ExceptionFailure", "ANY"),
        task(0, 1, (150, 200), "Success", "NODE_LOCAL"),
        task(0, 1, (150, 200), "Resubmitted", "NODE_LOCAL"),
        task(1, 2, (100, 400), "Success", "PROCESS_LOCAL"),
        task(1, 2, (100, 400), "Success", "PROCESS_LOCAL"),
        event("JobEnd", json!({})),
        stage(3, &[0, 2], 430),
        task(3, 3, (430, 440), "Success", "ANY"),
    ]
    .concat()
}

#[test]
fn each_successful_task_counts_once_with_its_share_of_an_executor() {
    let workload = load(log("app", 5000)).unwrap();
    let totals = workload.totals();
    assert_eq!([totals.tasks, totals.skipped_tasks, totals.tasks_with_replicas], [3, 1, 1]);
    let app = &workload.apps()[0];
    assert_eq!((&*app.queue, app.stages[0].size.amounts()), ("ml", &[2000, 4096 * MIB, 250][..]));
    assert_eq!(workload.nodes[0].capacity.as_ref().unwrap().amounts(), [8000, 16_384 * MIB, 1000]);
}

#[test]
fn a_stage_follows_its_parents_and_whatever_ended_last() {
    let workload = load(log("app", 5000)).unwrap();
    let links: Vec<_> =
        workload.apps()[0].stages.iter().map(|s| (s.after.clone(), s.delay_ms)).collect();
    assert_eq!(links, [(vec![], 100), (vec![], 100), (vec![0, 1], 30)]);
}

#[test]
fn joined_logs_are_several_apps() {
    let workload = load(log("late", 9000) + &log("early", 5000)).unwrap();
    let apps: Vec<_> = workload.apps().iter().map(|app| (&*app.name, app.submit_ms)).collect();
    assert_eq!((apps, workload.totals().tasks), (vec![("late", 4000), ("early", 0)], 6));
}

#[test]
fn faults_are_placed_on_their_line() {
    let text = log("app", 0);
    assert_refused(load(&text[..text.len() - 20]), Some(17), "cut off");
    assert_refused(load(text.replace(":440", ":1")), Some(17), "finishes before it is launched");
    assert_refused(load(text.replace("7g", "lots")), None, "`spark.executor.memory` is `lots`");
}
