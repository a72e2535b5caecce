//! Steps that take place on a node, or between it and the host.

use loomyard_core::{Exit, Keyring, NodeAgent, NodeSpec, Purpose, Refusal, Report};

use crate::harness::{Harness, Machine};
use crate::words::{self, Words};
use crate::{Done, Step, Stop};

pub const STEPS: &[(&str, Step)] = &[
    ("node", node),
    ("report", report),
    ("send", send),
    ("deliver", deliver),
    ("reboot", reboot),
    ("skew", skew),
    ("freeze", |harness, words| set_frozen(harness, words, true)),
    ("thaw", |harness, words| set_frozen(harness, words, false)),
    ("launch", |harness, words| redeem(harness, words, false)),
    ("apply", |harness, words| redeem(harness, words, true)),
    ("shrink", shrink),
    ("exit", exit),
];

/// Starts a node or changes one, and reports that.
fn node(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let unreported = words.flag("unreported");
    let (name, capacity) = (words.next("a node")?, words.size()?);
    let spec = NodeSpec {
        rack: words.option("rack").unwrap_or("default").into(),
        capacity,
        labels: words.pairs("labels").map(|(key, value)| (key.into(), value.into())).collect(),
        taints: words.pairs("taints").map(|(taint, _)| taint.into()).collect(),
        queue_limit: words.value("queue-limit")?.unwrap_or(NodeSpec::QUEUE_LIMIT),
    };
    match harness.machines.get_mut(name) {
        Some(machine) => machine.agent.set_spec(spec),
        None => boot(harness, name, spec, 0)?,
    }
    if unreported { Ok(()) } else { exchange(harness, name) }
}

fn boot(harness: &mut Harness<'_>, name: &str, spec: NodeSpec, incarnation: u64) -> Done {
    let mut agent = NodeAgent::new(name.into(), spec, harness.keyring.node_key(name), incarnation);
    agent.hear(&Err(Refusal::WrongEpoch { current: harness.ledger()?.epoch() }));
    let in_flight = harness.machines.remove(name).and_then(|old| old.in_flight);
    harness.machines.insert(name.into(), Machine { agent, skew_ms: 0, frozen: false, in_flight });
    Ok(())
}

fn reboot(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let name = words.next("a node")?;
    let agent = &harness.machine(name)?.agent;
    let (spec, incarnation) = (agent.spec().clone(), agent.incarnation());
    boot(harness, name, spec, incarnation + 1)
}

pub fn exchange(harness: &mut Harness<'_>, name: &str) -> Done {
    let machine = harness.machine(name)?;
    machine.act();
    let report = machine.agent.report(false);
    take(harness, &report, true)
}

fn take(harness: &mut Harness<'_>, report: &Report, heard: bool) -> Done {
    let answer = harness.ledger()?.report(report);
    if heard {
        harness.machine(&report.node)?.agent.hear(&answer);
    }
    answer?;
    harness.settle()
}

/// One report and its reply for each node named, with a pass after each.
fn report(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let (complete, heard) = (words.flag("complete"), !words.flag("unanswered"));
    let omitted = words.option("omit").map(|name| harness.named(name)).transpose()?;
    let usage = words.option("usage").map(words::size).transpose()?;
    for name in [words.next("a node")?].into_iter().chain(words.remaining()) {
        let mut report = harness.machine(name)?.agent.report(complete);
        report.usage.clone_from(&usage);
        if let Some(omitted) = &omitted {
            // The node has lost track of it, and so never tells of its end.
            harness.machine(name)?.agent.exited(omitted.id, Exit::Lost);
            report.rows.retain(|row| row.container != omitted.id);
        }
        take(harness, &report, heard)?;
    }
    Ok(())
}

fn send(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let complete = words.flag("complete");
    let machine = harness.machine(words.next("a node")?)?;
    machine.in_flight = Some(machine.agent.report(complete));
    Ok(())
}

fn deliver(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let report = harness.machine(words.next("a node")?)?.in_flight.clone();
    take(harness, &report.ok_or_else(|| Stop::mismatch("an earlier `send`", "none"))?, true)
}

fn skew(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let (name, skew) = (words.next("a node")?, words.next("a time")?);
    let span = words::duration(skew.trim_start_matches(['-', '+']))? as i64;
    harness.machine(name)?.skew_ms = if skew.starts_with('-') { -span } else { span };
    Ok(())
}

fn set_frozen(harness: &mut Harness<'_>, words: &mut Words<'_>, frozen: bool) -> Done {
    harness.machine(words.next("a node")?)?.frozen = frozen;
    Ok(())
}

/// Takes each container's latest token of one kind to its node.
fn redeem(harness: &mut Harness<'_>, words: &mut Words<'_>, increase: bool) -> Done {
    let forger = words.flag("forged").then(|| Keyring::new(b"not the host's secret"));
    let altered = words.option("altered").map(words::size).transpose()?;
    let (version, elsewhere) = (words.value("version")?, words.option("on"));
    for name in [words.next("a container")?].into_iter().chain(words.remaining()) {
        let container = harness.named(name)?;
        let permit = harness.permits.iter().rfind(|permit| {
            permit.container == container.id
                && (permit.purpose == Purpose::Increase) == increase
                && version.is_none_or(|version| permit.version == version)
        });
        let permit = permit.ok_or_else(|| Stop::mismatch("a collected token", "none"))?;
        let mut token = forger.as_ref().unwrap_or(&harness.keyring).sign(permit.clone());
        token.permit.size = altered.clone().unwrap_or(token.permit.size);
        let machine = harness.machine(elsewhere.unwrap_or(&container.node))?;
        machine.agent.redeem(&token).map_err(Stop::refused)?;
        machine.act();
    }
    Ok(())
}

fn shrink(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let (container, size) = (harness.container(words)?, words.size()?);
    let agent = &mut harness.machine(&container.node)?.agent;
    let current = agent.status(container.id).map(|status| status.version);
    let version = words.value("version")?.or(current).unwrap_or_default();
    agent.decrease(container.id, version, size).map_err(Stop::refused)
}

fn exit(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let exit = if words.flag("failed") { Exit::Failed } else { Exit::Succeeded };
    for name in [words.next("a container")?].into_iter().chain(words.remaining()) {
        let container = harness.named(name)?;
        let agent = &mut harness.machine(&container.node)?.agent;
        agent.status(container.id).ok_or_else(|| Stop::mismatch("a launched container", name))?;
        agent.exited(container.id, exit);
    }
    Ok(())
}
