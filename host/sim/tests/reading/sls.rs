//! The files of Hadoop's load simulator.

use bytesize::MIB;
use loomyard_core::{Execution, Resources};

use crate::{assert_refused, load, load_with_nodes};

const JOBS: &str = r#"// Pasted from a manual.
{"num.nodes": 3, "num.racks": 2}
{
  "am.type": "mapreduce", // the default
  "job.start.ms": 500, "job.queue.name": "root.etl", "job.id": "a", "job.count": "2",
  "job.label.expression": "fast",
  "job.tasks": [
    {"container.type": "reduce", "container.priority": 10, "duration.ms": 7, "container.memory-mb": 2048},
    {"count": 3, "container.host": "/rack0/node0", "container.start.ms": 10, "container.end.ms": 30},
    {"container.duration.ms": 5, "container.start.ms": 0, "container.end.ms": 99}]
}
{"job.start.ms": 100, "job.tasks": [{"duration.ms": 1, "container.request.delay": 40,
  "container.execution.type": "OPPORTUNISTIC", "container.vcores": 2, "container.fpga": 1}]}
"#;

const NODES: &str = r#"{"rack": "r", "nodes": [{"node": "plain"}, {},
  {"node": "big", "vcores": 2, "yarn.io/gpu": 4, "labels": "fast, ssd(exclusive=false)"}]}"#;

#[test]
fn like_tasks_share_a_stage_and_reduces_follow_maps() {
    let workload = load(JOBS).unwrap();
    let apps: Vec<_> = workload.apps().iter().map(|app| (&*app.queue, app.submit_ms)).collect();
    assert_eq!(apps, [("etl", 400), ("etl", 400), ("default", 0)]);
    let [map, reduce] = &workload.apps()[0].stages[..] else { panic!() };
    let tasks: Vec<_> =
        map.tasks.iter().map(|task| (task.duration_ms, task.replicas.len())).collect();
    assert_eq!(tasks, [(20, 1), (20, 1), (20, 1), (5, 0)]);
    assert_eq!(
        (reduce.priority, &reduce.after, &reduce.size),
        (10, &vec![0], &Resources::new(1000, 2048 * MIB))
    );
    let late = &workload.apps()[2].stages[0];
    assert_eq!((late.delay_ms, late.execution), (40, Execution::Opportunistic));
    assert_eq!(late.size.amounts(), [2000, 1024 * MIB, 1]);
    assert_eq!(
        Vec::from_iter(workload.nodes.iter().map(|node| &*node.rack)),
        ["rack0", "rack1", "rack0"]
    );
}

#[test]
fn nodes_have_hadoops_defaults_and_an_exclusive_label_keeps_others_out() {
    let workload = load_with_nodes(JOBS, NODES).unwrap();
    let [plain, big] = &workload.nodes[..] else { panic!() };
    assert_eq!(plain.capacity, Some(Resources::new(10_000, 10_240 * MIB)));
    assert_eq!(big.capacity.as_ref().unwrap().amounts(), [2000, 10_240 * MIB, 0, 4000]);
    assert_eq!((big.labels.len(), Vec::from_iter(&big.taints)), (2, vec![&"fast".to_owned()]));
    assert_eq!(workload.apps()[0].stages[0].class.tolerates, big.taints);
}

#[test]
fn faults_name_the_job_and_the_task() {
    for (from, to, cause) in [
        (
            r#""container.end.ms": 30"#,
            r#""container.end.ms": 3"#,
            "job `a`: task 2: it has no duration",
        ),
        ("2048", r#""2G""#, "task 1: `container.memory-mb` is `2G`"),
        (r#""job.start.ms": 500,"#, "", "no `job.start.ms`"),
        (r#""job.count": "2""#, r#""job.count": 1e30"#, "`job.count` is"),
        (r#""count": 3"#, r#""count": 50000000"#, "more than 50000000 tasks"),
    ] {
        assert_refused(load(JOBS.replace(from, to)), Some(3), cause);
    }
    assert_refused(load(NODES), None, "Give it with --nodes");
    assert_refused(
        load_with_nodes(JOBS, &NODES.replace(r#""node": "big","#, "")),
        Some(1),
        "has no `node`",
    );
}
