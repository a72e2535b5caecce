//! The loop: apply what was watched, decide, and write.

use std::collections::HashSet;
use std::time::Duration;

use kube::Client;
use loomyard_pods::{Action, Bind, Change, Mapping, Outcome, Placer};
use loomyard_server::{Desk, Relay, Unserved};
use tokio::sync::mpsc;

use crate::lease::Pulse;
use crate::policies::Shelf;
use crate::writes::Writer;
use crate::{KubeError, watch};

/// Binds under way at once. The rest stand in line, where they can still be decided again.
const BINDS: usize = 32;
const BATCH: usize = 1024;
/// Timers, such as a wait for locality, are looked at this often.
const TICK: Duration = Duration::from_millis(100);
/// Lets a batch gather, which costs less than a turn for each change.
const LINGER: Duration = Duration::from_millis(10);

pub enum News {
    Change(Change),
    /// This kind is being listed, so what is known of it is not whole.
    Listing(&'static str),
    Listed(&'static str),
    /// A bind has been answered.
    Answered(Option<(Bind, Outcome)>),
}

struct Driver {
    placer: Placer,
    listed: HashSet<&'static str>,
    in_flight: usize,
    pulse: Pulse,
}

pub async fn drive(
    client: Client,
    relay: Relay,
    mapping: Mapping,
    identity: String,
    pulse: Pulse,
) -> Result<(), KubeError> {
    let shelf = Shelf::new(&client, &mapping.scheduler);
    let kept = shelf.restore(&relay).await?;
    tokio::spawn(shelf.keep(relay.clone(), kept));
    let (sender, receiver) = mpsc::channel(BATCH);
    watch::watch_all(&client, &sender);
    let writer = Writer::new(client, sender, &mapping.scheduler, identity);
    // It ends only when the daemon stops.
    let _ = schedule(relay, mapping, receiver, writer, pulse).await;
    Ok(())
}

async fn schedule(
    relay: Relay,
    mapping: Mapping,
    mut receiver: mpsc::Receiver<News>,
    writer: Writer,
    pulse: Pulse,
) -> Result<(), Unserved> {
    let placer = relay.run(|desk| {
        let queues = desk.ledger().config().queues.clone();
        desk.ledger().start_over(queues).expect("the books have these queues already");
        Placer::new(mapping, desk.ledger())
    });
    let mut driver = Driver { placer: placer.await?, listed: HashSet::new(), in_flight: 0, pulse };
    loop {
        let mut batch = Vec::new();
        let _ = tokio::time::timeout(TICK, receiver.recv_many(&mut batch, BATCH)).await;
        let full = batch.len() == BATCH;
        let (binds, actions);
        ((binds, actions), driver) =
            relay.run(move |desk| (driver.turn(desk, batch), driver)).await?;
        binds.into_iter().for_each(|bind| writer.bind(bind));
        actions.into_iter().for_each(|action| writer.tell(action));
        if !full {
            tokio::time::sleep(LINGER).await;
        }
    }
}

impl Driver {
    fn turn(&mut self, desk: &mut Desk<'_>, batch: Vec<News>) -> (Vec<Bind>, Vec<Action>) {
        for news in batch {
            match news {
                News::Change(change) => self.placer.apply(desk.ledger(), change),
                News::Listing(kind) => drop(self.listed.remove(kind)),
                News::Listed(kind) => {
                    self.listed.insert(kind);
                    desk.linkage().rebuilds += u64::from(self.listed.len() == watch::KINDS);
                }
                News::Answered(failure) => {
                    self.in_flight -= 1;
                    failure.into_iter().for_each(|(bind, outcome)| {
                        self.placer.failed(desk.ledger(), &bind, outcome)
                    });
                }
            }
        }
        if self.listed.len() < watch::KINDS {
            return Default::default();
        }
        desk.linkage().heard_at = self.pulse.is_steady().then_some(desk.ledger().now());
        desk.decide(&mut |ledger| self.placer.take_grants(ledger));
        let actions = self.placer.review(desk.ledger());
        let binds = self.placer.next_binds(desk.ledger(), BINDS - self.in_flight);
        self.in_flight += binds.len();
        (binds, actions)
    }
}
