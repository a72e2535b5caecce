//! Nodes, their devices, and the log of which ones changed.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Reservation;
use crate::policy::Load;
use crate::{ContainerId, Millis, Name, NodeId, NodeSpec, Resources, WHOLE_DEVICE};

/// A node. Its record stays for a while when it is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// Its id.
    pub id: NodeId,
    /// Its name.
    pub name: Name,
    /// What it is.
    pub spec: NodeSpec,
    /// The sequence number of the report that `spec` came in.
    pub spec_sequence: u64,
    /// Its latest incarnation.
    pub incarnation: u64,
    /// Whether that incarnation is registered.
    pub live: bool,
    /// Whether an operator has closed it to new grants.
    pub cordoned: bool,
    /// When it will be forgotten, if it is lost.
    pub forget_at: Option<Millis>,
    /// What is derived.
    #[serde(skip)]
    pub books: NodeBooks,
}

/// The derived part of a [`Node`].
#[derive(Clone, Debug, Default)]
pub struct NodeBooks {
    /// The sum of its containers' charges.
    pub charge: Resources,
    /// Capacity less the charge, never below zero.
    pub free: Resources,
    /// It shrank, or adopted containers, past its capacity. It gets nothing new until that ends.
    pub overdrawn: bool,
    /// The claim that it is kept for.
    pub reservation: Option<Reservation>,
    /// The work on it.
    pub load: Load,
    /// Measured use, in steps of 5% of capacity.
    pub usage: Option<Resources>,
    /// Its containers, idle ones included, oldest first.
    pub containers: Vec<ContainerId>,
    /// The thousandths booked, by resource and device. What is past the end is unbooked.
    pub(crate) booked: Vec<Vec<u64>>,
    /// Containers with an order to confirm.
    pub(crate) ordered: BTreeSet<ContainerId>,
    /// How many of its containers have a claim or await leftovers.
    pub(crate) changes_waiting: u32,
    /// Breaks ties between equal scores.
    pub(crate) tiebreak: u32,
    pub(crate) heard_at: Millis,
    /// That time, less the time for which the driver had been deaf by then.
    pub(crate) silent_since: Millis,
    /// How often it stands in the agenda's list of nodes that reported.
    pub(crate) offers_waiting: u8,
    /// Between its last two reports.
    pub(crate) report_gap: Millis,
    pub(crate) watched: bool,
    logged_at: u64,
}

impl Node {
    /// Stands for an id that no node has.
    fn blank(id: NodeId) -> Self {
        Self {
            id,
            name: Name::default(),
            spec: NodeSpec::new(Name::default(), Resources::ZERO),
            spec_sequence: 0,
            incarnation: 0,
            live: false,
            cordoned: false,
            forget_at: None,
            books: NodeBooks::default(),
        }
    }

    /// Whether it only keeps the place of a node that has been forgotten.
    pub fn is_blank(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether it may be given anything new.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.live && !self.cordoned && !self.books.overdrawn
    }

    /// The thousandths free on each of its devices of one resource.
    pub fn free_devices(&self, resource: usize) -> impl Iterator<Item = u64> {
        let booked = self.books.booked.get(resource).map_or(&[][..], Vec::as_slice);
        let count = (self.spec.capacity.get(resource) / WHOLE_DEVICE) as usize;
        (0..count).map(|i| WHOLE_DEVICE.saturating_sub(booked.get(i).copied().unwrap_or(0)))
    }

    /// Whether it has one device with room for a fraction, or enough untouched ones.
    pub(crate) fn fits_devices(&self, resource: usize, need: u64) -> bool {
        let fitting = self.free_devices(resource).filter(|free| *free >= need.min(WHOLE_DEVICE));
        need == 0 || fitting.count() as u64 >= need.div_ceil(WHOLE_DEVICE)
    }

    /// Whether it, or any device of it, is charged past its capacity.
    pub(crate) fn is_past_capacity(&self) -> bool {
        let device_past = |(resource, booked): (usize, &Vec<u64>)| {
            let count = (self.spec.capacity.get(resource) / WHOLE_DEVICE) as usize;
            let capacity = |index| if index < count { WHOLE_DEVICE } else { 0 };
            booked.iter().enumerate().any(|(index, booked)| *booked > capacity(index))
        };
        !self.books.charge.fits_in(&self.spec.capacity)
            || self.books.booked.iter().enumerate().any(device_past)
    }
}

/// All nodes, with the totals of the live ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    all: Vec<Node>,
    ids: FxHashMap<Name, NodeId>,
    blanks: BTreeSet<NodeId>,
    racks: FxHashMap<Name, BTreeSet<NodeId>>,
    capacities: FxHashMap<Resources, u32>,
    pub live: u32,
    pub total: Resources,
    pub largest: Resources,
    /// Nodes whose score may have changed. Its first entry has position `log_start`.
    log: VecDeque<NodeId>,
    log_start: u64,
}

