//! Infers apps' stages and tasks from asks and containers, which are all that a scheduler sees.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use loomyard_core::{Execution, Exit, Locality, Millis, Name, Reuse};
use loomyard_server::wire::{Ask, Entry};
use loomyard_sim::limits;
use loomyard_sim::workload::{App, Promotion, Recorded, Stage, Workload, capped, link_by_times};

use super::gangs::{self, Members};
use super::measured::Measured;
use super::rounds::Endings;

/// Identical containers that an app asks for within this time become one stage.
const BURST_MS: Millis = 1000;
/// A replayed app hears of its grants after this long. With no delay, it could correct its counts
/// of hosts between two grants of one pass, which no app across a network can do.
const LATENCY_MS: Millis = 1;

/// One increase in an ask's count, and the containers that were granted for it.
struct Wave {
    at_ms: Millis,
    ask: Box<Ask>,
    /// Whether it is in the span that is exported.
    wanted: bool,
    runs: Vec<Run>,
}

#[derive(Clone, Copy)]
struct Run {
    granted_ms: Millis,
    started_ms: Millis,
    ended_ms: Millis,
    /// Whether the container ended. If not, it was still running at the time of the export.
    has_ended: bool,
    locality: Option<Locality>,
}

impl Wave {
    fn members(&self) -> Option<Members> {
        Some(Members {
            ask: self.ask.ask,
            terms: self.ask.gang.clone()?.into(),
            asked_ms: self.at_ms,
            first_granted_ms: self.runs.iter().map(|run| run.granted_ms).min()?,
            last_ended_ms: self.runs.iter().map(|run| run.ended_ms).max()?,
        })
    }
}

impl Run {
    /// Returns how long the container held its room. Guaranteed work holds it from the grant. Time
    /// that opportunistic work spent queued on its node is left out, because a replay simulates
    /// that itself.
    fn held_ms(&self, execution: Execution) -> Millis {
        self.ended_ms.saturating_sub(match execution {
            Execution::Guaranteed => self.granted_ms + LATENCY_MS,
            Execution::Opportunistic => self.started_ms,
        })
    }
}

struct Seen {
    name: Name,
    queue: Name,
    user: Option<Name>,
    /// As it was at the app's first ask.
    importance: i32,
    /// The app's waves and runs, by ask.
    asks: BTreeMap<u64, (Vec<Wave>, Vec<Run>)>,
}

#[derive(Default)]
pub struct Apps {
    apps: BTreeMap<u64, Seen>,
    still_running: u64,
    preempted: u64,
}

impl Apps {
    /// An ask outside the span is kept too, so that its containers are not given to another.
    pub fn take(&mut self, entry: Entry, span: &Range<Millis>) {
        match entry {
            Entry::Asked { at_ms, app, name, queue, user, importance, mut ask } => {
                let first = Seen { name, queue, user, importance, asks: BTreeMap::new() };
                let seen = self.apps.entry(app.0).or_insert(first);
                let changed = (importance != seen.importance).then_some(importance);
                ask.importance = ask.importance.or(changed);
                seen.asks.entry(ask.ask).or_default().0.push(Wave {
                    at_ms,
                    ask,
                    wanted: span.contains(&at_ms),
                    runs: Vec::new(),
                });
            }
            Entry::Ran { at_ms, app, ask, granted_ms, started_ms, locality, exit, preempted } => {
                // An attempt that the cluster cut short is left out, because the task ran again and
                // a replay simulates its own failures.
                let worked = match exit {
                    _ if preempted => false,
                    Some(Exit::Succeeded | Exit::Failed) => true,
                    None | Some(Exit::Released | Exit::Killed) => started_ms.is_some(),
                    Some(_) => false,
                };
                self.preempted += u64::from(preempted);
                let asked = self.apps.get_mut(&app.0).and_then(|seen| seen.asks.get_mut(&ask));
                if let Some((_, runs)) = asked.filter(|_| worked) {
                    runs.push(Run {
                        granted_ms,
                        started_ms: started_ms.unwrap_or(granted_ms),
                        ended_ms: at_ms,
                        has_ended: exit.is_some(),
                        locality,
                    });
                    self.still_running += u64::from(exit.is_none());
                }
            }
            Entry::Node { .. } => {}
        }
    }

