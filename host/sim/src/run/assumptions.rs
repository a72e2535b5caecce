//! The parts of the model that bore on a replay, a sentence each.

use loomyard_core::policy::Hook;
use loomyard_core::{Millis, Mode, Overtaking, PreemptionRule};
use loomyard_experiments::metric::{Unit, count, counted, listed};

use crate::summary::{StartUp, Summary};
use crate::{Setup, SimConfig};

pub fn start_up(settings: &SimConfig) -> StartUp {
    let SimConfig { allocation_latency_ms, round_trip_ms, launch_latency_ms, .. } = *settings;
    let warm_launch_ms = settings.warm_launch_ms.unwrap_or(launch_latency_ms);
    StartUp { allocation_latency_ms, round_trip_ms, launch_latency_ms, warm_launch_ms }
}

pub fn of_replay(setup: &Setup<'_>, summary: &Summary) -> Vec<String> {
    let (settings, mut sentences) = (&setup.settings, Vec::new());
    let time = |ms: Millis| Unit::Millis.show(ms as f64);
    if setup.totals.tasks_with_replicas > 0 {
        sentences.push(format!(
            "A task takes {} times as long in its data's rack, and {} times elsewhere.",
            settings.rack_slowdown, settings.remote_slowdown
        ));
    }
    let round = setup.workload.report_round_ms;
    sentences.push(match setup.scheduler.mode {
        Mode::Continuous if round > 0 => {
            format!("Nodes report their endings together, every {round} ms.")
        }
        Mode::Continuous => "Nodes report each change at once.".into(),
        Mode::Heartbeat => format!("Nodes report every {} ms.", settings.heartbeat_ms),
    });
    sentences.push(format!(
        "Unless the trace says otherwise, an app hears of a grant after {} ms, and a launch takes {} ms.",
        settings.allocation_latency_ms, settings.launch_latency_ms
    ));
    sentences.extend(of_reuse(setup));
    sentences.extend(
        setup.opportunistic.iter().flat_map(|own| own.describe(summary.seed, settings.promotion)),
    );
    sentences.extend(of_order(setup, summary));
    sentences.extend(of_preemption(setup, summary));
    sentences.extend(of_checkpoints(setup));
    let resume_from = if has_checkpoints(setup) { "their last checkpoints" } else { "nothing" };
    if summary.lifecycle.gangs_ended > 0 {
        sentences.push(format!(
            "A gang that is short of members for {} (`gang_grace_ms`) is killed, and its unfinished \
             tasks start again from {resume_from}.",
            time(setup.scheduler.gang_grace_ms)
        ));
    }
    if summary.lifecycle.node_failures > 0 {
        let or_expires = match setup.scheduler.node_expiry_ms {
            0 => String::new(),
            expiry => format!(", or after {} (`node_expiry_ms`)", time(expiry)),
        };
        sentences.push(format!(
            "A failed node's tasks start again from {resume_from}, once the scheduler learns of the \
             failure. It does so when the node returns{or_expires}."
        ));
    }
    if settings.warm_up_ms > 0 {
        sentences.push(format!(
            "The first {} is a warm-up. It is left out of utilisation, and the {} that arrived in \
             it out of times, waits and locality.",
            time(settings.warm_up_ms),
            counted(summary.apps.in_warm_up, "app")
        ));
    }
    sentences
}

/// What reuse saves, if any task allows it or a setting bears on it.
fn of_reuse(setup: &Setup<'_>) -> Option<String> {
    let SimConfig { round_trip_ms, warm_launch_ms, .. } = setup.settings;
    let mut stages = setup.workload.apps().iter().flat_map(|app| &app.stages);
    let is_allowed = stages.any(|stage| stage.reuse || stage.successor_of.is_some());
    let launch = warm_launch_ms.map_or("as slowly as any other".into(), |ms| format!("in {ms} ms"));
    let is_set = round_trip_ms > 0 || warm_launch_ms.is_some();
    (is_allowed || is_set).then(|| {
        let unused = if is_allowed { "" } else { " No task allows reuse, though (--reuse)." };
        format!(
            "A container that reuses room saves a round trip of {round_trip_ms} ms \
             (`round_trip_ms`), and launches {launch} (`warm_launch_ms`).{unused}"
        )
    })
}

