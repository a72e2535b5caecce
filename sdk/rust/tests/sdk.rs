//! The SDK as an author meets it.

use loomyard_sdk::__private::{Component, manifest::Guest};
use loomyard_sdk::scoring::rank_by;
use loomyard_sdk::testing::{Cluster, FakeAsk, FakeNode, candidate, configure, shape};
use loomyard_sdk::{
    Candidate, DelayVerdict, Locality, LocalityDelay, Nodes, Offer, Placement, Policy, ScoreScope,
    Shape, asks,
};

loomyard_sdk::settings! {
    struct Tuned {
        node_ms: u64 = 3000,
        widest: Locality = Locality::Rack,
    }
}

impl Policy for Tuned {
    fn validate(&self) -> Result<(), String> {
        if self.node_ms == 0 { Err("node-ms: must be positive".into()) } else { Ok(()) }
    }
}

impl Placement for Tuned {
    const SCOPE: ScoreScope = ScoreScope::Ask;

    fn score(&self, _shape: &Shape, nodes: Nodes) -> Vec<f64> {
        nodes.map(|node| (u64::from(node.id) * 100 + node.capacity[1] * 10 + node.free[1]) as f64)
    }
}

impl LocalityDelay for Tuned {
    fn decide(&self, _offer: &Offer) -> DelayVerdict {
        DelayVerdict::WaitMs(self.node_ms)
    }
}

loomyard_sdk::export!(Tuned: LocalityDelay, Placement);

loomyard_sdk::settings! {
    struct ReadsTheClock;
}

impl Policy for ReadsTheClock {}

impl Placement for ReadsTheClock {
    fn score(&self, _shape: &Shape, nodes: Nodes) -> Vec<f64> {
        nodes.map(|_| asks::now_ms() as f64)
    }
}

#[test]
fn describe_gives_the_scope_and_the_settings_in_force() {
    Component::<Tuned>::configure(r#"{"node-ms": 5}"#.into()).unwrap();
    let info = Component::<Tuned>::describe();
    assert_eq!(info.name, env!("CARGO_PKG_NAME"));
    assert_eq!(info.score_scope, ScoreScope::Ask);
    assert_eq!(info.settings, r#"{"node-ms":5,"widest":"rack"}"#);
}

#[test]
fn bad_settings_name_the_key_and_what_is_valid() {
    for (settings, error) in [
        (r#"{"node_ms": 5}"#, "node_ms: unknown field `node_ms`, expected `node-ms` or `widest`"),
        (r#"{"node-ms": "3s"}"#, r#"node-ms: invalid type: string "3s", expected u64"#),
        (r#"{"node-ms": -1}"#, "node-ms: invalid value: integer `-1`, expected u64"),
        (r#"{"node-ms": 0}"#, "node-ms: must be positive"),
        (
            r#"{"widest": "zone"}"#,
            "widest: unknown variant `zone`, expected one of `node`, `rack`, `any`",
        ),
    ] {
        assert_eq!(configure::<Tuned>(settings).unwrap_err(), error);
    }
}

#[test]
fn a_policy_without_settings_refuses_any() {
    assert!(configure::<ReadsTheClock>(" { }\n").is_ok());
    let error = configure::<ReadsTheClock>(r#"{"a":1}"#).unwrap_err();
    assert_eq!(error, r#"this policy takes no settings, but was given {"a":1}"#);
}

#[test]
fn rows_line_up_with_their_columns() {
    let nodes = [FakeNode::new([9, 4, 0]).with_free([9, 1]), FakeNode::new([9, 7, 0])];
    assert_eq!(Cluster::of(nodes).score(&Tuned::default(), &shape([1, 1, 0])), [41.0, 177.0]);
}

#[test]
#[should_panic(expected = "`asks` needs `SCOPE = ScoreScope::Ask`")]
fn the_fake_cluster_catches_a_read_out_of_scope() {
    Cluster::of([FakeNode::new([1, 1])]).score(&ReadsTheClock, &shape([1, 1]));
}

#[test]
fn priorities_reorder_an_apps_own_places_and_no_others() {
    let mut cluster = Cluster::default();
    cluster.asks = ["b", "a", "b"].map(FakeAsk::of).into();
    let candidates = [(0, 5, 40), (1, -9, 30), (2, 1, 20), (1, -9, 10)]
        .map(|(ask, priority, ms)| Candidate { ask, priority, ..candidate(0, Some(ms)) });
    let ranks = cluster.run(|| rank_by(&candidates, |candidate| candidate.running_ms));
    assert_eq!(ranks, [2.0, 3.0, 4.0, 1.0]);
}
