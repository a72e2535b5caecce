//! The daemon's end of the link to a ResourceManager. `docs/yarn.md` describes the stream.

mod error;
mod facts;
pub mod wire;

use loomyard_core::{ContainerId, Event, Exit, Ledger};

use crate::driver::DriverContext;
use crate::engine::link::LinkStatus;
pub use error::StreamError;
use facts::StreamState;
use wire::{Exchange, Fact, Proposal, Reply, UNUSABLE, VERSION};

/// What the bridge needs of a [`DriverContext`], so that it can be fuzzed without a store.
pub trait Books {
    fn ledger(&mut self) -> &mut Ledger;
    fn link_status(&mut self) -> &mut LinkStatus;
    fn pass(&mut self) -> Vec<Event>;
}

impl Books for DriverContext<'_> {
    fn ledger(&mut self) -> &mut Ledger {
        DriverContext::ledger(self)
    }

    fn link_status(&mut self) -> &mut LinkStatus {
        DriverContext::link_status(self)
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
    stream_state: Option<StreamState>,
    /// The container of each proposal in the last reply, to match with the next call's verdicts. A
    /// proposal to change a container has `None`.
    proposed: Vec<Option<ContainerId>>,
}

impl Bridge {
    pub fn exchange(
        &mut self,
        context: &mut dyn Books,
        exchange: Exchange,
    ) -> Result<Reply, StreamError> {
        let Exchange { version, epoch, stream, sequence, more, verdicts, facts } = exchange;
        let now = context.ledger().now();
        if version != VERSION {
            return Err(StreamError::Version(version));
        }
        if sequence == 0 {
            // An older epoch is refused only while the newer one is connected, because epochs come
            // from the clocks of different machines.
            if epoch < self.epoch && context.link_status().is_up(now) {
                return Err(StreamError::Superseded);
            }
            *self = Self { epoch, expected: Some((stream, 1)), ..Self::default() };
            return Ok(Reply::default());
        }
        if self.expected != Some((stream, sequence)) || verdicts.len() != self.proposed.len() {
            return Err(StreamError::Gap);
        }
        self.expected = None;
        let differences = self.take(context, &verdicts, facts)?;
        self.expected = Some((stream, sequence + 1));
        context.link_status().heard_at = Some(now);
        let stream_state = self.stream_state.as_mut().ok_or(StreamError::Gap)?;
        if more || differences > 0 {
            return Ok(Reply { rebuild: differences > 0, ..Reply::default() });
        }
        stream_state.drop_the_unmentioned(context.ledger());
        let events = context.pass();
        let ledger = context.ledger();
        let proposals;
        (self.proposed, proposals) =
            events.into_iter().filter_map(|event| propose(stream_state, ledger, event)).unzip();
        Ok(Reply { proposals, heartbeats: ledger.awaits_heartbeats(), rebuild: false })
    }

    /// Returns how many differences there are between the ledgers, if the call compares them.
    fn take(
        &mut self,
        context: &mut dyn Books,
        verdicts: &[i64],
        facts: Vec<Fact>,
    ) -> Result<u64, StreamError> {
        for (proposed, verdict) in std::mem::take(&mut self.proposed).into_iter().zip(verdicts) {
            let Some((id, stream_state)) = proposed.zip(self.stream_state.as_mut()) else {
                continue;
            };
            let judged = match *verdict {
                UNUSABLE => context.ledger().reject(id),
                ..UNUSABLE => context.ledger().ended(id, Exit::Declined),
                number => {
                    context.ledger().commit(id).map(|()| stream_state.name(number as u64, id))
                }
            };
            judged.map_err(|_| StreamError::Gap)?;
        }
        let mut differences = 0;
        for fact in facts {
            match (fact, &mut self.stream_state) {
                (Fact::Start(start), None) => {
                    self.stream_state = Some(
                        StreamState::start(context.ledger(), &start).inspect_err(|cause| {
                            context.link_status().warnings = vec![cause.to_string()];
                        })?,
                    );
                    tracing::info!(
                        epoch = self.epoch,
                        "rebuilding the books from the ResourceManager"
                    );
                    context.link_status().rebuilds += 1;
                    context.link_status().warnings = start.warnings;
                }
                (Fact::Start(_), Some(_)) | (_, None) => return Err(StreamError::Gap),
                (Fact::Totals(totals), Some(stream_state)) => {
                    differences = stream_state.differences(context.ledger(), &totals);
                    context.link_status().checks += 1;
                    context.link_status().differences += differences;
                }
                (fact, Some(stream_state)) => {
                    // One app's bad ask must not stop the rest. The next comparison of the ledgers
                    // finds any difference that this leaves.
                    if let Err(refusal) = stream_state.apply(context.ledger(), fact) {
                        tracing::warn!(%refusal, "a fact from the ResourceManager was refused");
                    }
                }
            }
        }
        Ok(differences)
    }
}

fn propose(
    stream_state: &StreamState,
    ledger: &Ledger,
    event: Event,
) -> Option<(Option<ContainerId>, Proposal)> {
    match event {
        Event::Granted { container, ask, node, .. } => {
            let node = ledger.node(node).name.clone();
            Some((Some(container), Proposal::Grant { ask: ask.0, node }))
        }
        Event::IncreaseGranted(id) | Event::Promoted(id) => {
            Some((None, Proposal::Change { container: stream_state.number_of_changed(id)? }))
        }
        _ => None,
    }
}
