//! A stage's tasks that have no container, indexed by where they would like to run.

use std::collections::{BTreeMap, VecDeque};

use loomyard_core::{Demand, Locality, Name};
use rustc_hash::FxHashMap;

use crate::workload::{Hosts, Tasks};

/// A host or a rack.
type Place<'a> = (Locality, &'a Name);

#[derive(Default)]
struct Line {
    /// Tasks that have been taken are dropped when they reach the front.
    tasks: VecDeque<u32>,
    count: u32,
}

pub struct Backlog<'a> {
    tasks: &'a Tasks,
    hosts: &'a Hosts,
    waiting: Vec<bool>,
    count: u32,
    near: FxHashMap<Place<'a>, Line>,
    /// Tasks with no wish come first, since they lose nothing by running anywhere.
    anywhere: VecDeque<u32>,
    /// Counts that the host has not been told.
    corrections: Vec<(Locality, Name)>,
}

impl<'a> Backlog<'a> {
    pub fn new(tasks: &'a Tasks, hosts: &'a Hosts) -> Self {
        let (waiting, (near, anywhere, corrections)) =
            (vec![false; tasks.len()], Default::default());
        let mut backlog = Self { tasks, hosts, waiting, count: 0, near, anywhere, corrections };
        (0..tasks.len() as u32).for_each(|task| backlog.put(task));
        backlog
    }

    pub fn len(&self) -> u32 {
        self.count
    }

    /// A rack comes once, however many replicas it has.
    fn places(&self, task: u32) -> Vec<Place<'a>> {
        let mut places = Vec::new();
        for host in self.tasks.get(task as usize).replicas.iter().map(|id| self.hosts.get(*id)) {
            places.push((Locality::Node, &host.name));
            places.extend(host.rack.iter().map(|rack| (Locality::Rack, rack)));
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    pub fn put(&mut self, task: u32) {
        self.waiting[task as usize] = true;
        self.count += 1;
        let places = self.places(task);
        if places.is_empty() {
            self.anywhere.push_front(task);
        } else {
            self.anywhere.push_back(task);
        }
        for place in places {
            let line = self.near.entry(place).or_default();
            line.tasks.push_back(task);
            line.count += 1;
            self.correct(place);
        }
    }

    /// A waiting task that would have this level, or better, at this place.
    pub fn find(&mut self, place: Place<'a>) -> Option<u32> {
        let line = match place.0 {
            Locality::Any => &mut self.anywhere,
            _ => &mut self.near.get_mut(&place)?.tasks,
        };
        while line.pop_front_if(|task| !self.waiting[*task as usize]).is_some() {}
        line.front().copied()
    }

    pub fn take(&mut self, task: u32) {
        self.waiting[task as usize] = false;
        self.count -= 1;
        for place in self.places(task) {
            self.near.entry(place).and_modify(|line| line.count -= 1);
            self.correct(place);
        }
    }

    /// Notes that the host's count for a place may differ from this one.
    pub fn correct(&mut self, (level, name): Place<'_>) {
        self.corrections.push((level, name.clone()));
    }

    /// The total, and the counts that may have changed or, if `whole`, all of them.
    pub fn demand(&mut self, whole: bool) -> Demand {
        let mut corrections = std::mem::take(&mut self.corrections);
        if whole {
            corrections = self.near.keys().map(|(level, name)| (*level, (*name).clone())).collect();
        }
        let (mut hosts, mut racks) = (BTreeMap::new(), BTreeMap::new());
        for (level, name) in corrections {
            let count = self.near.get(&(level, &name)).map_or(0, |line| line.count);
            if level == Locality::Node { &mut hosts } else { &mut racks }.insert(name, count);
        }
        Demand { count: self.count, hosts, racks }
    }
}
