//! Seeded fault simulation of the host, nodes and apps.
//!
//! Messages are lost, repeated, delayed and reordered. Clocks are skewed, nodes and the host
//! restart, and the policy answers at random. The invariants are checked after every step. Then
//! the faults stop, and every ask must be met and the books return to zero.
//!
//! `CHAOS_STEPS=100000000` runs longer, and `CHAOS_SEED=N` starts from that episode.

mod app;
mod checks;
mod policy;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use world::World;

const EPISODE_STEPS: u64 = 4_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn episode(seed: u64) -> World {
    let mut world = World::new(seed);
    (0..EPISODE_STEPS).for_each(|_| world.step());
    world.settle();
    world
}

#[test]
fn the_invariants_hold_under_faults_and_everything_settles() {
    let (first, episodes) =
        (setting("CHAOS_SEED", 0), setting("CHAOS_STEPS", 1_000_000) / EPISODE_STEPS);
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in first..first + episodes.max(1) {
        let Ok(world) = catch_unwind(AssertUnwindSafe(|| episode(seed))) else {
            panic!(
                "replay with: CHAOS_SEED={seed} CHAOS_STEPS=1 cargo test -p loomyard-core --test chaos"
            );
        };
        world.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("{seen:#?}");
    // A simulation that never got as far as these would prove little.
    let missing: Vec<_> =
        checks::MILESTONES.iter().filter(|what| !seen.contains_key(*what)).collect();
    assert!(episodes < 100 || missing.is_empty(), "never seen: {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let digests = [7, 7, 8].map(|seed| episode(seed).digests);
    assert_eq!(digests[0], digests[1]);
    assert_ne!(digests[0], digests[2]);
}
