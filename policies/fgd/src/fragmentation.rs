//! How much of a node's free GPU typical containers could use.
//!
//! A shape can use none of it if it needs no GPU, or cannot run on the node for want of CPU, devices
//! or the right model. Otherwise it can use each device that has enough left. Fragmentation is the
//! rest, averaged over the typical shapes. As in the paper, memory plays no part.

use std::cmp::Reverse;

use loomyard_sdk::{CPU, ClassId, NodeId, Shape, WHOLE_DEVICE, cluster};

/// The commonest (CPU, GPU, class) shapes of one revision of the demand mix.
#[derive(Debug)]
pub struct Typical {
    /// The index of the device resource.
    gpu: u32,
    /// The shapes that need a GPU, by rising need, so that each need scans the devices once.
    groups: Vec<Group>,
    classes: Vec<ClassId>,
    /// The count of all typical shapes, those without a GPU included.
    total: f64,
}

#[derive(Debug)]
struct Group {
    need: Need,
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    cpu: u64,
    /// An index into `classes`.
    class: usize,
    count: f64,
}

/// A fraction of one device, or some whole ones.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Need {
    devices: usize,
    each: u32,
}

/// The best way to place a shape on one node.
pub struct Placed {
    pub score: f64,
    /// Meaningful only for a fraction of a device.
    pub device: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ShapeKey {
    cpu: u64,
    gpu: u64,
    class: ClassId,
}

impl Need {
    fn of(thousandths: u64) -> Self {
        let devices = thousandths.div_ceil(WHOLE_DEVICE) as usize;
        Self { devices, each: thousandths.min(WHOLE_DEVICE) as u32 }
    }
}

impl Typical {
    pub fn of_demand(gpu: u32, coverage: f64) -> Self {
        let mut typical = Self { gpu, groups: vec![], classes: vec![], total: 0.0 };
        let kinds = commonest_first(gpu);
        let wanted = coverage * kinds.iter().map(|&(_, count)| count as f64).sum::<f64>();
        for (kind, count) in kinds {
            if typical.total >= wanted {
                break;
            }
            typical.add(kind, count as f64);
        }
        typical
    }

    fn add(&mut self, kind: ShapeKey, count: f64) {
        self.total += count;
        if kind.gpu == 0 {
            return;
        }
        let class = self.classes.iter().position(|&class| class == kind.class);
        let class = class.unwrap_or_else(|| {
            self.classes.push(kind.class);
            self.classes.len() - 1
        });
        let need = Need::of(kind.gpu);
        let at = self.groups.partition_point(|group| group.need < need);
        if self.groups.get(at).is_none_or(|group| group.need != need) {
            self.groups.insert(at, Group { need, members: Vec::new() });
        }
        self.groups[at].members.push(Member { cpu: kind.cpu, class, count });
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0.0
    }

    pub fn best_placement(&self, shape: &Shape, node: NodeId, free_cpu: u64) -> Placed {
        let mut devices = cluster::node_devices(node, self.gpu);
        let allowed: Vec<bool> =
            self.classes.iter().map(|&class| cluster::class_allows(class, node)).collect();
        let taken = shape.resources[self.gpu as usize];
        let cpu_left = free_cpu.saturating_sub(shape.resources[CPU]);
        let before = self.usable(free_cpu, &devices, &allowed);
        let score = |devices: &[u32]| {
            let lost = (before - self.usable(cpu_left, devices, &allowed)) / self.total.max(1.0);
            // Fragmentation is what is free less what is usable, and `taken` is no longer free.
            let fall = taken as f64 - lost;
            (100.0 / (1.0 + (-fall / WHOLE_DEVICE as f64).exp())).floor()
        };

        let need = Need::of(taken);
        if taken == 0 || taken >= WHOLE_DEVICE {
            let whole = devices.iter_mut().filter(|free| u64::from(**free) == WHOLE_DEVICE);
            whole.take(need.devices).for_each(|free| *free = 0);
            return Placed { score: score(&devices), device: 0 };
        }
        let mut best: Option<Placed> = None;
        for index in 0..devices.len() {
            let free = devices[index];
            // Devices with as much free score alike, and the first wins a tie.
            if free < need.each || devices[..index].contains(&free) {
                continue;
            }
            devices[index] = free - need.each;
            let placed = Placed { score: score(&devices), device: index as u32 };
            devices[index] = free;
            if best.as_ref().is_none_or(|best| placed.score > best.score) {
                best = Some(placed);
            }
        }
        best.unwrap_or(Placed { score: 0.0, device: 0 })
    }

    /// Usable thousandths times counts. These are whole numbers, so rounding cannot turn a placement
    /// that changes nothing from 50 into 49.
    fn usable(&self, cpu: u64, devices: &[u32], allowed: &[bool]) -> f64 {
        let mut usable = 0.0;
        for Group { need, members } in &self.groups {
            let fitting = devices.iter().filter(|&&free| free >= need.each);
            let (count, room) =
                fitting.fold((0, 0), |(count, room), free| (count + 1, room + free));
            if count < need.devices {
                break;
            }
            let runnable = members.iter().filter(|shape| shape.cpu <= cpu && allowed[shape.class]);
            usable += f64::from(room) * runnable.map(|shape| shape.count).sum::<f64>();
        }
        usable
    }
}

/// The mix with shapes merged that differ only in what is ignored. Of equal counts, larger first.
fn commonest_first(gpu: u32) -> Vec<(ShapeKey, u64)> {
    let mut kinds: Vec<(ShapeKey, u64)> = Vec::new();
    for (Shape { resources, class, .. }, count) in cluster::demand_mix() {
        let kind = ShapeKey { cpu: resources[CPU], gpu: resources[gpu as usize], class };
        match kinds.binary_search_by_key(&kind, |&(kind, _)| kind) {
            Ok(at) => kinds[at].1 = kinds[at].1.saturating_add(count),
            Err(at) => kinds.insert(at, (kind, count)),
        }
    }
    kinds.sort_unstable_by_key(|&(kind, count)| Reverse((count, kind)));
    kinds
}
