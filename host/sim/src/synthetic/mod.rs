//! Seeded synthetic workloads. They exercise the scheduler, and model no real cluster.

mod batch;

use bytesize::GIB;
use loomyard_core::{CPU, Execution, Locality, Millis, Resources};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::workload::{
    App, HostId, Invalid, Node, Outage, Promotion, Resize, ResizeKind, Stage, Workload, require,
};

const NODE_CORES: u64 = 8;

const REPLICAS: usize = 3;
/// In a lifecycle workload, one node in this many fails once.
const FAILING_NODE: usize = 25;
const MAP_MS: f64 = 20_000.0;

/// What the apps do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mix {
    /// Maps with replicas, then reduces.
    #[default]
    Mapreduce,
    /// Those, and apps that resize, run opportunistically, reuse and decline, on nodes that fail.
    Lifecycle,
    /// Gangs with estimates, from several users.
    Batch,
}

/// The knobs of a synthetic workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The same recipe always gives the same workload.
    pub seed: u64,
    /// What the apps do.
    pub mix: Mix,
    /// How many nodes there are, each of 8 CPU and 32 GiB, 20 to a rack.
    pub nodes: usize,
    /// How many apps arrive.
    pub apps: usize,
    /// The mean number of tasks in an app's main stage.
    pub tasks: usize,
    /// The CPU time that arrives, as a share of what the cluster has.
    pub load: f64,
}

impl Default for Recipe {
    fn default() -> Self {
        Self { seed: 0, mix: Mix::Mapreduce, nodes: 100, apps: 200, tasks: 40, load: 0.8 }
    }
}

/// Makes the workload that a recipe describes.
pub fn generate(recipe: &Recipe) -> Result<Workload, Invalid> {
    recipe.check()?;
    let mut workload = Workload::default();
    workload.synthetic = true;
    let nodes: Vec<_> = (0..recipe.nodes).map(Node::numbered).collect();
    let hosts = nodes.iter().map(|node| workload.hosts.mention(&node.name, None));
    let mut generator = Generator {
        random: Xoshiro256PlusPlus::seed_from_u64(recipe.seed),
        hosts: hosts.collect::<Result<_, _>>()?,
        mean_tasks: recipe.tasks,
    };
    let apps = (0..recipe.apps).map(|index| {
        let (queue, stages) = match recipe.mix {
            Mix::Mapreduce => generator.mapreduce()?,
            Mix::Lifecycle => LIFECYCLE[index % LIFECYCLE.len()](&mut generator)?,
            Mix::Batch => return generator.batch_job(index),
        };
        Ok(App::new(format!("app-{index}"), queue, 0, stages))
    });
    let apps = apps.collect::<Result<Vec<_>, Invalid>>()?;

    let cores = (recipe.nodes as u64 * NODE_CORES) as f64;
    let span_ms = apps.iter().map(core_ms).sum::<f64>() / (cores * recipe.load);
    let mut now = 0.0;
    for mut app in apps {
        app.submit_ms = now as Millis;
        now += generator.random.sample::<f64, _>(Exp1) * span_ms / recipe.apps as f64;
        if recipe.mix == Mix::Lifecycle {
            app.allocation_latency_ms = Some(500);
            app.stages.iter_mut().for_each(|stage| stage.launch_latency_ms = Some(300));
        }
        workload.add_app(app)?;
    }
    for (index, mut node) in nodes.into_iter().enumerate() {
        node.capacity = Some(size(NODE_CORES, 32));
        if recipe.mix == Mix::Lifecycle && index.is_multiple_of(FAILING_NODE) {
            let at_ms = (span_ms * generator.random.random_range(0.2..0.8)) as Millis;
            node.outages.push(Outage { at_ms, back_ms: Some(at_ms + 60_000) });
        }
        workload.add_node(node)?;
    }
    Ok(workload)
}

impl Recipe {
    fn check(&self) -> Result<(), Invalid> {
        let counts = [
            ("nodes", self.nodes, limits::NODES),
            ("apps", self.apps, limits::APPS),
            ("tasks", self.tasks, 1_000_000),
        ];
        for (name, count, most) in counts {
            require!((1..=most).contains(&count), "{name} is {count}. Give 1 to {most}");
        }
        require!(
            (0.01..=100.0).contains(&self.load),
            "utilisation is {}. Give 0.01 to 100",
            self.load
        );
        Workload::default().check_room(self.apps as u64 * self.tasks as u64, 0)
    }
}

