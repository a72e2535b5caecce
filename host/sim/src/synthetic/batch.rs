//! Batch jobs as a shared cluster sees them: gangs with estimates, from users with habits.

use loomyard_core::{DEFAULT_QUEUE, GangSpec, Millis};
use rand::RngExt;

use super::{Generator, NODE_CORES, size};
use crate::workload::{App, Invalid, NODES_IN_RACK, Stage};

const MINUTE_MS: Millis = 60_000;
/// Each user, and how many minutes their jobs usually run for.
const USERS: [(&str, u64); 8] = [
    ("ada", 1),
    ("ben", 2),
    ("cho", 5),
    ("dev", 10),
    ("eli", 20),
    ("fay", 45),
    ("gus", 90),
    ("hua", 240),
];
/// The time limits that users choose among, in minutes.
const LIMITS: [u64; 6] = [15, 60, 4 * 60, 12 * 60, 24 * 60, 7 * 24 * 60];
const MEMBER_CORES: u64 = 2;
/// One job in this many is more important than the rest.
const URGENT_JOB: usize = 50;

impl Generator {
    /// Jobs take turns at being plain, within a rack, led by a driver, and content with half
    /// their workers.
    pub(super) fn batch_job(&mut self, index: usize) -> Result<App, Invalid> {
        let (user, minutes) = USERS[self.random.random_range(..USERS.len())];
        let run_ms = self.log_normal((minutes * MINUTE_MS) as f64, 0.5).ceil() as Millis;
        let feared_ms = (run_ms as f64 * self.random.random_range(1.2..6.0)) as Millis;
        let limit_ms = LIMITS.map(|own| own * MINUTE_MS).into_iter().find(|own| *own >= feared_ms);
        let in_half_of = |nodes: usize| nodes * (NODE_CORES / MEMBER_CORES) as usize / 2;
        let workers = self.task_count().min(in_half_of(self.hosts.len()));

        let stage = |name: &str, size, tasks: usize, gang: &GangSpec| {
            let mut stage = Stage::new(name, size);
            (stage.estimate_ms, stage.gang) = (limit_ms, Some(gang.clone().into()));
            (0..tasks).try_for_each(|_| stage.tasks.push(run_ms, &[])).map(|()| stage)
        };
        let (mut gang, mut stages) = (GangSpec::default(), Vec::new());
        match index % 4 {
            1 if workers <= in_half_of(NODES_IN_RACK) => gang.within = Some("rack".into()),
            2 => {
                gang.name = Some("job".into());
                stages.push(stage("driver", size(1, 8), 1, &gang)?);
            }
            3 => gang.min = Some(workers.div_ceil(2) as u32),
            _ => {}
        }
        stages.push(stage("workers", size(MEMBER_CORES, 4), workers, &gang)?);
        let app = App::new(format!("app-{index}"), DEFAULT_QUEUE, 0, stages);
        let importance = i32::from((index + 1).is_multiple_of(URGENT_JOB));
        Ok(App { user: Some(user.into()), importance, ..app })
    }
}
