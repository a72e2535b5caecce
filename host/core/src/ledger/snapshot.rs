//! The durable part of the books, from which all the rest is rebuilt.

use serde::{Deserialize, Serialize};

use super::{App, Ask, Container, Counters, Ledger, Node};
use crate::{BadConfig, Config, Epoch, Millis, ResourceNames};

/// What survives a restart: epoch, tokens, holds and deadlines among it. Reservations do not,
/// and every node and app starts a fresh period of liveness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    names: ResourceNames,
    now: Millis,
    epoch: Epoch,
    counters: Counters,
    nodes: Vec<Node>,
    apps: Vec<App>,
    asks: Vec<Ask>,
    containers: Vec<Container>,
}

fn sorted<T: Clone, K: Ord>(records: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut records: Vec<T> = records.collect();
    records.sort_by_key(key);
    records
}

impl Ledger {
    /// Copies what must survive a restart.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            names: self.names.clone(),
            now: self.now,
            epoch: self.epoch,
            counters: self.counters,
            nodes: self.nodes().to_vec(),
            apps: sorted(self.apps().cloned(), |app| app.id),
            asks: sorted(self.asks().cloned(), |ask| ask.id),
            containers: sorted(self.containers().cloned(), |container| container.id),
        }
    }

    /// Rebuilds the books, under settings that may have changed. No policy runs.
    pub fn restore(config: Config, snapshot: Snapshot) -> Result<Self, BadConfig> {
        let mut ledger = Self::new(config, snapshot.names, snapshot.epoch)?;
        (ledger.now, ledger.counters) = (snapshot.now, snapshot.counters);
        let node_ids: Vec<_> = snapshot.nodes.iter().map(|node| node.id).collect();
        snapshot.nodes.into_iter().for_each(|node| ledger.nodes.add(node, ledger.config.seed));
        snapshot.apps.into_iter().for_each(|app| ledger.insert_app(app));
        snapshot.asks.into_iter().for_each(|ask| ledger.insert_ask(ask));
        for container in snapshot.containers {
            if container.is_idle() {
                ledger.agenda.finished.insert(container.id);
            }
            ledger.insert_container(container);
        }
        for node in node_ids {
            ledger.nodes[node].books.overdrawn = ledger.nodes[node].is_past_capacity();
            ledger.hear_node(node);
        }
        let backoffs = ledger.asks.values().flat_map(|ask| ask.avoided.values());
        ledger.timers.extend(backoffs.map(|until| (*until, super::Timer::Pass)));
        ledger.queues.excuse(&ledger.nodes.total);
        ledger.agenda.changed = true;
        Ok(ledger)
    }
}
