//! How much of a node's free GPU is likely to end up unused. There are three causes.
//!
//! - **Gaps.** What is left on a device is filled by the best of the needs that come its way, and
//!   so on until none fits. One table holds the expected remainder for each size of gap.
//! - **Hunger.** The rest can be used only as far as the node's CPU and memory feed it, and by the
//!   shapes that may run there.
//! - **Broken sets.** Work for several GPUs needs them untouched, so keeping such sets earns a credit.

use std::collections::BTreeMap;

use loomyard_sdk::{CPU, ClassId, MEMORY, NodeId, Shape, WHOLE_DEVICE, cluster};

const WHOLE: u32 = WHOLE_DEVICE as u32;
/// Only the commonest shapes and needs count, which bounds the fuel of a call.
const SHAPES: usize = 256;
const NEEDS: usize = 64;
/// How many shapes a node's last room is expected to be offered.
const NODE_CHANCES: f64 = 5.0;
/// What a set of untouched GPUs is worth beyond its parts, if all demand were for such sets.
const SET_CREDIT: f64 = 0.2;

#[derive(Debug)]
pub struct Outlook {
    /// The index of the device resource.
    pub gpu: u32,
    kinds: Vec<GpuShape>,
    classes: Vec<ClassId>,
    /// By the thousandths free on a device, how many are expected to stay so.
    remainder: Vec<f64>,
}

/// A shape that needs a GPU.
#[derive(Debug)]
struct GpuShape {
    cpu: f64,
    memory: f64,
    gpu: f64,
    /// An index into `classes`.
    class: usize,
    /// Of all the GPU that is asked for.
    share: f64,
}

pub struct Room {
    pub cpu: u64,
    pub memory: u64,
    pub devices: Vec<u32>,
}

/// That at least one of so many draws hits a share of the demand.
fn likelihood(share: f64, chances: f64) -> f64 {
    1.0 - (-share * chances).exp()
}

impl Outlook {
    pub fn of_demand(gpu: u32, chances: f64) -> Self {
        let (mut kinds, mut classes, mut needs) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mix = cluster::demand_mix()
            .into_iter()
            .filter(|(shape, count)| shape.resources[gpu as usize] > 0 && *count > 0);
        for (Shape { resources, class, .. }, count) in mix.take(SHAPES) {
            let (need, count) = (resources[gpu as usize], count as f64);
            *needs.entry(need.min(WHOLE_DEVICE) as usize).or_default() +=
                count * need.div_ceil(WHOLE_DEVICE) as f64;
            let known = classes.iter().position(|known| *known == class);
            classes.extend(known.is_none().then_some(class));
            let [cpu, memory, gpu] =
                [resources[CPU], resources[MEMORY], need].map(|amount| amount as f64);
            kinds.push(GpuShape {
                cpu,
                memory,
                gpu,
                class: known.unwrap_or(classes.len() - 1),
                share: count * gpu,
            });
        }
        let total: f64 = kinds.iter().map(|kind| kind.share).sum();
        kinds.iter_mut().for_each(|kind| kind.share /= total);
        Self { gpu, kinds, classes, remainder: remainders(needs, chances) }
    }

    pub fn has_demand(&self) -> bool {
        !self.kinds.is_empty()
    }

    pub fn allowed_on(&self, node: NodeId) -> Vec<bool> {
        self.classes.iter().map(|&class| cluster::class_allows(class, node)).collect()
    }

    /// Where a fraction adds least to the expected remainder. Of equals, the fullest.
    pub fn best_device(&self, devices: &[u32], need: u32) -> Option<usize> {
        let rise =
            |free: u32| self.remainder[(free - need) as usize] - self.remainder[free as usize];
        let fitting = devices.iter().copied().enumerate().filter(|(_, free)| *free >= need);
        fitting
            .min_by(|(_, a), (_, b)| rise(*a).total_cmp(&rise(*b)).then(a.cmp(b)))
            .map(|(index, _)| index)
    }

    pub fn take(&self, devices: &mut [u32], need: u64) {
        if need >= WHOLE_DEVICE {
            let untouched = devices.iter_mut().filter(|free| **free == WHOLE);
            untouched.take((need / WHOLE_DEVICE) as usize).for_each(|free| *free = 0);
        } else if let Some(index) = self.best_device(devices, need as u32) {
            devices[index] -= need as u32;
        }
    }

    pub fn waste(&self, room: &Room, allowed: &[bool]) -> f64 {
        let free: f64 = room.devices.iter().map(|free| f64::from(*free)).sum();
        if free == 0.0 {
            return 0.0;
        }
        let fillable =
            free - room.devices.iter().map(|free| self.remainder[*free as usize]).sum::<f64>();
        let untouched =
            room.devices.iter().filter(|free| **free == WHOLE).count() as f64 * f64::from(WHOLE);
        let (mut fitting, mut fed, mut sets) = (0.0, 0.0, 0.0);
        for kind in self.kinds.iter().filter(|kind| allowed[kind.class]) {
            // Of a resource that it does not need, 0 over 0 is NaN, which `min` passes over.
            let copies =
                (room.cpu as f64 / kind.cpu).min(room.memory as f64 / kind.memory).min(f64::MAX);
            if copies < 1.0 {
                continue;
            }
            fitting += kind.share;
            // Whole copies are too few, since other shapes use what is over, and fractions too many.
            fed += kind.share * (copies.midpoint(copies.floor()) * kind.gpu).min(fillable);
            if kind.gpu > f64::from(WHOLE) {
                sets += kind.share * (untouched / kind.gpu).min(copies).floor() * kind.gpu;
            }
        }
        let found = likelihood(fitting, NODE_CHANCES) / likelihood(1.0, NODE_CHANCES);
        let used = if fitting > 0.0 { found * fed / fitting } else { 0.0 };
        free - used - SET_CREDIT * sets
    }
}

/// `needs` has how many devices are asked for with each number of thousandths.
fn remainders(needs: BTreeMap<usize, f64>, chances: f64) -> Vec<f64> {
    let total: f64 = needs.values().sum();
    let mut needs = Vec::from_iter(
        needs.into_iter().map(|(need, count)| (need, likelihood(count / total, chances))),
    );
    needs.sort_by(|a, b| b.1.total_cmp(&a.1));
    needs.truncate(NEEDS);
    let mut table = vec![0.0_f64];
    for gap in 1..=WHOLE as usize {
        let fitting = needs.iter().filter(|(need, _)| *need <= gap);
        let mut outcomes = Vec::from_iter(fitting.map(|(need, comes)| (table[gap - need], *comes)));
        outcomes.sort_by(|a, b| b.0.total_cmp(&a.0));
        // From the worst up: each need that comes is taken in place of all that are worse.
        table.push(
            outcomes.iter().fold(gap as f64, |otherwise, (left, comes)| {
                comes * left + (1.0 - comes) * otherwise
            }),
        );
    }
    table
}
