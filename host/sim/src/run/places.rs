//! Numbers for the hosts and racks of a run, so that matching tasks to nodes compares no names.

use loomyard_core::{Locality, Name};
use rustc_hash::FxHashMap;

use crate::Setup;
use crate::workload::HostId;

/// A host or a rack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(u32);

#[derive(Default)]
pub struct Places {
    /// Whether each is a host or a rack, and its name.
    names: Vec<(Locality, Name)>,
    /// Each host of the workload, and its rack if that is known.
    of_host: Vec<(Place, Option<Place>)>,
    /// Each node, and its rack.
    of_node: Vec<[Place; 2]>,
}

impl Places {
    pub fn new(setup: &Setup<'_>) -> Self {
        let (mut names, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut place = |level, name: &Name| {
            *numbers.entry((level, name.clone())).or_insert_with_key(|key| {
                names.push(key.clone());
                Place(names.len() as u32 - 1)
            })
        };
        let of_host = Vec::from_iter(setup.workload.hosts.all().iter().map(|host| {
            (
                place(Locality::Node, &host.name),
                host.rack.as_ref().map(|rack| place(Locality::Rack, rack)),
            )
        }));
        let nodes = setup.nodes.iter().map(|(node, _)| node);
        let of_node = nodes
            .map(|node| [place(Locality::Node, &node.name), place(Locality::Rack, &node.rack)])
            .collect();
        Self { names, of_host, of_node }
    }

    pub fn name(&self, place: Place) -> &(Locality, Name) {
        &self.names[place.0 as usize]
    }

    /// A node's own place, and then its rack's.
    pub fn of_node(&self, node: usize) -> [Place; 2] {
        self.of_node[node]
    }

    /// The hosts of these replicas, and their racks. A rack comes once, however many it has.
    pub fn of_replicas(&self, replicas: &[HostId], mut each: impl FnMut(Place)) {
        for (index, host) in replicas.iter().enumerate() {
            let (own, rack) = self.of_host[host.index()];
            each(own);
            let is_first =
                replicas[..index].iter().all(|other| self.of_host[other.index()].1 != rack);
            rack.into_iter().filter(|_| is_first).for_each(&mut each);
        }
    }
}
