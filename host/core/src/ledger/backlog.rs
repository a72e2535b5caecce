//! Everything that waits for room, in the order in which it is served.
//!
//! Claims wait in lanes. When a shape fits nowhere, a pass skips its whole lane, so a pass costs
//! as much as there are distinct shapes, however long the backlog is.

use std::collections::BTreeSet;
use std::iter::successors;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeInclusive;

use super::{App, ShapeId};
use crate::{AppId, AskId, ContainerId, NodeId, QueueId};

/// Something that competes for room. At equal priority, a change goes before an ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Claim {
    /// A container's increase or promotion.
    Change(ContainerId),
    /// An ask's next container.
    Ask(AskId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Guaranteed(ShapeId),
    Opportunistic(ShapeId),
    /// Changes, which are pinned to their node.
    Node(NodeId),
}

impl Lane {
    pub const GUARANTEED: RangeInclusive<Self> =
        Self::Guaranteed(ShapeId(0))..=Self::Guaranteed(ShapeId(u64::MAX));
    pub const OPPORTUNISTIC: RangeInclusive<Self> =
        Self::Opportunistic(ShapeId(0))..=Self::Opportunistic(ShapeId(u64::MAX));
}

/// A claim's place in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    rank: u64,
    pub app: AppId,
    pub priority: i32,
    pub claim: Claim,
}

impl Turn {
    pub fn of(app: &App, priority: i32, claim: Claim) -> Self {
        Self { rank: app.books.rank, app: app.id, priority, claim }
    }
}

const FIRST: (i32, Claim) = (i32::MIN, Claim::Change(ContainerId(0)));
const LAST: (i32, Claim) = (i32::MAX, Claim::Ask(AskId(u64::MAX)));

/// In two levels, so that an app's rank can change without moving each of its claims.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Backlog {
    lines: BTreeSet<(Lane, QueueId, u64, AppId)>,
    claims: BTreeSet<(AppId, Lane, (i32, Claim))>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn has_claims(&self, app: AppId) -> bool {
        let first = self.claims.range((app, *Lane::GUARANTEED.start(), FIRST)..).next();
        first.is_some_and(|claim| claim.0 == app)
    }

    pub fn insert(&mut self, app: &App, lane: Lane, priority: i32, claim: Claim) {
        self.claims.insert((app.id, lane, (priority, claim)));
        self.lines.insert((lane, app.books.queue, app.books.rank, app.id));
    }

    pub fn remove(&mut self, app: &App, lane: Lane, priority: i32, claim: Claim) {
        self.claims.remove(&(app.id, lane, (priority, claim)));
        if self.first_claim(app.id, lane, Included(FIRST)).is_none() {
            self.lines.remove(&(lane, app.books.queue, app.books.rank, app.id));
        }
    }

    pub fn rerank(&mut self, app: &mut App, rank: u64) {
        let mut from = Included((app.id, *Lane::GUARANTEED.start(), FIRST));
        while let Some(&(_, lane, _)) =
            self.claims.range((from, Unbounded)).next().filter(|entry| entry.0 == app.id)
        {
            self.lines.remove(&(lane, app.books.queue, app.books.rank, app.id));
            self.lines.insert((lane, app.books.queue, rank, app.id));
            from = Excluded((app.id, lane, LAST));
        }
        app.books.rank = rank;
    }

    /// The first turn of each queue in each of these lanes.
    pub fn heads(
        &self,
        lanes: RangeInclusive<Lane>,
    ) -> impl Iterator<Item = (Lane, QueueId, Turn)> {
        let (first, last) = lanes.into_inner();
        let head = move |from| self.lines.range((from, Unbounded)).next().filter(|l| l.0 <= last);
        let lines = successors(head(Included((first, QueueId(0), 0, AppId(0)))), move |line| {
            head(Excluded((line.0, line.1, u64::MAX, AppId(u64::MAX))))
        });
        lines.filter_map(|&(lane, queue, rank, app)| {
            Some((lane, queue, self.turn(lane, rank, app, Included(FIRST))?))
        })
    }

    /// This turn if it still stands, or else the next one in its lane and queue.
    pub fn at_or_after(&self, lane: Lane, queue: QueueId, turn: Turn) -> Option<Turn> {
        self.next(lane, queue, turn, Included((turn.priority, turn.claim)))
    }

    pub fn after(&self, lane: Lane, queue: QueueId, turn: Turn) -> Option<Turn> {
        self.next(lane, queue, turn, Excluded((turn.priority, turn.claim)))
    }

    /// The first turn of the next app.
    pub fn after_app(&self, lane: Lane, queue: QueueId, turn: Turn) -> Option<Turn> {
        self.next(lane, queue, turn, Excluded(LAST))
    }

    fn next(
        &self,
        lane: Lane,
        queue: QueueId,
        turn: Turn,
        from: Bound<(i32, Claim)>,
    ) -> Option<Turn> {
        let lines = self.lines.range((lane, queue, turn.rank, turn.app)..);
        lines.take_while(|line| (line.0, line.1) == (lane, queue)).find_map(|&(.., rank, app)| {
            let same = (rank, app) == (turn.rank, turn.app);
            self.turn(lane, rank, app, if same { from } else { Included(FIRST) })
        })
    }

    fn turn(&self, lane: Lane, rank: u64, app: AppId, from: Bound<(i32, Claim)>) -> Option<Turn> {
        let (priority, claim) = self.first_claim(app, lane, from)?;
        Some(Turn { rank, app, priority, claim })
    }

    fn first_claim(
        &self,
        app: AppId,
        lane: Lane,
        from: Bound<(i32, Claim)>,
    ) -> Option<(i32, Claim)> {
        let found = self.claims.range((from.map(|from| (app, lane, from)), Unbounded)).next()?;
        ((found.0, found.1) == (app, lane)).then_some(found.2)
    }
}
