//! Why an app waits, and how a node stands with it.

use std::cmp::Reverse;

use loomyard_core::ledger::{App, Ask, Claim, Limit, Node};
use loomyard_core::{AppId, AskKey, Execution, Explainer, Ledger, Locality, NodeId, QueueId};

use crate::engine::container_views::{change, least};
use crate::engine::preemption_views::{nominations, preemptions_of};
use crate::engine::state::State;
use crate::engine::views::{urgency, waiting};
use crate::wire::{
    Amounts, AskExplanation, Explanation, GangStatus, LimitView, PlacedAsk, ScorePart, ShortGang,
    Verdict,
};

/// An explanation covers at most this many asks, because explaining one scores every node.
const EXPLAINED: usize = 20;
const TOP_SCORES: usize = 5;

/// The nodes that an ask could use, best first.
type Usable = [(NodeId, Locality, f64)];

impl State {
    /// Returns an app's explanation without its asks, and the keys of the asks that are still to be
    /// explained. Those that are met in full are among them only `with_placed`.
    pub fn outline(&self, app: &App, with_placed: bool) -> (Explanation, Vec<AskKey>) {
        let ledger = self.scheduler.ledger();
        let containers = ledger.containers_of(app);
        let containers = least(containers, EXPLAINED, |c| (change(c).is_none(), Reverse(c.id)));
        let asks = app.books.asks.keys().filter_map(|key| ledger.ask(app.id, *key));
        let asks = least(asks.filter(|ask| with_placed || ask.pending > 0), EXPLAINED, urgency);
        let short = ledger.gangs_of(app).filter_map(|gang| short_gang(ledger, gang));
        let [preempted, victims] = preemptions_of(ledger, app);
        let explanation = Explanation {
            revision: self.revisions.current(),
            arm: ledger.arm_of(app.id),
            user: app.spec.user.clone(),
            importance: app.spec.importance,
            asks: Vec::new(),
            placed: Vec::new(),
            short_gangs: least(short, EXPLAINED, |gang| (gang.deadline_ms, gang.ask)),
            containers: containers.into_iter().map(|own| self.view_container(own)).collect(),
            preempted,
            victims,
            finished: false,
            fault: None,
        };
        (explanation, asks.into_iter().map(|ask| ask.key).collect())
    }

    /// Adds one ask to an explanation, unless the ask has gone.
    pub fn explain_ask(
        &self,
        (app, key): (AppId, AskKey),
        node: Option<&str>,
        explainer: &mut Explainer,
        explanation: &mut Explanation,
    ) {
        let ledger = self.scheduler.ledger();
        match (ledger.ask(app, key), node.and_then(|name| ledger.find_node(name))) {
            (Some(ask), node) if ask.pending > 0 => {
                explanation.asks.extend(self.explain_waiting(ask, node, explainer))
            }
            (Some(ask), Some(node)) => {
                explanation.placed.push(self.explain_placed(ask, node, explainer))
            }
            _ => {}
        }
    }

    fn explain_waiting(
        &self,
        ask: &Ask,
        node: Option<&Node>,
        explainer: &mut Explainer,
    ) -> Option<AskExplanation> {
        let (ledger, found) = (self.scheduler.ledger(), self.scheduler.explain(ask.id, explainer)?);
        let misfit = self.scheduler.survey_reasons().misfit(ask, Some(found.cause));
        let obstacle = found.preemption_obstacle.filter(|_| misfit.is_none());
        let reserved = ledger.whole_node_of(Claim::Ask(ask.id));
        Some(AskExplanation {
            waiting: waiting(ledger, ask),
            cause: found.cause.to_string(),
            misfit: misfit.map(|own| own.name().into()),
            constraints: Some(&ask.spec.class).filter(|own| own.foreign.is_none()).cloned(),
            limit: limit(ledger, ask),
            ruled_out: found.ruled_out.iter().map(|(rule, n)| (rule.to_string(), *n)).collect(),
            top: self.top(ask, &found.usable, explainer),
            node: node.map(|node| self.verdict(ask, node, &found.usable, explainer)),
            gang: found.gang.as_ref().map(|status| gang(ledger, status)),
            protected: found.protected,
            expected_start_ms: found.expected_start.map(|at| ledger.wall_time(at)),
            behind: found.behind.and_then(|app| Some(ledger.app(app)?.spec.name.clone())),
            order_key: found.order_key.filter(|key| key.is_finite()),
            reserved_node: reserved.map(|id| ledger.node(id).name.clone()),
            nominated: nominations(ledger, ask),
            preemption_obstacle: obstacle.map(|own| own.to_string()),
        })
    }

