//! `loomyard explain`

use std::collections::BTreeMap;

use loomyard_core::LabelRule;
use loomyard_experiments::metric::counted;
use loomyard_server::wire::{
    AskExplanation, Explanation, GangStatus, LimitView, PlacedAsk, ScorePart, ShortGang, Verdict,
    WORDS,
};

use super::preemptions;
use crate::show::{duration, join, labelled, size, time};

fn verdict(Verdict { node, locality, rule, score, parts }: &Verdict) -> String {
    let terms = parts.iter().filter_map(|ScorePart { policy, weight, score }| {
        Some(format!("{weight} * {:.2} from {policy}", (*score)?))
    });
    let refusers =
        join(parts.iter().filter(|own| own.score.is_none()).map(|own| own.policy.clone()));
    match (rule, score) {
        (Some(rule), _) => format!("{node} is ruled out: {rule}"),
        (None, Some(score)) if parts.is_empty() => {
            format!("{node} scores {score:.2}, at locality {locality}")
        }
        (None, Some(score)) => {
            let sum = Vec::from_iter(terms).join(" + ");
            format!("{node} scores {score:.2} ({sum}), at locality {locality}")
        }
        (None, None) if !parts.is_empty() => format!("{node} is refused by {refusers}"),
        (None, None) => format!("{node} is refused by the placement policy"),
    }
}

fn gang(status: &GangStatus, cause: &str) -> Vec<String> {
    let GangStatus { min, members, pending, need, with_room, lacks, within, .. } = status;
    let within = within.as_ref().map(|label| format!(" within one `{label}`")).unwrap_or_default();
    let mut lines = vec![format!("needs {min}{within}; it has {members}, and {pending} wait")];
    if u64::from(*need) > *pending {
        lines.push(format!("its app has yet to ask for {} more", u64::from(*need) - pending));
    } else if with_room < need {
        let lacks = size(lacks);
        let can_never_start = WORDS.final_causes.contains(cause);
        let fit = if can_never_start { "would fit in an empty cluster" } else { "have room" };
        lines.push(format!(
            "{with_room} of the {need} that must start together {fit}; the rest come to {lacks}"
        ));
    }
    lines
}

fn short_gang(ShortGang { name, ask, min, launched, deadline_ms }: &ShortGang) -> String {
    let name =
        name.as_ref().map_or_else(|| format!("that of ask {ask}"), |name| format!("`{name}`"));
    let deadline = time(*deadline_ms);
    format!("{name} has launched {launched} of {min}, and is ended at {deadline} if it stays short")
}

/// A newer daemon may give a code that has no sentence here.
fn with_meaning(code: &str, meanings: &BTreeMap<String, String>) -> String {
    meanings.get(code).map_or_else(|| code.into(), |meaning| format!("{code}: {meaning}"))
}

fn label_rule(LabelRule { key, values, not }: &LabelRule) -> String {
    let values = Vec::from_iter(values.iter().map(String::as_str)).join(" or ");
    match (not, values.is_empty()) {
        (false, true) => format!("has {key}"),
        (true, true) => format!("has no {key}"),
        (false, false) => format!("{key} is {values}"),
        (true, false) => format!("{key} is not {values}"),
    }
}

/// The rows that say why an ask waits.
fn causes(ask: &AskExplanation) -> impl Iterator<Item = (&'static str, String)> {
    // The class is told only where it rules a node out.
    let class = ask.constraints.as_ref().filter(|_| ask.ruled_out.contains_key("labels-or-taints"));
    let requires = class.map(|own| join(own.requires.iter().map(label_rule)));
    let tolerates = class.map(|own| match own.tolerates.is_empty() {
        true => "no taint".into(),
        false => join(own.tolerates.iter().cloned()),
    });
    let rows = [
        ("  Cause", Some(with_meaning(&ask.cause, &WORDS.causes))),
        ("  Cannot start", ask.misfit.as_ref().map(|code| with_meaning(code, &WORDS.misfits))),
        ("  Requires", requires.filter(|rules| !rules.is_empty())),
        ("  Tolerates", tolerates),
        (
            "  Not preempting",
            ask.preemption_obstacle.as_ref().map(|code| with_meaning(code, &WORDS.obstacles)),
        ),
    ];
    rows.into_iter().filter_map(|(label, text)| Some((label, text?)))
}

fn limit(LimitView { queue, for_each_user, max, used, reserved, wants }: &LimitView) -> String {
    let setter =
        queue.as_ref().map_or("the app's own limit".into(), |name| format!("queue {name}"));
    let whom = if *for_each_user { " each user" } else { "" };
    let used = if used.0.is_empty() { "none".into() } else { size(used) };
    let reserved = match reserved.0.is_empty() {
        true => String::new(),
        false => format!(", {} is reserved", size(reserved)),
    };
    let (max, wants) = (size(max), size(wants));
    format!("{setter} allows{whom} {max}; {used} is in use{reserved}, and this would add {wants}")
}

