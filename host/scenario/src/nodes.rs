//! Steps that take place on a node, or between it and the host.

use loomyard_core::{Exit, Keyring, NodeAgent, NodeSpec, Purpose, Refusal, Report};

use crate::stage::{Machine, Stage};
use crate::words::{self, Words};
use crate::{Done, Step, Stop};

pub const STEPS: &[(&str, Step)] = &[
    ("node", node),
    ("report", report),
    ("send", send),
    ("deliver", deliver),
    ("reboot", reboot),
    ("skew", skew),
    ("freeze", |stage, words| set_frozen(stage, words, true)),
    ("thaw", |stage, words| set_frozen(stage, words, false)),
    ("launch", |stage, words| redeem(stage, words, false)),
    ("apply", |stage, words| redeem(stage, words, true)),
    ("shrink", shrink),
    ("exit", exit),
];

/// Starts a node or changes one, and reports that.
fn node(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let unreported = words.flag("unreported");
    let (name, capacity) = (words.next("a node")?, words.size()?);
    let spec = NodeSpec {
        rack: words.option("rack").unwrap_or("default").into(),
        capacity,
        labels: words.pairs("labels").map(|(key, value)| (key.into(), value.into())).collect(),
        taints: words.pairs("taints").map(|(taint, _)| taint.into()).collect(),
        queue_limit: words.value("queue-limit")?.unwrap_or(NodeSpec::QUEUE_LIMIT),
    };
    match stage.machines.get_mut(name) {
        Some(machine) => machine.agent.set_spec(spec),
        None => boot(stage, name, spec, 0)?,
    }
    if unreported { Ok(()) } else { exchange(stage, name) }
}

fn boot(stage: &mut Stage<'_>, name: &str, spec: NodeSpec, incarnation: u64) -> Done {
    let mut agent = NodeAgent::new(name.into(), spec, stage.keyring.node_key(name), incarnation);
    agent.hear(&Err(Refusal::WrongEpoch { current: stage.ledger()?.epoch() }));
    let in_flight = stage.machines.remove(name).and_then(|old| old.in_flight);
    stage.machines.insert(name.into(), Machine { agent, skew_ms: 0, frozen: false, in_flight });
    Ok(())
}

fn reboot(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let name = words.next("a node")?;
    let agent = &stage.machine(name)?.agent;
    let (spec, incarnation) = (agent.spec().clone(), agent.incarnation());
    boot(stage, name, spec, incarnation + 1)
}

pub fn exchange(stage: &mut Stage<'_>, name: &str) -> Done {
    let machine = stage.machine(name)?;
    machine.act();
    let report = machine.agent.report(false);
    take(stage, &report, true)
}

fn take(stage: &mut Stage<'_>, report: &Report, heard: bool) -> Done {
    let answer = stage.ledger()?.report(report);
    if heard {
        stage.machine(&report.node)?.agent.hear(&answer);
    }
    answer?;
    stage.settle()
}

/// One report and its reply for each node named, with a pass after each.
fn report(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let (complete, heard) = (words.flag("complete"), !words.flag("unanswered"));
    let omitted = words.option("omit").map(|name| stage.named(name)).transpose()?;
    let usage = words.option("usage").map(words::size).transpose()?;
    for name in [words.next("a node")?].into_iter().chain(words.remaining()) {
        let mut report = stage.machine(name)?.agent.report(complete);
        report.usage.clone_from(&usage);
        if let Some(omitted) = &omitted {
            // The node has lost track of it, and so never tells of its end.
            stage.machine(name)?.agent.exited(omitted.id, Exit::Lost);
            report.rows.retain(|row| row.container != omitted.id);
        }
        take(stage, &report, heard)?;
    }
    Ok(())
}

fn send(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let complete = words.flag("complete");
    let machine = stage.machine(words.next("a node")?)?;
    machine.in_flight = Some(machine.agent.report(complete));
    Ok(())
}

fn deliver(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let report = stage.machine(words.next("a node")?)?.in_flight.clone();
    take(stage, &report.ok_or_else(|| Stop::mismatch("an earlier `send`", "none"))?, true)
}

fn skew(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let (name, skew) = (words.next("a node")?, words.next("a time")?);
    let span = words::duration(skew.trim_start_matches(['-', '+']))? as i64;
    stage.machine(name)?.skew_ms = if skew.starts_with('-') { -span } else { span };
    Ok(())
}

fn set_frozen(stage: &mut Stage<'_>, words: &mut Words<'_>, frozen: bool) -> Done {
    stage.machine(words.next("a node")?)?.frozen = frozen;
    Ok(())
}

/// Takes each container's latest token of one kind to its node.
fn redeem(stage: &mut Stage<'_>, words: &mut Words<'_>, increase: bool) -> Done {
    let forger = words.flag("forged").then(|| Keyring::new(b"not the host's secret"));
    let altered = words.option("altered").map(words::size).transpose()?;
    let (version, elsewhere) = (words.value("version")?, words.option("on"));
    for name in [words.next("a container")?].into_iter().chain(words.remaining()) {
        let container = stage.named(name)?;
        let permit = stage.permits.iter().rfind(|permit| {
            permit.container == container.id
                && (permit.purpose == Purpose::Increase) == increase
                && version.is_none_or(|version| permit.version == version)
        });
        let permit = permit.ok_or_else(|| Stop::mismatch("a collected token", "none"))?;
        let mut token = forger.as_ref().unwrap_or(&stage.keyring).sign(permit.clone());
        token.permit.size = altered.clone().unwrap_or(token.permit.size);
        let machine = stage.machine(elsewhere.unwrap_or(&container.node))?;
        machine.agent.redeem(&token).map_err(Stop::refused)?;
        machine.act();
    }
    Ok(())
}

fn shrink(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let (container, size) = (stage.container(words)?, words.size()?);
    let agent = &mut stage.machine(&container.node)?.agent;
    let current = agent.status(container.id).map(|status| status.version);
    let version = words.value("version")?.or(current).unwrap_or_default();
    agent.decrease(container.id, version, size).map_err(Stop::refused)
}

fn exit(stage: &mut Stage<'_>, words: &mut Words<'_>) -> Done {
    let exit = if words.flag("failed") { Exit::Failed } else { Exit::Succeeded };
    for name in [words.next("a container")?].into_iter().chain(words.remaining()) {
        let container = stage.named(name)?;
        let agent = &mut stage.machine(&container.node)?.agent;
        agent.status(container.id).ok_or_else(|| Stop::mismatch("a launched container", name))?;
        agent.exited(container.id, exit);
    }
    Ok(())
}