fn of_preemption(setup: &Setup<'_>, summary: &Summary) -> impl Iterator<Item = String> {
    let config = &setup.scheduler.preemption;
    let [grace, min_run] =
        [config.grace_ms, config.min_run_ms].map(|ms| Unit::Millis.show(ms as f64));
    let rules = listed(&Vec::from_iter(config.by.iter().map(ToString::to_string)));
    let grace = config.is_on().then(|| match config.observe_only {
        true => {
            format!("Preemption by {rules} is only recorded, and takes nothing (`observe_only`).")
        }
        false => format!(
            "Work is preempted by {rules}. A victim works on for {grace} (`grace_ms`), and is then \
             killed unless it has finished."
        ),
    });
    let order = config.has(PreemptionRule::Order).then(|| match &*summary.policies[&Hook::Order] {
        "native" => "A set with no order policy preempts nothing by order.".into(),
        _ => format!("The rule `order` takes only work that has run for {min_run} (`min_run_ms`)."),
    });
    grace.into_iter().chain(order)
}

fn has_checkpoints(setup: &Setup<'_>) -> bool {
    let mut stages = setup.workload.apps().iter().flat_map(|app| &app.stages);
    stages.any(|stage| setup.checkpoint_ms(stage).is_some())
}

/// What a task keeps of an attempt that it loses, if that is set or preemption makes it matter.
fn of_checkpoints(setup: &Setup<'_>) -> Option<String> {
    let time = |ms: Millis| Unit::Millis.show(ms as f64);
    let saving = match setup.settings.checkpoint_ms {
        Some(interval) => format!(
            "Unless the trace says otherwise, a task takes a checkpoint every {} at no cost \
             (`checkpoint_ms`), and resumes from its last.",
            time(interval)
        ),
        None if has_checkpoints(setup) => {
            "A task takes checkpoints at no cost if the trace says so, and resumes from its last. \
             Any other starts again from nothing."
                .into()
        }
        None if setup.preempts() || setup.settings.restart_ms > 0 => {
            "No task takes checkpoints (`checkpoint_ms`), so one that is killed starts again from nothing."
                .into()
        }
        None => return None,
    };
    Some(format!("{saving} A restart costs {} (`restart_ms`).", time(setup.settings.restart_ms)))
}

/// The rule for overtaking, and the estimates that backfill or an order policy has had to go without.
fn of_order(setup: &Setup<'_>, summary: &Summary) -> impl Iterator<Item = String> {
    let (overtaking, apps) = (setup.scheduler.overtaking, setup.workload.apps());
    let rule = match overtaking {
        Overtaking::Free => None,
        Overtaking::Never => {
            Some("No work overtakes a claim that is blocked (`overtaking`).".into())
        }
        Overtaking::Backfill => Some(format!(
            "Backfill protects {} at a time (`overtaking`, `backfill_depth`).",
            counted(setup.scheduler.backfill_depth.into(), "blocked claim")
        )),
    };
    let unestimated =
        apps.iter().filter(|app| app.stages.iter().any(|own| own.estimate_ms.is_none()));
    let matters = overtaking == Overtaking::Backfill || summary.policies[&Hook::Order] != "native";
    let lack = Some(unestimated.count()).filter(|apps| matters && *apps > 0).map(|lacking| {
        let backfill = match overtaking {
            Overtaking::Backfill => ", and backfill takes them to run for ever",
            _ => "",
        };
        format!(
            "Apps with no estimate cannot be ordered by it{backfill}: {} of {}.",
            count(lacking as u64),
            count(apps.len() as u64)
        )
    });
    rule.into_iter().chain(lack)
}
