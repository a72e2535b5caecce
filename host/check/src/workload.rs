//! Running a policy on a small synthetic workload that has a use for every hook.

use std::sync::mpsc::{self, Sender};

use loomyard_core::policy::{FaultRecord, Hook, Replay};
use loomyard_core::{Config, Sample, Tap};
use loomyard_sandbox::Loaded;
use loomyard_sim::synthetic::{Mix, Recipe, generate};
use loomyard_sim::{Setup, SimConfig};

/// Takes each hook's first few questions, and then ever fewer, so that both an empty and a full
/// cluster are seen.
struct Sampler {
    hooks: Vec<Hook>,
    asked: [u64; Hook::ALL.len()],
    samples: Sender<Replay>,
}

impl Tap for Sampler {
    fn wants(&mut self, hook: Hook, _queue: &str) -> bool {
        let asked = &mut self.asked[hook as usize];
        *asked += 1;
        self.hooks.contains(&hook) && asked.isqrt().pow(2) == *asked
    }

    fn scores_by_shape(&self) -> bool {
        false
    }

    fn take(&mut self, sample: Sample) {
        self.samples.send(sample.input).expect("the receiver outlives the run");
    }
}

/// A sample of its questions, and its faults.
pub fn run(loaded: &Loaded) -> (Vec<Replay>, Vec<FaultRecord>) {
    let recipe = Recipe { seed: 0, mix: Mix::Lifecycle, nodes: 24, apps: 21, tasks: 24, load: 1.0 };
    let workload = generate(&recipe).expect("the recipe is valid");
    // One fault settles it, and a policy that loops is slow to have more.
    let config = Config { eject_after: 1, ..Config::default() };
    let setup =
        Setup::new(&workload, config, SimConfig::default()).expect("the settings are valid");
    let (samples, questions) = mpsc::channel();
    let sampler = Sampler { hooks: loaded.info.hooks.clone(), asked: Default::default(), samples };
    let faults = setup
        .replay_tapped(vec![loaded.instantiate()], Box::new(sampler))
        .expect("the workload can be run");
    (questions.try_iter().collect(), faults)
}
