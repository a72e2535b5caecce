//! The three rules for overtaking.

use std::collections::BTreeMap;

use loomyard_core::*;
use proptest::prelude::*;

use crate::batch::{Job, cluster, jobs, starts};

const SLOTS: u32 = 12;
const RULES: [Overtaking; 3] = [Overtaking::Free, Overtaking::Never, Overtaking::Backfill];

/// First come, first served on one pool, with EASY backfill if `backfills`.
fn textbook(jobs: &[Job], backfills: bool) -> Vec<Option<u64>> {
    let mut starts = vec![None; jobs.len()];
    for now in 0.. {
        if !starts.contains(&None) {
            break;
        }
        // The blocked job's start, and the slots that it leaves over then.
        let mut shadow: Option<(u64, u32)> = None;
        for (index, job) in jobs.iter().enumerate() {
            if job.arrival > now || starts[index].is_some() {
                continue;
            }
            let started =
                jobs.iter().zip(&starts).filter_map(|(job, start)| Some((job, (*start)?)));
            let running = Vec::from_iter(started.filter(|(job, start)| start + job.run > now));
            let free_at = |time| {
                let held =
                    running.iter().filter(|(job, start)| start + job.estimate.unwrap() > time);
                SLOTS - held.map(|(job, _)| job.width).sum::<u32>()
            };
            let fits = job.width <= free_at(now);
            match &mut shadow {
                None if fits => starts[index] = Some(now),
                None => {
                    let start = (now..).find(|time| job.width <= free_at(*time)).unwrap();
                    shadow = Some((start, free_at(start) - job.width));
                }
                Some(_) if !fits || !backfills => {}
                Some((start, _)) if now + job.estimate.unwrap() <= *start => {
                    starts[index] = Some(now);
                }
                Some((_, spare)) if job.width <= *spare => {
                    *spare -= job.width;
                    starts[index] = Some(now);
                }
                Some(_) => {}
            }
        }
    }
    starts
}

fn with_a_maximum(overtaking: Overtaking, backfill_depth: u32, cpu: u64) -> Config {
    let cap = Resources::new(cpu, 0);
    let queues = vec![QueueConfig { name: "batch".into(), cap, ..QueueConfig::default() }];
    Config { overtaking, backfill_depth, queues, reserve_after: 2, ..Config::default() }
}

proptest! {
    #![proptest_config(crate::runs(100))]

    #[test]
    fn any_division_into_nodes_starts_jobs_as_one_pool_does(jobs in jobs(SLOTS)) {
        for overtaking in [Overtaking::Never, Overtaking::Backfill] {
            let expected = textbook(&jobs, overtaking == Overtaking::Backfill);
            for nodes in [&[12][..], &[3; 4], &[1; 12], &[5, 4, 2, 1]] {
                let scheduler = cluster(Config { overtaking, ..Config::default() }, nodes);
                prop_assert_eq!(&starts(scheduler, &jobs, |_, _| {}), &expected);
            }
        }
    }

    #[test]
    fn the_first_blocked_job_starts_no_later_than_it_was_told(
        mut jobs in jobs(8),
        gpus in proptest::option::of(proptest::collection::vec(0..=10u64, 40)),
        depth in 1..4u32,
        most in 9..=12u64,
    ) {
        jobs.iter_mut().zip(gpus.into_iter().flatten()).for_each(|(job, tenths)| job.gpu = tenths * 100);
        let scheduler = cluster(with_a_maximum(Overtaking::Backfill, depth, most), &[3; 4]);
        let mut promised = BTreeMap::new();
        let starts = starts(scheduler, &jobs, |scheduler, apps| {
            if let Some((claim, start)) = scheduler.expected_starts().first() {
                let ask = scheduler.ledger().asks().find(|ask| ledger::Claim::Ask(ask.id) == *claim);
                promised.entry(apps[&ask.unwrap().app]).or_insert(start.unwrap() / 1000);
            }
        });
        for (job, latest) in promised {
            prop_assert!(starts[job].unwrap() <= latest, "job {job} was told {latest}");
        }
    }

    #[test]
    fn whatever_the_estimates_every_job_that_fits_starts_and_no_other(
        mut jobs in jobs(14),
        estimates in proptest::collection::vec(proptest::option::of(1..30u64), 40),
        depth in 1..4u32,
        most in 9..=12u64,
    ) {
        jobs.iter_mut().zip(estimates).for_each(|(job, estimate)| job.estimate = estimate);
        let fits = Vec::from_iter(jobs.iter().map(|job| u64::from(job.width) <= most));
        for rule in RULES {
            let scheduler = cluster(with_a_maximum(rule, depth, most), &[3; 4]);
            let starts = starts(scheduler, &jobs, |_, _| {});
            prop_assert_eq!(&Vec::from_iter(starts.iter().map(Option::is_some)), &fits);
        }
    }
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_a_wide_one() {
    for (rule, estimate) in RULES.into_iter().flat_map(|rule| [(rule, None), (rule, Some(5))]) {
        let job = |arrival, width| Job { arrival, width, gpu: 0, run: 5, estimate };
        let mut jobs = Vec::from_iter((0..200).map(|arrival| job(arrival, 1)));
        jobs.insert(2, job(1, SLOTS));
        let scheduler = cluster(with_a_maximum(rule, 1, 12), &[3; 4]);
        let start = starts(scheduler, &jobs, |_, _| {})[2].unwrap();
        // Under `free`, two jobs overtake it first.
        assert_eq!(start, if rule == Overtaking::Free { 8 } else { 6 }, "{rule:?} {estimate:?}");
    }
}
