use loomyard_policies_common::testing::{cluster, node};
use loomyard_sdk::testing::{Cluster, configure, shape};

use super::*;

fn best(cluster: &Cluster, resources: [u64; 3]) -> usize {
    let scores = cluster.score(&Snug::default(), &shape(resources));
    assert_ne!(scores[0], scores[1]);
    usize::from(scores[1] > scores[0])
}

#[test]
fn a_gap_is_left_that_later_work_can_fill() {
    let mix = [([1, 1, 300], 1), ([1, 1, 400], 1)];
    assert_eq!(best(&cluster([node(&[500]), node(&[700])], &mix), [1, 1, 300]), 1);
    assert_eq!(
        cluster([node(&[500, 700])], &mix).choose_device(&Snug::default(), &shape([1, 1, 300]), 0),
        1
    );
}

#[test]
fn cpu_is_kept_for_the_gpus_that_need_it() {
    let nodes = [node(&[1000, 1000]), node(&[1000])];
    assert_eq!(best(&cluster(nodes, &[([8, 1, 1000], 1)]), [8, 1, 0]), 1);
}

#[test]
fn a_set_is_not_broken_for_single_gpus() {
    let mix = [([1, 1, 1000], 1), ([1, 1, 4000], 1)];
    assert_eq!(best(&cluster([node(&[1000; 4]), node(&[1000; 3])], &mix), [1, 1, 1000]), 1);
}

#[test]
fn a_model_that_other_work_refuses_is_used_first() {
    let mut cluster = cluster([node(&[1000]), node(&[1000])], &[([0, 0, 1000], 1)]);
    cluster.demand_mix[0].0.class = 3;
    cluster.nodes[1].refused_classes.push(3);
    assert_eq!(best(&cluster, [1, 1, 1000]), 1);
}

#[test]
fn it_packs_without_a_mix() {
    assert_eq!(best(&cluster([node(&[1000; 4]), node(&[1000])], &[]), [1, 1, 1000]), 1);
    assert!(configure::<Snug>(r#"{"chances": 0}"#).unwrap_err().starts_with("chances:"));
}
