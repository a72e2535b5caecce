//! Steps that an operator, the clock or a surrounding cluster takes.

use loomyard_core::{
    Adoption, Config, Custody, DEFAULT_QUEUE, Epoch, Execution, Exit, Ledger, Origin, QueueConfig,
    limits,
};
use serde_json::Value;

use crate::harness::{Harness, NamedContainer};
use crate::words::{self, Words};
use crate::{Done, Step, Stop};

/// At how many moments timers may fire in one `wait`. A grant that nobody collects expires and is
/// made again for as long as time passes.
const TIMER_ROUNDS: u32 = if limits::FUZZING { 500 } else { 1_000_000 };

pub const STEPS: &[(&str, Step)] = &[
    ("config", config),
    ("queue", queue),
    ("unlist", unlist),
    ("preemption", preemption),
    ("policy", policy),
    ("wait", wait),
    ("pause", |harness, _| set_paused(harness, true)),
    ("resume", |harness, _| set_paused(harness, false)),
    ("restart", restart),
    ("rebuild", rebuild),
    ("cordon", |harness, words| {
        Ok(harness.ledger()?.cordon(&words.next("a node")?.into(), true)?)
    }),
    ("uncordon", |harness, words| {
        Ok(harness.ledger()?.cordon(&words.next("a node")?.into(), false)?)
    }),
    ("remove", |harness, words| {
        Ok(harness.ledger()?.remove_node(&words.next("a node")?.into())?)
    }),
    ("signal", signal),
    ("kill", |harness, words| on_container(harness, words, Ledger::kill)),
    ("commit", |harness, words| on_container(harness, words, Ledger::commit)),
    ("reject", |harness, words| on_container(harness, words, Ledger::reject)),
    ("ended", |harness, words| {
        on_container(harness, words, |books, id| books.ended(id, Exit::Succeeded))
    }),
    ("adopt", adopt),
];

fn signal(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let (name, ledger) = (words.next("a node")?, harness.ledger()?);
    let node =
        ledger.find_node(name).ok_or_else(|| Stop::mismatch("a node that has joined", name))?.id;
    for (signal, text) in words.all_options() {
        let value = (text != "none").then(|| words::value(signal, text)).transpose()?;
        ledger.set_signal(node, signal, value, ledger.config().signal_ttl_ms)?;
    }
    Ok(())
}

fn on_container(
    harness: &mut Harness<'_>,
    words: &mut Words<'_>,
    command: fn(&mut Ledger, loomyard_core::ContainerId) -> Result<(), loomyard_core::Refusal>,
) -> Done {
    let container = harness.container(words)?;
    Ok(command(harness.ledger()?, container.id)?)
}

fn settings<'a>(harness: &'a mut Harness<'_>) -> Result<&'a mut Config, Stop> {
    match harness.scheduler {
        None => Ok(&mut harness.config),
        Some(_) => Err(Stop::mismatch("settings before every other step", "a later one")),
    }
}

fn config(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let config = settings(harness)?;
    let custody = words.value::<Custody>("custody")?.unwrap_or(config.custody);
    let seed = words.value("seed")?.unwrap_or(config.seed);
    let invalid = |error| Stop::mismatch("a setting of [scheduler]", error);
    let mut fields = serde_json::to_value(&config).map_err(invalid)?;
    for (key, text) in words.all_options() {
        let key = key.to_lowercase().replace('-', "_");
        fields[&key] = match words::json(text) {
            Value::String(_) if key.ends_with("_ms") => words::duration(text)?.into(),
            _ if key.contains("size") => {
                serde_json::to_value(words::written_size(text)).map_err(invalid)?
            }
            value => value,
        };
    }
    *config = Config { custody, seed, ..serde_json::from_value(fields).map_err(invalid)? };
    Ok(())
}

/// It lists a queue or, once the scheduler runs, changes one with no restart.
fn queue(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let queue = QueueConfig {
        name: words.next("a queue")?.into(),
        guaranteed: words.quota("guaranteed"),
        max: words.quota("max"),
        app_order: words.value("order")?,
        user_max: words.quota("user-max"),
        user_max_apps: words.value("user-max-apps")?,
        user_min_share: words.value("user-min-share")?,
        user_limit_factor: words.value("user-limit-factor")?,
        ..QueueConfig::default()
    };
    let (is_running, queues) = (harness.scheduler.is_some(), &mut harness.config.queues);
    match queues.iter_mut().find(|known| is_running && known.name == queue.name) {
        Some(known) => *known = queue,
        None => queues.push(queue),
    }
    if is_running { apply_queues(harness) } else { Ok(()) }
}

