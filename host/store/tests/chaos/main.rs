//! Seeded fault simulation of the scheduler, its store, and the nodes and apps around it.
//!
//! In `world`, the host keeps the record. Messages are lost, repeated, delayed and reordered, clocks
//! are skewed and stepped, and nodes and the host restart. In `cluster`, another system keeps the
//! record, and commits, rejects, adopts and restates containers as it likes.
//!
//! In both, policies answer at random in two arms, passes pause anywhere, and restarts go through
//! the store. Some asks are gangs, estimates are wrong, and each episode has its own rule for
//! overtaking. Most episodes preempt, with victims that end late or never, and queues change as they
//! go. The invariants are checked after every step. Then the faults stop: preemption must come to an
//! end, every ask must be met, and the books must return to zero.
//!
//! `CHAOS_STEPS=100000000` runs longer, and `CHAOS_SEED=N` starts from that episode. The profile
//! `soak` is for long runs.

mod app;
mod checks;
mod cluster;
mod gangs;
mod host;
mod plans;
mod policy;
mod preemption;
mod queues;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cluster::Cluster;
use host::{Host, Pausing, Seen};
use world::World;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EPISODE_STEPS: u64 = 4_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn host_episode(seed: u64, pausing: Pausing) -> Host {
    let mut world = World::new(seed);
    world.host.pausing = pausing;
    (0..EPISODE_STEPS).for_each(|_| world.step());
    world.host.pausing = Pausing::Never;
    world.settle();
    world.host
}

fn cluster_episode(seed: u64, pausing: Pausing) -> Host {
    let mut cluster = Cluster::new(seed);
    cluster.host.pausing = pausing;
    (0..EPISODE_STEPS).for_each(|_| cluster.step());
    cluster.host.pausing = Pausing::Never;
    cluster.settle();
    cluster.host
}

fn simulate(episode: fn(u64, Pausing) -> Host, usual_steps: u64, milestones: &[&str]) {
    let (first, steps) = (setting("CHAOS_SEED", 0), setting("CHAOS_STEPS", usual_steps));
    let (mut seen, mut failed) = (Seen::new(), Vec::new());
    for seed in first..first + (steps / EPISODE_STEPS).max(1) {
        let Ok(host) = catch_unwind(AssertUnwindSafe(|| episode(seed, Pausing::AtRandom))) else {
            failed.push(seed);
            continue;
        };
        host.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("{seen:#?}");
    assert!(
        failed.is_empty(),
        "replay each of {failed:?} with: CHAOS_SEED=N CHAOS_STEPS=1 cargo test --workspace --test chaos"
    );
    // A simulation that never got as far as these would prove little.
    let all = milestones.iter().chain(&host::MILESTONES);
    let missing = Vec::from_iter(all.filter(|what| !seen.contains_key(*what)));
    assert!(steps < usual_steps || missing.is_empty(), "never seen: {missing:?}");
}

#[test]
fn the_invariants_hold_under_faults_and_everything_settles() {
    simulate(host_episode, 1_000_000, &checks::MILESTONES);
}

#[test]
fn the_invariants_hold_where_a_cluster_keeps_the_record() {
    simulate(cluster_episode, 400_000, &cluster::MILESTONES);
}

/// A node hears late that it has expired, and changes its capacity, after the store has been lost.
#[test]
fn an_expired_node_does_not_seem_to_join_with_containers_that_were_never_granted() {
    assert!(host_episode(2_046_048, Pausing::AtRandom).seen.contains_key("rebuild"));
}

#[test]
fn a_survivor_that_joins_a_gang_with_no_members_has_a_grace_period_of_its_own() {
    assert!(host_episode(2_244_733, Pausing::AtRandom).seen.contains_key("rebuild"));
}

#[test]
fn a_seed_replays_exactly() {
    for episode in [host_episode, cluster_episode] {
        let digests = [7, 7, 8].map(|seed| episode(seed, Pausing::AtRandom).digests);
        assert_eq!(digests[0], digests[1]);
        assert_ne!(digests[0], digests[2]);
    }
}

#[test]
fn a_pass_makes_the_same_decisions_however_often_it_pauses() {
    for (episode, seed) in
        [host_episode, cluster_episode].into_iter().flat_map(|e| (0..15).map(move |s| (e, s)))
    {
        let [whole, paused] =
            [Pausing::Never, Pausing::Always].map(|how| episode(seed, how).digests);
        assert_eq!(whole, paused, "seed {seed}");
    }
}
