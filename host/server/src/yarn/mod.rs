//! The daemon's end of the link to a ResourceManager. `docs/yarn.md` describes the stream.

mod error;
mod facts;
pub mod wire;

use loomyard_core::{ContainerId, Event, Exit, Ledger};

use crate::driver::Desk;
use crate::engine::link::Linkage;
pub use error::Broken;
use facts::Mirror;
use wire::{Exchange, Fact, Proposal, Reply, UNUSABLE, VERSION};

/// What the bridge needs of a [`Desk`], so that it can be fuzzed without a store.
pub trait Books {
    fn ledger(&mut self) -> &mut Ledger;
    fn linkage(&mut self) -> &mut Linkage;
    fn pass(&mut self) -> Vec<Event>;
}

impl Books for Desk<'_> {
    fn ledger(&mut self) -> &mut Ledger {
        Desk::ledger(self)
    }

    fn linkage(&mut self) -> &mut Linkage {
        Desk::linkage(self)
    }

    fn pass(&mut self) -> Vec<Event> {
        self.decide(&mut |_| {})
    }
}

#[derive(Default)]
pub struct Bridge {
    epoch: u64,
    /// The stream, and the number of its next call.
    expected: Option<(u64, u64)>,
    mirror: Option<Mirror>,
    /// What the next call's verdicts are about. A change has none.
    proposed: Vec<Option<ContainerId>>,
}

impl Bridge {
    pub fn exchange(&mut self, desk: &mut dyn Books, exchange: Exchange) -> Result<Reply, Broken> {
        let Exchange { version, epoch, stream, sequence, more, verdicts, facts } = exchange;
        let now = desk.ledger().now();
        if version != VERSION {
            return Err(Broken::Version(version));
        }
        if sequence == 0 {
            // Only while it is connected, since two machines' clocks may differ.
            if epoch < self.epoch && desk.linkage().is_up(now) {
                return Err(Broken::Superseded);
            }
            *self = Self { epoch, expected: Some((stream, 1)), ..Self::default() };
            return Ok(Reply::default());
        }
        if self.expected != Some((stream, sequence)) || verdicts.len() != self.proposed.len() {
            return Err(Broken::Gap);
        }
        self.expected = None;
        let differences = self.take(desk, &verdicts, facts)?;
        self.expected = Some((stream, sequence + 1));
        desk.linkage().heard_at = Some(now);
        let mirror = self.mirror.as_mut().ok_or(Broken::Gap)?;
        if more || differences > 0 {
            return Ok(Reply { rebuild: differences > 0, ..Reply::default() });
        }
        mirror.drop_the_unmentioned(desk.ledger());
        let events = desk.pass();
        let ledger = desk.ledger();
        let proposals;
        (self.proposed, proposals) =
            events.into_iter().filter_map(|event| propose(mirror, ledger, event)).unzip();
        Ok(Reply { proposals, heartbeats: ledger.awaits_heartbeats(), rebuild: false })
    }

    /// Returns how many differences there are between the ledgers, if the call compares them.
    fn take(
        &mut self,
        desk: &mut dyn Books,
        verdicts: &[i64],
        facts: Vec<Fact>,
    ) -> Result<u64, Broken> {
        for (proposed, verdict) in std::mem::take(&mut self.proposed).into_iter().zip(verdicts) {
            let Some((id, mirror)) = proposed.zip(self.mirror.as_mut()) else { continue };
            let judged = match *verdict {
                UNUSABLE => desk.ledger().reject(id),
                ..UNUSABLE => desk.ledger().ended(id, Exit::Declined),
                number => desk.ledger().commit(id).map(|()| mirror.name(number as u64, id)),
            };
            judged.map_err(|_| Broken::Gap)?;
        }
        let mut differences = 0;
        for fact in facts {
            match (fact, &mut self.mirror) {
                (Fact::Start(start), None) => {
                    self.mirror =
                        Some(Mirror::start(desk.ledger(), &start).inspect_err(|cause| {
                            desk.linkage().warnings = vec![cause.to_string()];
                        })?);
                    tracing::info!(
                        epoch = self.epoch,
                        "rebuilding the books from the ResourceManager"
                    );
                    desk.linkage().rebuilds += 1;
                    desk.linkage().warnings = start.warnings;
                }
                (Fact::Start(_), Some(_)) | (_, None) => return Err(Broken::Gap),
                (Fact::Totals(totals), Some(mirror)) => {
                    differences = mirror.differences(desk.ledger(), &totals);
                    desk.linkage().checks += 1;
                    desk.linkage().differences += differences;
                }
                (fact, Some(mirror)) => {
                    // One app's bad ask must not stop the rest. A check finds what this leaves.
                    if let Err(refusal) = mirror.apply(desk.ledger(), fact) {
                        tracing::warn!(%refusal, "a fact from the ResourceManager was refused");
                    }
                }
            }
        }
        Ok(differences)
    }
}

fn propose(
    mirror: &Mirror,
    ledger: &Ledger,
    event: Event,
) -> Option<(Option<ContainerId>, Proposal)> {
    match event {
        Event::Granted { container, ask, node, .. } => {
            let node = ledger.node(node).name.clone();
            Some((Some(container), Proposal::Grant { ask: ask.0, node }))
        }
        Event::IncreaseGranted(id) | Event::Promoted(id) => {
            Some((None, Proposal::Change { container: mirror.number_of_wisher(id)? }))
        }
        _ => None,
    }
}
