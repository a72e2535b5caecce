//! Finding the best node for an ask: the closest level that has room, then the highest score.

use std::sync::Arc;

use super::policies::Policies;
use super::scores::{Faulted, ScoreCache, Scorer};
use super::shortlist::Shortlists;
use super::tree::{Rank, Tree};
use crate::ledger::{App, Ask, Claim, Node};
use crate::policy::{Hook, ScoreScope};
use crate::{Arm, Ledger, Locality, NodeId};

/// How many nodes of a level are scored for a policy whose scores cannot be cached.
const SAMPLE: usize = 100;
/// A step of a descent costs about as much as reading this many leaves.
const STEP_COST: usize = 32;

pub(super) enum Found {
    Node {
        node: NodeId,
        locality: Locality,
        /// The policy refused every node that has room. This is the closest of them.
        refused: bool,
    },
    Nothing {
        /// The shape fits nowhere, whatever the ask's own rules.
        for_anyone: bool,
    },
}

pub(super) struct Search<'a> {
    ledger: &'a Arc<Ledger>,
    ask: &'a Ask,
    app: &'a App,
    only: Option<NodeId>,
}

impl<'a> Search<'a> {
    pub fn new(ledger: &'a Arc<Ledger>, ask: &'a Ask, only: Option<NodeId>) -> Self {
        Self { ledger, ask, app: &ledger.apps[&ask.app], only }
    }

    pub fn run(&self, policies: &mut Policies, cache: &mut ScoreCache) -> Found {
        let arm = self.ledger.arm_of(self.app.id);
        let scope = policies.info_at((arm, Hook::Placement)).score_scope;
        let serials =
            [Arm::Control, Arm::Candidate].map(|arm| policies.serial_at((arm, Hook::Placement)));
        let (ledger, ask, shape) = (self.ledger, self.ask.id, &**self.ask.shape());
        let buffers = &mut cache.buffers;
        let mut scorer = Scorer { ledger, arm, ask, shape, policies: Some(policies), buffers };
        let found = match scope {
            _ if self.only.is_some() => self.scan(&mut scorer),
            ScoreScope::Ask => self.sample(&mut scorer),
            ScoreScope::Shape if !cache.trees.would_pay(ledger, self.ask) => self.scan(&mut scorer),
            ScoreScope::Shape => cache
                .trees
                .refresh(&mut scorer, serials)
                .and_then(|(tree, lists)| self.descend(tree, lists)),
        };
        found.unwrap_or_else(|Faulted| {
            scorer.policies = None;
            self.scan(&mut scorer).unwrap_or(Found::Nothing { for_anyone: false })
        })
    }

    /// Scores every node. The other two ways must pick what this picks, or sample from it.
    fn scan(&self, scorer: &mut Scorer<'_>) -> Result<Found, Faulted> {
        let Some(only) = self.only else {
            let best = |level| self.best_of(scorer, self.at_level(level), usize::MAX);
            return self.closest(best, || self.fits_nowhere());
        };
        let node = &self.ledger.nodes[only];
        let best = self.best_of(scorer, std::iter::once(node), 1)?;
        Ok(best
            .map_or_else(|| Found::Nothing { for_anyone: !self.has_room(node) }, |b| self.found(b)))
    }

    fn sample(&self, scorer: &mut Scorer<'_>) -> Result<Found, Faulted> {
        let best = |level| match self.best_of(scorer, self.shuffled(level), SAMPLE)? {
            // A policy that takes only a few nodes must get to see them.
            Some(best) if best.is_refusal() => {
                self.best_of(scorer, self.shuffled(level), usize::MAX)
            }
            best => Ok(best),
        };
        self.closest(best, || self.fits_nowhere())
    }

    /// A level's nodes, in an order that the seed fixes.
    fn shuffled(&self, level: Locality) -> impl Iterator<Item = &'a Node> + use<'a> {
        let mut pool: Vec<_> = match level {
            Locality::Node | Locality::Rack => self.at_level(level).collect(),
            Locality::Any => Vec::new(),
        };
        pool.sort_unstable_by_key(|node| node.id);
        let all = self.ledger.nodes();
        let count = if level == Locality::Any { all.len() } else { pool.len() };
        scatter(count, self.ledger.seed_for(self.ask))
            .map(move |i| pool.get(i).copied().unwrap_or(&all[i]))
    }