fn order_key(key: f64) -> String {
    match key.abs() {
        _ if key == f64::MAX => {
            "the greatest there is, as after a fault or with no estimate".into()
        }
        0.0 | 1e-4..1e15 => key.to_string(),
        _ => format!("{key:e}"),
    }
}

/// The rows that say where an ask is in its queue.
fn turn(ask: &AskExplanation) -> impl Iterator<Item = (&'static str, String)> {
    let (importance, estimate_ms) = (ask.waiting.importance, ask.waiting.estimate_ms);
    let start = match ask.expected_start_ms {
        Some(at) => Some(format!("{}, and it is protected", time(at))),
        None => ask.protected.then(|| "unknown by the estimates, but it is protected".into()),
    };
    let nominated =
        join(ask.nominated.iter().map(|own| format!("{} on {}", own.containers, own.node)));
    let rows = [
        ("  Limit", ask.limit.as_ref().map(limit)),
        ("  Reserved node", ask.reserved_node.as_deref().map(String::from)),
        ("  Nominated", (!nominated.is_empty()).then_some(nominated)),
        ("  Importance", (importance != 0).then(|| importance.to_string())),
        ("  Estimate", estimate_ms.map(|ms| duration(ms as f64))),
        ("  Order key", ask.order_key.map(order_key)),
        ("  Behind", ask.behind.as_ref().map(|app| format!("app {app}"))),
        ("  Expected start", start),
    ];
    rows.into_iter().filter_map(|(label, text)| Some((label, text?)))
}

pub fn text(explanation: &Explanation) -> String {
    let Explanation { revision, arm, user, asks, short_gangs, containers, fault, .. } = explanation;
    let mut rows = vec![("Policies", format!("revision {revision}"))];
    rows.extend(
        (*arm == loomyard_core::Arm::Candidate)
            .then(|| ("Policies", "an experiment's candidate decides for it".into())),
    );
    rows.extend(fault.iter().map(|fault| {
        ("Policies", format!("placement faulted, so these scores are `native`'s: {fault}"))
    }));
    rows.extend(user.iter().map(|user| ("User", user.to_string())));
    if explanation.finished {
        rows = vec![("App", "it is not running, so only its preemptions are known".into())];
    } else if asks.is_empty() {
        rows.push(("Ask", "none waits".into()));
    }
    for ask @ AskExplanation { waiting, ruled_out, top, node, .. } in asks {
        let (each, waited) = (size(&waiting.size), duration(waiting.waited_ms as f64));
        let pending = counted(waiting.pending.into(), "container");
        rows.push(("Ask", format!("{}: {pending} of {each}, waiting for {waited}", waiting.ask)));
        rows.extend(causes(ask));
        let gang = ask.gang.iter().flat_map(|status| gang(status, &ask.cause));
        rows.extend(gang.map(|line| ("  Gang", line)));
        rows.extend(turn(ask));
        let counts = join(ruled_out.iter().map(|(rule, nodes)| format!("{rule} {nodes}")));
        rows.extend((!counts.is_empty()).then_some(("  Nodes ruled out", counts)));
        rows.extend(top.iter().map(|best| ("  Best nodes", verdict(best))));
        rows.extend(node.iter().map(|asked| ("  That node", verdict(asked))));
    }
    for PlacedAsk { ask, size: each, on_node, node, top } in &explanation.placed {
        let (each, name) = (size(each), &node.node);
        rows.push(("Ask", format!("{ask}: all of {each} are placed, and {on_node} on {name}")));
        rows.push(("  For one more", verdict(node)));
        rows.extend(top.iter().map(|best| ("  Best nodes now", verdict(best))));
    }
    rows.extend(short_gangs.iter().map(|gang| ("Short gang", short_gang(gang))));
    rows.extend(explanation.preempted.iter().map(|own| ("Preempted", preemptions::suffered(own))));
    rows.extend(explanation.victims.iter().map(|own| ("Victims", preemptions::caused(own))));
    rows.extend(containers.iter().map(|own| {
        let change = own.change.as_ref().map(|change| format!("; {change}")).unwrap_or_default();
        let (id, stage, node, revision) = (own.container.0, &own.stage, &own.node, own.revision);
        let policy = own.policy.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        (
            "Containers",
            format!("{id} is {stage} on {node}, placed by revision {revision}{policy}{change}"),
        )
    }));
    labelled(rows)
}
