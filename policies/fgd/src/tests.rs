use loomyard_policies_common::testing::{cluster, node};
use loomyard_sdk::testing::{Cluster, FakeNode, configure, shape};

use super::*;

// 100 sigmoid(x) is 26.9 at -1, 37.8 at -0.5, 50 at 0, 62.2 at 0.5 and 73.1 at 1.

#[test]
fn filling_a_fragment_beats_making_one() {
    let cluster = cluster([node(&[1000, 500]), node(&[1000, 1000])], &[([1, 1, 1000], 1)]);
    let half = shape([1, 1, 500]);
    assert_eq!(cluster.score(&Fgd::default(), &half), [62.0, 37.0]);
    assert_eq!(cluster.choose_device(&Fgd::default(), &half, 0), 1);
}

#[test]
fn the_best_device_need_not_be_the_fullest() {
    let cluster = cluster([node(&[100, 500, 700])], &[([1, 1, 500], 1)]);
    assert_eq!(cluster.choose_device(&Fgd::default(), &shape([1, 1, 200]), 0), 2);
}

#[test]
fn taking_the_cpu_that_feeds_a_gpu_strands_it() {
    let nodes = [node(&[1000]), node(&[1000]).with_free([8, 64])];
    let cluster = cluster(nodes, &[([8, 1, 1000], 1)]);
    assert_eq!(cluster.score(&Fgd::default(), &shape([4, 1, 0])), [50.0, 26.0]);
}

#[test]
fn breaking_up_the_last_pair_strands_the_other_gpu() {
    let cluster = cluster([node(&[1000, 1000]), node(&[1000; 3])], &[([1, 1, 2000], 1)]);
    assert_eq!(cluster.score(&Fgd::default(), &shape([1, 1, 1000])), [26.0, 50.0]);
}

#[test]
fn a_model_that_typical_work_refuses_is_used_first() {
    let mut cluster = cluster([node(&[1000]), node(&[1000])], &[([1, 1, 1000], 1)]);
    cluster.demand_mix[0].0.class = 3;
    cluster.nodes[1].refused_classes.push(3);
    assert_eq!(cluster.score(&Fgd::default(), &shape([1, 1, 1000])), [50.0, 73.0]);
}

#[test]
fn shapes_without_a_gpu_count_all_of_it_as_unusable() {
    let cluster = cluster([node(&[1000])], &[([1, 1, 1000], 1), ([1, 1, 0], 1)]);
    assert_eq!(cluster.score(&Fgd::default(), &shape([1, 1, 1000])), [62.0]);
}

#[test]
fn shapes_that_differ_in_memory_merge_before_the_commonest_are_picked() {
    let mix = [([1, 1, 0], 4), ([1, 1, 1000], 3), ([1, 2, 1000], 3)];
    let policy: Fgd = configure(r#"{"coverage": 0.5}"#).unwrap();
    assert_eq!(cluster([node(&[1000])], &mix).score(&policy, &shape([1, 1, 1000])), [50.0]);
}

#[test]
fn a_new_mix_replaces_what_was_kept() {
    let policy = Fgd::default();
    for (typical, score) in [([1, 1, 1000], 50.0), ([1, 1, 0], 73.0)] {
        let cluster = cluster([node(&[1000])], &[(typical, 1)]);
        assert_eq!(cluster.score(&policy, &shape([1, 1, 1000])), [score]);
    }
}

#[test]
fn packs_without_gpus_or_without_a_mix() {
    let plain = Cluster::of([FakeNode::new([8, 8]), FakeNode::new([8, 8]).with_free([4, 4])]);
    assert_eq!(plain.score(&Fgd::default(), &shape([2, 2])), [25.0, 75.0]);
    let unknown = cluster([node(&[1000; 4]), node(&[1000])], &[]);
    assert_eq!(unknown.score(&Fgd::default(), &shape([16, 1, 1000])), [62.0, 100.0]);
}

#[test]
fn coverage_is_a_share() {
    for settings in [r#"{"coverage": 0}"#, r#"{"coverage": 95}"#] {
        assert!(configure::<Fgd>(settings).unwrap_err().starts_with("coverage:"));
    }
}