    pub fn add_to(self, workload: &mut Workload) -> Result<Measured> {
        let (mut measured, mut endings) = (Measured::default(), Endings::default());
        for Seen { name, queue, user, importance, asks } in self.apps.into_values() {
            let waves = asks.into_values().flat_map(|(waves, runs)| deal(waves, runs));
            let mut waves =
                Vec::from_iter(waves.filter(|wave| wave.wanted && !wave.runs.is_empty()));
            waves.sort_by_key(|wave| wave.at_ms);
            measure(&waves, &mut measured);
            let ended = waves.iter().flat_map(|wave| &wave.runs).filter(|run| run.has_ended);
            endings.add_app(ended.map(|run| run.ended_ms));
            let mut stages = stages(waves, workload)?.into_iter().peekable();
            while let Some(submit_ms) = stages.peek().map(|first| first.asked_ms) {
                let mut stages =
                    link_by_times(stages.by_ref().take(limits::STAGES).collect(), submit_ms);
                gangs::drop_full_minimums(&mut stages);
                let app = App::new(name.clone(), queue.clone(), submit_ms, stages);
                let (user, allocation_latency_ms) = (user.clone(), Some(LATENCY_MS));
                workload.add_app(App { user, importance, allocation_latency_ms, ..app })?;
            }
        }
        workload.report_round_ms = endings.round_ms();
        workload.assume("Exported from a daemon: each container that ran is a task, which holds its room for as long as it did and is as large as it was asked for.");
        workload.assume("A task with a recorded locality is slower or faster than recorded only if its grant is less or more local in the replay.");
        workload.assume("Resizes, declines and named successors are left out, so a replay of work that uses them waits less than it did.");
        workload.assume("A stage follows the one that last ended before it was asked for, after the same pause.");
        workload.assume("A scheduler sees only how many tasks want each host, so those counts are dealt out among the tasks.");
        if workload.apps().iter().flat_map(|app| &app.stages).any(|stage| stage.gang.is_some()) {
            workload.assume("Members that were asked for while their gang ran, such as replacements, are ordinary work.");
        }
        if self.preempted > 0 {
            workload.assume(
                "Runs that preemption cut short are left out, with any work that they saved.",
            );
        }
        if self.still_running > 0 {
            workload.assume("Containers that were still running end at the time of the export.");
        }
        Ok(measured)
    }
}

/// The waves are those of one app, in order.
fn measure(waves: &[Wave], measured: &mut Measured) {
    let runs = waves.iter().flat_map(|wave| wave.runs.iter().map(move |run| (wave, run)));
    for (wave, run) in runs.clone() {
        let locality = run.locality.filter(|_| !wave.ask.hosts.is_empty());
        measured.add_task(run.granted_ms.saturating_sub(wave.at_ms), locality);
    }
    if let Some(end) = runs.map(|(_, run)| run.ended_ms).max() {
        measured.add_app(end.saturating_sub(waves[0].at_ms));
    }
}

/// Assigns each container to the latest earlier wave that still needs one, so that cancelled demand
/// gets none.
fn deal(mut waves: Vec<Wave>, mut runs: Vec<Run>) -> Vec<Wave> {
    runs.sort_by_key(|run| run.granted_ms);
    let mut index = waves.len() - 1;
    for run in runs.into_iter().rev() {
        let is_open =
            |wave: &Wave| wave.at_ms <= run.granted_ms && wave.runs.len() < wave.ask.count as usize;
        while index > 0 && !is_open(&waves[index]) {
            index -= 1;
        }
        waves[index].runs.push(run);
    }
    waves
}

fn stages(waves: Vec<Wave>, workload: &mut Workload) -> Result<Vec<Recorded>> {
    let mut stages: Vec<Recorded> = Vec::new();
    let gangs = gangs::of_waves(waves.iter().map(Wave::members));
    for (Wave { at_ms, ask, runs, .. }, gang) in waves.into_iter().zip(gangs) {
        let (replicas, mut like) = (replicas(&ask, runs.len()), stage(*ask, workload)?);
        like.relax_locality |= replicas.iter().any(Vec::is_empty);
        like.gang = gang.map(Box::new);
        let mut recent =
            stages.iter().enumerate().rev().take_while(|(_, own)| at_ms < own.asked_ms + BURST_MS);
        let joined = recent.find(|(_, own)| at_ms < own.ended_ms && own.stage.asks_alike(&like));
        // Two gangs that look alike are still two.
        let index = joined.filter(|_| like.gang.is_none()).map_or(stages.len(), |(index, _)| index);
        like.name = format!("stage-{index}").into();
        stages.extend((index == stages.len()).then_some(Recorded {
            stage: like,
            asked_ms: at_ms,
            ended_ms: 0,
        }));
        for (run, hosts) in runs.iter().rev().zip(replicas) {
            let hosts = hosts
                .iter()
                .map(|host| workload.hosts.mention(host, None))
                .collect::<Result<Vec<_>, _>>()?;
            let duration_ms = run.held_ms(stages[index].stage.execution);
            stages[index].stage.tasks.push_recorded(duration_ms, &hosts, run.locality)?;
            stages[index].ended_ms = stages[index].ended_ms.max(run.ended_ms);
        }
    }
    Ok(stages)
}

/// Deals the hosts out in turn, so that each is wanted by as many tasks as the ask said.
fn replicas(ask: &Ask, tasks: usize) -> Vec<Vec<Name>> {
    let mut replicas = vec![Vec::new(); tasks];
    let wishes = ask
        .hosts
        .iter()
        .flat_map(|(host, count)| std::iter::repeat_n(host, tasks.min(*count as usize)));
    for (host, task) in wishes.zip((0..tasks).cycle()).take(tasks * limits::REPLICAS_OF_TASK) {
        replicas[task].push(host.clone());
    }
    replicas
}

fn stage(ask: Ask, workload: &Workload) -> Result<Stage> {
    let promotable = ask.promotable && ask.execution == Execution::Opportunistic;
    Ok(Stage {
        priority: ask.priority,
        class: ask.constraints,
        tags: ask.tags,
        relax_locality: ask.widest != Locality::Node,
        execution: ask.execution,
        promotion: if promotable { Promotion::Allowed } else { Promotion::Never },
        reuse: ask.reuse == Reuse::Allowed,
        importance: ask.importance,
        estimate_ms: ask.estimate_ms,
        checkpoint_ms: ask.checkpoint_ms,
        ..Stage::new("", capped(&ask.size.resolve(&workload.resources)?))
    })
}