/// Makes one app's queue and stages.
type AppPattern = fn(&mut Generator) -> Result<(&'static str, Vec<Stage>), Invalid>;

/// Apps follow these patterns in turn, so that even a small workload has them all.
const LIFECYCLE: &[AppPattern] = &[
    Generator::mapreduce,
    Generator::short_tasks,
    Generator::elastic,
    |generator| generator.opportunistic(Promotion::Allowed),
    Generator::with_shuffle_servers,
    Generator::choosy,
    |generator| generator.opportunistic(Promotion::Requested),
];

struct Generator {
    random: Xoshiro256PlusPlus,
    hosts: Vec<HostId>,
    mean_tasks: usize,
}

impl Generator {
    fn mapreduce(&mut self) -> Result<(&'static str, Vec<Stage>), Invalid> {
        let maps = self.task_count();
        let memory = self.random.random_range(1..=4);
        let mut map = self.stage("map", size(1, memory), maps, MAP_MS, REPLICAS)?;
        map.priority = 20;
        let mut reduce = self.stage("reduce", size(1, 2 * memory), maps.div_ceil(8), MAP_MS, 0)?;
        (reduce.priority, reduce.after) = (10, vec![0]);
        Ok(("batch", vec![map, reduce]))
    }

    fn choosy(&mut self) -> Result<(&'static str, Vec<Stage>), Invalid> {
        let (queue, mut stages) = self.mapreduce()?;
        stages[0].decline_beyond = Locality::Node;
        Ok((queue, stages))
    }

    fn with_shuffle_servers(&mut self) -> Result<(&'static str, Vec<Stage>), Invalid> {
        let (queue, mut stages) = self.mapreduce()?;
        let servers = stages[0].tasks.len().div_ceil(4).min(self.hosts.len());
        let mut shuffle =
            self.stage("shuffle", Resources::new(250, GIB / 2), servers, MAP_MS, 0)?;
        shuffle.successor_of = Some(0);
        stages.push(shuffle);
        Ok((queue, stages))
    }

    fn short_tasks(&mut self) -> Result<(&'static str, Vec<Stage>), Invalid> {
        let count = self.task_count();
        let mut scan = self.stage("scan", size(1, 2), count, 2_000.0, 0)?;
        let mut join = self.stage("join", size(1, 2), count, 2_000.0, 0)?;
        (scan.reuse, join.reuse, join.after) = (true, true, vec![0]);
        Ok(("interactive", vec![scan, join]))
    }

    fn elastic(&mut self) -> Result<(&'static str, Vec<Stage>), Invalid> {
        use ResizeKind::{Grow, GrowUnused, Shrink, ShrinkAtNode};
        let count = self.task_count().div_ceil(12);
        let plans =
            [("a", Grow, Shrink), ("b", Grow, ShrinkAtNode), ("c", GrowUnused, ShrinkAtNode)];
        let stages = plans.into_iter().map(|(name, up, down)| {
            let mut stage =
                self.stage(&format!("worker-{name}"), size(1, 6), count, 6.0 * MAP_MS, 0)?;
            stage.resizes = vec![
                Resize { at: 0.1, size: size(1, 8), kind: up },
                Resize { at: 0.7, size: size(1, 4), kind: down },
            ];
            Ok(stage)
        });
        Ok(("batch", stages.collect::<Result<_, Invalid>>()?))
    }

    fn opportunistic(
        &mut self,
        promotion: Promotion,
    ) -> Result<(&'static str, Vec<Stage>), Invalid> {
        let count = self.task_count().div_ceil(2);
        let cores = self.random.random_range(1..=2);
        let mut stage = self.stage("backfill", size(cores, 2 * cores), count, 2.0 * MAP_MS, 0)?;
        (stage.execution, stage.promotion) = (Execution::Opportunistic, promotion);
        Ok(("backfill", vec![stage]))
    }

    /// Most apps are small and a few are large.
    fn task_count(&mut self) -> usize {
        (self.log_normal(self.mean_tasks as f64, 0.8).round() as usize).max(1)
    }

    fn log_normal(&mut self, mean: f64, sigma: f64) -> f64 {
        let normal: f64 = self.random.sample(StandardNormal);
        mean * (sigma * normal - sigma * sigma / 2.0).exp()
    }

    fn stage(
        &mut self,
        name: &str,
        size: Resources,
        tasks: usize,
        mean_ms: f64,
        replicas: usize,
    ) -> Result<Stage, Invalid> {
        let mut stage = Stage::new(name, size);
        for _ in 0..tasks {
            let duration_ms = self.log_normal(mean_ms, 0.4).ceil() as Millis;
            let hosts: Vec<_> = self.hosts.sample(&mut self.random, replicas).copied().collect();
            stage.tasks.push(duration_ms, &hosts)?;
        }
        Ok(stage)
    }
}

fn size(cores: u64, memory_gib: u64) -> Resources {
    Resources::new(cores * 1000, memory_gib * GIB)
}

fn core_ms(app: &App) -> f64 {
    let of_stage = |stage: &Stage| {
        let total_ms: Millis = stage.tasks.iter().map(|task| task.duration_ms).sum();
        total_ms as f64 * stage.size.get(CPU) as f64 / 1000.0
    };
    app.stages.iter().map(of_stage).sum()
}
