//! A placement policy that misbehaves on purpose, in the way that its `fault` setting names.

use std::cell::Cell;
use std::fmt;
use std::hint::black_box;

use loomyard_sdk::{DeviceChoice, NodeId, Nodes, Placement, Policy, Shape, asks, cluster, log};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    EndlessLoop,
    MemoryHog,
    Trap,
    DeepRecursion,
    WrongLength,
    Nan,
    LogFlood,
    RefuseAll,
    OutOfScope,
    UnknownId,
    BadDevice,
    EndlessConfigure,
    HiddenCounter,
    Normalises,
    StaleCache,
}

loomyard_sdk::settings! {
    /// Behaves well apart from its one fault.
    pub struct Misbehaving {
        fault: Fault = Fault::Trap,
        #[serde(skip)]
        memory: Cell<u64> = Cell::new(0),
    }
}

impl Policy for Misbehaving {
    fn validate(&self) -> Result<(), String> {
        if self.fault == Fault::EndlessConfigure {
            spin();
        }
        Ok(())
    }

    fn name(&self) -> Option<String> {
        Some(format!("misbehaving-{}", fmt::from_fn(|f| self.fault.serialize(f))))
    }
}

impl Placement for Misbehaving {
    fn score(&self, shape: &Shape, nodes: Nodes) -> Vec<f64> {
        let mut scores = nodes.map(|_| 50.0);
        match self.fault {
            Fault::EndlessLoop => spin(),
            // Reserved and never written, so that memory runs out before fuel does.
            Fault::MemoryHog => loop {
                black_box(Vec::<u8>::with_capacity(16 << 20)).leak();
            },
            Fault::Trap => panic!("this policy traps on purpose"),
            Fault::DeepRecursion => scores.fill(recurse(0) as f64),
            Fault::WrongLength => scores.push(50.0),
            Fault::Nan => scores.fill(f64::NAN),
            Fault::LogFlood => {
                let line = "flood ".repeat(100);
                loop {
                    log!("{line}");
                }
            }
            Fault::RefuseAll => scores.fill(f64::NEG_INFINITY),
            Fault::OutOfScope => scores.fill(asks::now_ms() as f64),
            Fault::UnknownId => log!("{}", cluster::node_name(NodeId::MAX)),
            // It moves only now and then, so one repeat does not show it.
            Fault::HiddenCounter => {
                scores.fill((self.memory.replace(self.memory.get() + 1) / 7) as f64)
            }
            Fault::Normalises => {
                scores = nodes.map(|node| node.free[0] as f64);
                let most = scores.iter().copied().fold(1.0, f64::max);
                scores.iter_mut().for_each(|score| *score /= most);
            }
            Fault::StaleCache => {
                if self.memory.get() == 0 {
                    self.memory.set(shape.resources[0]);
                }
                scores.fill(self.memory.get() as f64);
            }
            Fault::BadDevice | Fault::EndlessConfigure => {}
        }
        scores
    }
}

impl DeviceChoice for Misbehaving {
    fn choose_device(&self, shape: &Shape, node: NodeId, resource: u32) -> u32 {
        let devices = cluster::node_devices(node, resource);
        if self.fault == Fault::BadDevice {
            return devices.len() as u32;
        }
        let need = shape.resources[resource as usize];
        devices.iter().position(|&free| u64::from(free) >= need).unwrap_or(0) as u32
    }
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

/// `black_box` keeps the compiler from turning this into a loop.
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

loomyard_sdk::export!(Misbehaving: Placement, DeviceChoice);