    fn explain_placed(&self, ask: &Ask, node: &Node, explainer: &mut Explainer) -> PlacedAsk {
        let (ledger, usable) =
            (self.scheduler.ledger(), self.scheduler.rank_nodes(ask, explainer).usable);
        let there = node.containers().iter().filter_map(|id| ledger.container(*id));
        PlacedAsk {
            ask: ask.key.0,
            size: Amounts::of(&ask.spec.size, ledger.names()),
            on_node: there.filter(|own| own.ask == ask.id && !own.is_idle()).count(),
            node: self.verdict(ask, node, &usable, explainer),
            top: self.top(ask, &usable, explainer),
        }
    }

    fn top(&self, ask: &Ask, usable: &Usable, explainer: &mut Explainer) -> Vec<Verdict> {
        let best = usable.iter().take(TOP_SCORES).map(|own| self.scheduler.ledger().node(own.0));
        best.map(|node| self.verdict(ask, node, usable, explainer)).collect()
    }

    fn verdict(
        &self,
        ask: &Ask,
        node: &Node,
        usable: &Usable,
        explainer: &mut Explainer,
    ) -> Verdict {
        let score = usable.iter().find(|own| own.0 == node.id).map(|own| own.2);
        let parts = score.map(|_| self.scheduler.score_parts(ask.id, node.id, explainer));
        let parts = parts.into_iter().flatten().map(|part| ScorePart {
            policy: part.policy,
            weight: part.weight,
            score: shown(part.score),
        });
        Verdict {
            node: node.name.clone(),
            locality: ask.locality(node).to_string(),
            rule: self.scheduler.ledger().fit(ask, node).rule().map(|rule| rule.to_string()),
            score: score.and_then(shown),
            parts: parts.collect(),
        }
    }
}

/// JSON has no infinity. A refusal is null, and the highest score is the greatest number.
fn shown(score: f64) -> Option<f64> {
    (score > f64::NEG_INFINITY).then(|| score.min(f64::MAX))
}

/// A limit on a user's apps has no amounts, and its cause says all that there is to say.
fn limit(ledger: &Ledger, ask: &Ask) -> Option<LimitView> {
    let is_limited = ask.spec.execution == Execution::Guaranteed && !ledger.capacity().is_zero();
    let (limit, wants) = ledger.limit_against(ask).filter(|_| is_limited)?;
    let (app, queue) = (ledger.app(ask.app)?, |id: QueueId| &ledger.queues()[id.0 as usize]);
    let (setter, max) = match limit {
        Limit::Queue(id) => (Some(id), ledger.queue_limit(queue(id))?),
        Limit::User(id) => (Some(id), ledger.user_limit(queue(id))?),
        Limit::UserShare(id) => {
            (Some(id), ledger.elastic_limit(queue(id), app.spec.user.as_ref())?)
        }
        Limit::App => (None, ledger.app_limit(app)?),
        Limit::UserApps(_) => return None,
    };
    let (account, names) = (ledger.account_under(limit, app), ledger.names());
    // YARN's rule goes by what the user has, whatever is asked for.
    let tested = match limit {
        Limit::UserShare(_) => account.used(),
        _ => account.used().saturating_add(&wants),
    };
    let passed = Amounts::of(&tested.saturating_sub(&max), names);
    let where_passed = |mut amounts: Amounts| {
        amounts.0.retain(|name, _| passed.0.contains_key(name));
        amounts
    };
    Some(LimitView {
        queue: setter.map(|id| queue(id).name.clone()),
        for_each_user: matches!(limit, Limit::User(_) | Limit::UserShare(_)),
        max: where_passed(Amounts::of_limit(&max, names)),
        used: where_passed(Amounts::of(&account.charge, names)),
        reserved: where_passed(Amounts::of(&account.reserved, names)),
        wants: Amounts::of(&wants, names),
    })
}

fn short_gang(ledger: &Ledger, gang: &loomyard_core::ledger::Gang) -> Option<ShortGang> {
    Some(ShortGang {
        name: gang.spec.name.clone(),
        ask: gang.founder.0,
        min: gang.minimum(),
        launched: gang.launched().saturating_add(gang.done),
        deadline_ms: ledger.wall_time(gang.deadline()?),
    })
}

fn gang(ledger: &Ledger, status: &loomyard_core::GangStatus) -> GangStatus {
    GangStatus {
        min: status.minimum,
        members: status.members,
        pending: status.pending,
        need: status.need,
        with_room: status.with_room,
        lacks: Amounts::of(&status.lacks, ledger.names()),
        within: status.within.clone(),
        deadline_ms: status.deadline.map(|at| ledger.wall_time(at)),
    }
}
