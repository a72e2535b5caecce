//! `loomyard explain`

use loomyard_server::wire::{
    AskExplanation, Explanation, GangStatus, LimitView, PlacedAsk, ScorePart, ShortGang, Verdict,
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

fn gang(status: &GangStatus) -> Vec<String> {
    let GangStatus { min, members, pending, need, with_room, lacks, within, .. } = status;
    let within = within.as_ref().map(|label| format!(" within one `{label}`")).unwrap_or_default();
    let mut lines = vec![format!("needs {min}{within}; it has {members}, and {pending} wait")];
    if u64::from(*need) > *pending {
        lines.push(format!("its app has yet to ask for {} more", u64::from(*need) - pending));
    } else if with_room < need {
        let lacks = size(lacks);
        lines.push(format!(
            "{with_room} of the {need} that must start together have room; the rest come to {lacks}"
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

fn cause(cause: &str) -> String {
    let meaning = match cause {
        "preempting" => "room is being freed for it, and it starts when the victims have ended",
        "user-limit" => {
            "its user has all that the queue allows one user. See `loomyard queue list`"
        }
        "user-apps" => "its user already runs as many apps as the queue allows one user",
        "max-at-once" => "as much is being preempted as may be at one time",
        "keeps-losing-room" => "its app has kept losing the room that it reclaimed, and must wait",
        "beyond-guarantee" => "it would take its queue over its guarantee, so it cannot reclaim",
        "never-preempts" => "its `preemptionPolicy` is `Never`",
        "too-few-victims" => "no set of the victims that it may take would make room for it",
        _ => return cause.into(),
    };
    format!("{cause}: {meaning}")
}

fn limit(LimitView { queue, for_each_user, max, wants }: &LimitView) -> String {
    let setter =
        queue.as_ref().map_or("the app's own limit".into(), |name| format!("queue {name}"));
    let whom = if *for_each_user { " each user" } else { "" };
    format!("{setter} allows{whom} {}, and this would add {} to the use", size(max), size(wants))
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
        let (pending, each, waited) =
            (waiting.pending, size(&waiting.size), duration(waiting.waited_ms as f64));
        rows.push(("Ask", format!("{}: {pending} of {each}, waiting for {waited}", waiting.ask)));
        rows.push(("  Cause", cause(&ask.cause)));
        rows.extend(
            ask.too_large.then(|| ("  Too large", "no node in service could hold one".into())),
        );
        rows.extend(ask.preemption_obstacle.iter().map(|own| ("  Not preempting", cause(own))));
        rows.extend(ask.gang.iter().flat_map(gang).map(|line| ("  Gang", line)));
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
