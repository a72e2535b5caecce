//! `loomyard explain`

use loomyard_server::wire::{AskExplanation, Explanation, Verdict};

use crate::show::{duration, join, labelled, size};

fn verdict(Verdict { node, locality, rule, score }: &Verdict) -> String {
    match (rule, score) {
        (Some(rule), _) => format!("{node} is ruled out: {rule}"),
        (None, Some(score)) => format!("{node} scores {score:.2}, at locality {locality}"),
        (None, None) => format!("{node} is refused by the placement policy"),
    }
}

pub fn text(Explanation { revision, arm, asks, containers, fault }: &Explanation) -> String {
    let mut rows = vec![("Policies", format!("revision {revision}"))];
    rows.extend(
        (*arm == loomyard_core::Arm::Candidate)
            .then(|| ("Policies", "an experiment's candidate decides for it".into())),
    );
    rows.extend(fault.iter().map(|fault| {
        ("Policies", format!("placement faulted, so these scores are `native`'s: {fault}"))
    }));
    rows.extend(asks.is_empty().then(|| ("Ask", "none waits".into())));
    for AskExplanation { waiting, cause, ruled_out, top, node } in asks {
        let (pending, each, waited) =
            (waiting.pending, size(&waiting.size), duration(waiting.waited_ms as f64));
        rows.push(("Ask", format!("{}: {pending} of {each}, waiting for {waited}", waiting.ask)));
        rows.push(("  Cause", cause.clone()));
        let counts = join(ruled_out.iter().map(|(rule, nodes)| format!("{rule} {nodes}")));
        rows.extend((!counts.is_empty()).then_some(("  Nodes ruled out", counts)));
        rows.extend(top.iter().map(|best| ("  Best nodes", verdict(best))));
        rows.extend(node.iter().map(|asked| ("  That node", verdict(asked))));
    }
    rows.extend(containers.iter().map(|own| {
        let change = own.change.as_ref().map(|change| format!("; {change}")).unwrap_or_default();
        let (id, stage, node, revision) = (own.container.0, &own.stage, &own.node, own.revision);
        ("Containers", format!("{id} is {stage} on {node}, placed by revision {revision}{change}"))
    }));
    labelled(rows)
}