fn unlist(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let name = words.next("a queue")?;
    harness.scheduler()?;
    let place = harness.config.queues.iter().position(|queue| queue.name == name);
    harness.config.queues.remove(place.ok_or_else(|| Stop::mismatch("a listed queue", name))?);
    apply_queues(harness)
}

fn apply_queues(harness: &mut Harness<'_>) -> Done {
    let queues = harness.config.queues.clone();
    let applied = harness.ledger()?.set_queues(queues, &words::names());
    applied.map_err(|cause| Stop::mismatch("valid settings", cause))
}

fn preemption(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let config = &mut settings(harness)?.preemption;
    let rules = words.pairs("by").map(|(rule, _)| words::value("rule", rule));
    config.by = rules.collect::<Result<_, _>>()?;
    for (key, setting) in [
        ("grace", &mut config.grace_ms),
        ("min-run", &mut config.min_run_ms),
        ("give-up", &mut config.give_up_ms),
    ] {
        *setting = words.option(key).map_or(Ok(*setting), words::duration)?;
    }
    config.max_at_once = words.value("max-at-once")?.unwrap_or(config.max_at_once);
    config.search_victims = words.value("search-victims")?.unwrap_or(config.search_victims);
    config.observe_only = words.flag("observe-only");
    Ok(())
}

fn policy(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let set = words.take_rest();
    harness.install(Some(set))?;
    harness.sets.push(set.into());
    Ok(())
}

fn set_paused(harness: &mut Harness<'_>, paused: bool) -> Done {
    harness.paused = paused;
    Ok(())
}

/// Timers fire at their own times, and the scheduler runs after each.
fn wait(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    // Some deadlines move on only in a pass, so with none this might never end.
    if harness.paused {
        return Err(Stop::mismatch("`resume` before time passes", "a pause"));
    }
    let until = harness.ledger()?.now().saturating_add(words::duration(words.take_rest())?);
    let mut rounds = 0;
    while let Some(due) = harness.ledger()?.next_deadline().filter(|due| *due < until) {
        rounds += 1;
        if rounds > TIMER_ROUNDS {
            let expected = format!("a wait in which timers fire at most {TIMER_ROUNDS} times");
            return Err(Stop::mismatch(expected, "more. Wait less, or set longer timers"));
        }
        harness.ledger()?.advance(due);
        harness.settle()?;
    }
    harness.ledger()?.advance(until);
    Ok(())
}

/// The snapshot goes through text, so that only what is durable survives.
fn restart(harness: &mut Harness<'_>, _: &mut Words<'_>) -> Done {
    let stored = serde_json::to_string(&harness.ledger()?.snapshot());
    let snapshot: Result<Vec<_>, _> = stored.and_then(|text| serde_json::from_str(&text));
    let snapshot = snapshot.map_err(|error| Stop::mismatch("books that can be stored", error))?;
    harness.start(Ledger::restore(harness.config.clone(), &words::names(), snapshot))
}

fn rebuild(harness: &mut Harness<'_>, _: &mut Words<'_>) -> Done {
    let (now, Epoch(epoch)) = (harness.ledger()?.now(), harness.ledger()?.epoch());
    harness.start(Ledger::new(harness.config.clone(), words::names(), Epoch(epoch + 1)))?;
    harness.ledger()?.advance(now);
    Ok(())
}

fn adopt(harness: &mut Harness<'_>, words: &mut Words<'_>) -> Done {
    let opportunistic = words.flag("opportunistic");
    let (app, name) = (words.next("an app")?, words.next("a container")?);
    let (size, node) = (words.size()?, words.option("on").unwrap_or_default());
    let origin = Origin {
        app: app.into(),
        queue: words.option("queue").unwrap_or(DEFAULT_QUEUE).into(),
        ask: harness.ask_key(name),
        priority: 0,
        devices: Default::default(),
    };
    let execution = if opportunistic { Execution::Opportunistic } else { Execution::Guaranteed };
    let adoption = Adoption { name: name.into(), node: node.into(), size, execution, origin };
    let id = harness.ledger()?.adopt(adoption)?;
    harness
        .containers
        .insert(name.into(), NamedContainer { id, app: app.into(), node: node.into() });
    Ok(())
}
