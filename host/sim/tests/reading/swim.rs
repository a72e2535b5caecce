//! SWIM workloads.

use crate::{assert_refused, load, load_with_nodes, rumen};

const JOBS: &str = "job0\t10\t10\t0\t0\t500\njob1\t25\t15\t67108865\t1073741824\t1\n";

#[test]
fn a_job_has_a_map_for_each_block_and_reduces_if_it_shuffles() {
    let workload = load(JOBS).unwrap();
    let durations = |app: usize| {
        let stages = workload.apps()[app].stages.iter();
        Vec::from_iter(
            stages.map(|stage| Vec::from_iter(stage.tasks.iter().map(|task| task.duration_ms))),
        )
    };
    assert_eq!(durations(0), [[2000]]);
    assert_eq!(durations(1), [[10_000, 2000], [66_004, 66_004]]);
    assert_eq!(workload.apps()[1].submit_ms, 15_000);
    assert!(workload.assumptions.iter().any(|line| line.contains("modelled: 3 maps")));
}

#[test]
fn replicas_are_on_the_nodes_that_are_given() {
    let workload = load_with_nodes(JOBS, rumen::TOPOLOGY).unwrap();
    let replicas = workload.apps()[0].stages[0].tasks.get(0).replicas;
    assert!(replicas.len() == 2 && replicas.iter().all(|host| workload.hosts.get(*host).is_node));
}

#[test]
fn spreadsheet_habits_and_further_columns_change_nothing() {
    for text in [
        JOBS.replace('\t', ","),
        JOBS.replace('\t', ";").replace('\n', "\r\n\r\n"),
        JOBS.replace('\n', "\tpath\t7\n"),
        format!("Facebook, 2009\n\njob\tsubmit\tgap\tinput\tshuffle\toutput\n{JOBS}"),
    ] {
        assert_eq!(load(&text).unwrap(), load(JOBS).unwrap(), "{text}");
    }
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_title() {
    assert_refused(load(JOBS.replace("\t500", "\tn/a")), Some(1), "`output bytes` is `n/a`");
    assert_refused(load(JOBS.replace("\t500", "")), Some(1), "this row has 5");
    assert_refused(load(JOBS.replace("67108865", "1e17")), Some(2), "more than 50000000 tasks");
}