    /// A sample of the nodes that the search chose among at a level.
    pub fn usable(&self, level: Locality, most: usize) -> Vec<&'a Node> {
        let nodes = self.shuffled(level).take_while(|_| self.only.is_none());
        nodes.filter(|node| self.has_room(node) && self.accepts(node)).take(most).collect()
    }

    /// Walks down from the best node while that is cheaper than listing the wanted nodes.
    fn descend(&self, tree: &Tree, shortlists: &mut Shortlists) -> Result<Found, Faulted> {
        let best = |level| {
            let wanted = |node| self.is_at_level(node, level);
            let usable = |node| self.accepts(self.node(node));
            let steps = match level {
                _ if shortlists.has(level) => {
                    return Ok(shortlists.best(level, tree, wanted, usable));
                }
                Locality::Node => self.ask.books.hosts.len() / STEP_COST,
                Locality::Rack => self.ask.racks.len(),
                Locality::Any => usize::MAX,
            };
            for (rank, step) in tree.descending().zip(0..) {
                if step == steps {
                    shortlists.make(level, tree, self.ids_at(level));
                    return Ok(shortlists.best(level, tree, wanted, usable));
                }
                if wanted(rank.node()) && usable(rank.node()) {
                    return Ok(Some(rank));
                }
            }
            Ok(None)
        };
        self.closest(best, || tree.is_empty())
    }

    fn closest(
        &self,
        mut best_at: impl FnMut(Locality) -> Result<Option<Rank>, Faulted>,
        fits_nowhere: impl FnOnce() -> bool,
    ) -> Result<Found, Faulted> {
        let mut refused = None;
        let levels = [Locality::Node, Locality::Rack, Locality::Any].into_iter();
        for level in
            levels.filter(|level| (self.ask.wanted()..=self.ask.spec.widest).contains(level))
        {
            match best_at(level)? {
                Some(best) if !best.is_refusal() => return Ok(self.found(best)),
                best => refused = refused.or(best),
            }
        }
        Ok(refused.map_or_else(|| Found::Nothing { for_anyone: fits_nowhere() }, |r| self.found(r)))
    }

    fn best_of(
        &self,
        scorer: &mut Scorer<'_>,
        nodes: impl Iterator<Item = &'a Node>,
        most: usize,
    ) -> Result<Option<Rank>, Faulted> {
        let mut best = None;
        let usable = nodes.filter(|node| self.has_room(node) && self.accepts(node));
        scorer.score(usable.take(most), |rank| best = best.max(Some(rank)))?;
        Ok(best)
    }

    fn node(&self, id: NodeId) -> &'a Node {
        &self.ledger.nodes[id]
    }

    fn ids_at(&self, level: Locality) -> Box<dyn Iterator<Item = NodeId> + 'a> {
        let (nodes, ask) = (&self.ledger.nodes, self.ask);
        match level {
            Locality::Node => Box::new(ask.books.hosts.iter().copied()),
            Locality::Rack => Box::new(ask.racks.keys().flat_map(|rack| nodes.in_rack(rack))),
            Locality::Any => Box::new((0..nodes.all().len() as u32).map(NodeId)),
        }
    }

    fn at_level(&self, level: Locality) -> impl Iterator<Item = &'a Node> + use<'a> {
        let nodes = &self.ledger.nodes;
        self.ids_at(level).map(|id| &nodes[id])
    }

    fn is_at_level(&self, id: NodeId, level: Locality) -> bool {
        match level {
            Locality::Node => self.ask.books.hosts.contains(&id),
            Locality::Rack => self.ask.racks.contains_key(&self.node(id).spec.rack),
            Locality::Any => true,
        }
    }

    /// A reserved node is offered to its claim alone, and by itself.
    fn has_room(&self, node: &Node) -> bool {
        self.ledger.has_room(node, self.ask.shape(), self.only.map(|_| Claim::Ask(self.ask.id)))
    }

    fn accepts(&self, node: &Node) -> bool {
        self.ledger.accepts(self.ask, self.app, node)
    }

    fn fits_nowhere(&self) -> bool {
        !self.ledger.nodes().iter().any(|node| self.has_room(node))
    }

    fn found(&self, rank: Rank) -> Found {
        let locality = self.ask.locality(&self.ledger.nodes[rank.node()]);
        Found::Node { node: rank.node(), locality, refused: rank.is_refusal() }
    }
}

/// Every index below `count` once, from a seeded start and with a seeded stride.
fn scatter(count: usize, seed: u64) -> impl Iterator<Item = usize> {
    fn coprime(a: usize, b: usize) -> bool {
        if b == 0 { a == 1 } else { coprime(b, a % b) }
    }
    let [start, first] = [seed >> 32, seed & 0xffff_ffff].map(|bits| bits as usize % count.max(1));
    let stride = (first..=count).find(|stride| coprime(*stride, count)).unwrap_or(1);
    (0..count).map(move |step| (start + step * stride) % count)
}

#[cfg(test)]
mod tests {
    #[test]
    fn scattering_visits_every_index_once() {
        for (count, seed) in
            (0..200).flat_map(|n| [0, 7, u64::MAX, 0x1234_5678_9abc].map(|s| (n, s)))
        {
            let mut visited: Vec<_> = super::scatter(count, seed).collect();
            visited.sort_unstable();
            assert!(visited.into_iter().eq(0..count), "count {count}, seed {seed}");
        }
    }
}
