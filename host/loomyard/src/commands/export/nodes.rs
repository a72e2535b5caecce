//! The daemon's nodes, with the spans in which each was away.

use std::collections::HashMap;

use anyhow::Result;
use loomyard_core::{Millis, Name};
use loomyard_server::wire::Member;
use loomyard_sim::workload::{Node, Outage, Workload, capped};

/// `changes` says when each joined or was lost. The trace's clock starts at `start`.
pub fn add_to(
    workload: &mut Workload,
    members: Vec<Member>,
    changes: &[(Millis, Name, bool)],
    start: Millis,
) -> Result<()> {
    let mut by_node = HashMap::<_, Vec<_>>::new();
    for (at, name, live) in changes.iter().filter(|(at, ..)| *at > start) {
        by_node.entry(name).or_default().push((at - start, *live));
    }
    for Member { name, live, spec } in members {
        let changes = by_node.remove(&name).unwrap_or_default();
        let live_at_start = changes.first().map_or(live, |(_, live)| !live);
        if live_at_start || !changes.is_empty() {
            let (capacity, outages) = (
                Some(capped(&spec.capacity.resolve(&workload.resources)?)),
                outages(live_at_start, &changes),
            );
            workload.add_node(Node {
                name,
                rack: spec.rack,
                capacity,
                labels: spec.labels,
                taints: spec.taints,
                outages,
            })?;
        }
    }
    Ok(())
}

fn outages(live_at_start: bool, changes: &[(Millis, bool)]) -> Vec<Outage> {
    let mut outages =
        Vec::from_iter((!live_at_start).then_some(Outage { at_ms: 0, back_ms: None }));
    for &(at, live) in changes {
        match outages.last_mut() {
            // A node that restarts is lost and joins at one moment.
            Some(last) if live => last.back_ms = Some(at.max(last.at_ms + 1)),
            last => {
                let at_ms = at.max(last.and_then(|last| last.back_ms).unwrap_or(0));
                outages.push(Outage { at_ms, back_ms: None });
            }
        }
    }
    outages
}
