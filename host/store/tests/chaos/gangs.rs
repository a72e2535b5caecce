//! Invariant 8, from the containers and not from the counts that the books keep.

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::ledger::{Container, ContainerState, Gang};
use loomyard_core::*;

/// Each gang that has members, with those members.
fn members(ledger: &Ledger) -> BTreeMap<GangId, (&Gang, Vec<&Container>)> {
    let gangs =
        BTreeMap::from_iter(ledger.asks().filter_map(|ask| Some((ask.id, ledger.gang_of(ask)?))));
    let mut members = BTreeMap::new();
    for container in ledger.containers() {
        let is_member = !matches!(container.state, ContainerState::Ending(_))
            && !container.is_idle()
            && container.preemption.is_none();
        if let Some(gang) = gangs.get(&container.ask).filter(|_| is_member) {
            members.entry(gang.id).or_insert((*gang, Vec::new())).1.push(container);
        }
    }
    members
}

fn is_short(gang: &Gang, members: &[&Container]) -> bool {
    members.len() as u32 + gang.done < gang.spec.min.unwrap()
}

/// The members of all gangs, before something is granted.
pub struct Gangs(BTreeSet<ContainerId>);

impl Gangs {
    pub fn of(ledger: &Ledger) -> Self {
        Self(members(ledger).into_values().flat_map(|(_, all)| all).map(|own| own.id).collect())
    }

    /// A gang that has gained a member has its minimum, and one that has started is in one rack.
    pub fn check_pass(&self, ledger: &Ledger) -> Vec<&'static str> {
        let mut seen = Vec::new();
        for (gang, all) in members(ledger).into_values() {
            let new = all.iter().filter(|own| !self.0.contains(&own.id)).count();
            assert!(new == 0 || !is_short(gang, &all), "invariant 8: {gang:?} was granted a part");
            if new == all.len() {
                let racks = all.iter().map(|own| &ledger.node(own.node).spec.rack);
                let is_together = BTreeSet::from_iter(racks).len() == 1;
                assert!(is_together || gang.spec.preferred, "{gang:?} started in two racks");
                seen.push("gang started");
            } else if new > 0 && all.len() - new < 2 && gang.done == 0 {
                seen.push("gang refilled");
            }
        }
        seen
    }
}

/// Since when each gang has been seen to be short of its minimum, and with which members.
#[derive(Default)]
pub struct ShortGangs(BTreeMap<GangId, (Millis, BTreeSet<ContainerId>)>);

impl ShortGangs {
    pub fn check(&mut self, ledger: &Ledger) {
        let short = members(ledger).into_values().filter(|(gang, all)| is_short(gang, all));
        let spell = |(gang, all): (&Gang, Vec<&Container>)| {
            let ids = BTreeSet::from_iter(all.iter().map(|own| own.id));
            // Between two checks its last member can end, and a node can bring a survivor.
            let earlier = self.0.get(&gang.id).filter(|(_, before)| !before.is_disjoint(&ids));
            (gang.id, (earlier.map_or(ledger.now(), |(since, _)| *since), ids))
        };
        self.0 = short.map(spell).collect();
        for (gang, (since, _)) in &self.0 {
            let is_in_grace = ledger.now() <= since + ledger.config().gang_grace_ms;
            assert!(is_in_grace, "invariant 8: gang {gang} has been short since {since}");
        }
    }
}