impl Nodes {
    pub fn all(&self) -> &[Node] {
        &self.all
    }

    /// How many are live, or lost and not forgotten.
    pub fn known(&self) -> usize {
        self.ids.len()
    }

    /// The lowest id that no node has.
    pub fn next_id(&self) -> NodeId {
        self.blanks.first().copied().unwrap_or(NodeId(self.all.len() as u32))
    }

    pub fn find(&self, name: &str) -> Option<&Node> {
        self.id_of(name).map(|id| &self[id])
    }

    pub fn id_of(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// Names that no node has are left out.
    pub fn ids_of<'a>(
        &self,
        names: impl Iterator<Item = &'a Name>,
    ) -> impl Iterator<Item = NodeId> {
        names.filter_map(|name| self.id_of(name))
    }

    /// The live nodes of a rack.
    pub fn in_rack(&self, rack: &str) -> impl Iterator<Item = NodeId> {
        self.racks.get(rack).into_iter().flatten().copied()
    }

    pub fn add(&mut self, node: Node, seed: u64) {
        let id = node.id;
        for new in (self.all.len() as u32..=id.0).map(NodeId) {
            self.all.push(Node::blank(new));
            self.blanks.insert(new);
        }
        self.blanks.remove(&id);
        self.ids.insert(node.name.clone(), id);
        self.replace(node);
        self[id].books.tiebreak =
            xxhash_rust::xxh3::xxh3_64_with_seed(self[id].name.as_bytes(), seed) as u32;
        self.count_in(id);
    }

    /// Frees the id of a lost node.
    pub fn forget(&mut self, id: NodeId) {
        self.ids.remove(&self.all[id.index()].name);
        self.blanks.insert(id);
        self.replace(Node::blank(id));
    }

    /// The log, the agenda and the timers may still have entries for the id, so what keeps track
    /// of those stays.
    fn replace(&mut self, node: Node) {
        let slot = &mut self[node.id];
        let NodeBooks { logged_at, offers_waiting, watched, .. } = slot.books;
        let books = NodeBooks { logged_at, offers_waiting, watched, ..NodeBooks::default() };
        *slot = Node { books, ..node };
    }

    /// Changes a node's description or liveness, and keeps the totals right.
    pub fn redescribe(&mut self, id: NodeId, edit: impl FnOnce(&mut Node)) {
        self.count_out(id);
        edit(&mut self[id]);
        self.count_in(id);
    }

    fn count_in(&mut self, id: NodeId) {
        let node = &mut self.all[id.index()];
        node.books.free = node.spec.capacity.saturating_sub(&node.books.charge);
        node.books.overdrawn = node.is_past_capacity();
        if node.live {
            self.live += 1;
            self.total.add(&node.spec.capacity);
            self.largest = self.largest.max(&node.spec.capacity);
            *self.capacities.entry(node.spec.capacity.clone()).or_default() += 1;
            self.racks.entry(node.spec.rack.clone()).or_default().insert(id);
        }
        self.touch(id);
    }

    fn count_out(&mut self, id: NodeId) {
        let Node { live: true, spec, .. } = &self.all[id.index()] else { return };
        self.live -= 1;
        self.total.remove(&spec.capacity);
        let rack = self.racks.get_mut(&spec.rack).expect("a live node is in its rack");
        rack.remove(&id);
        if rack.is_empty() {
            self.racks.remove(&spec.rack);
        }
        let alike = self.capacities.get_mut(&spec.capacity).expect("a live node is counted");
        *alike -= 1;
        if *alike == 0 {
            self.capacities.remove(&spec.capacity);
            self.largest = self.capacities.keys().fold(Resources::ZERO, |a, b| a.max(b));
        }
    }

    /// Notes that something has changed which a score of this node may depend on.
    pub fn touch(&mut self, id: NodeId) {
        self[id].books.logged_at = self.log_end();
        self.log.push_back(id);
        // A reader that is further behind than this does better to score every node.
        if self.log.len() > 2 * self.all.len() + 64 {
            self.log.pop_front();
            self.log_start += 1;
        }
    }

    pub fn log_end(&self) -> u64 {
        self.log_start + self.log.len() as u64
    }

    /// Each node touched since a position, once, unless the log no longer reaches back that far.
    pub fn touched_since(&self, position: u64) -> Option<impl Iterator<Item = &Node>> {
        let skipped = position.checked_sub(self.log_start)? as usize;
        let entries = self.log.range(skipped..).map(|id| &self[*id]).zip(position..);
        Some(entries.filter(|(node, at)| node.books.logged_at == *at).map(|(node, _)| node))
    }
}

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.all[id.index()]
    }
}

impl IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.all[id.index()]
    }
}
