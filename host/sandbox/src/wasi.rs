//! WASI 0.2 with nothing behind it, for languages whose runtimes import it.
//!
//! There is no code here that could open a file or a socket. The few functions that runtimes need
//! give fixed or seeded answers, and every other one is a fault.

use loomyard_core::policy::FaultKind;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{Linker, Resource, ResourceType, Val};
use wasmtime::{Result, StoreContextMut};

use crate::guest::quote;
use crate::limits;
use crate::state::{State, fault};

/// Each reading moves the clock on by this much, so that a wait for it ends.
const TICK_NS: u64 = 1000;
const NS_PER_SECOND: u64 = 1_000_000_000;
/// What one call costs, in plain imports. Dynamic values are slower than typed ones.
const CALL_WEIGHT: usize = 4;

/// Stands for every kind of WASI resource, since none has any state.
struct Handle;

pub struct Inert {
    clock_ns: u64,
    random: Xoshiro256PlusPlus,
    handles: usize,
}

impl Default for Inert {
    fn default() -> Self {
        Self { clock_ns: 0, random: Xoshiro256PlusPlus::seed_from_u64(0), handles: 0 }
    }
}

/// Defines whatever a component imports from one WASI interface, such as `wasi:io/poll@0.2.3`.
pub fn define(linker: &mut Linker<State>, import: &str, items: &ComponentInstance) -> Result<()> {
    let engine = linker.engine().clone();
    let interface = import.split('@').next().unwrap_or(import);
    let mut instance = linker.instance(import)?;
    for (name, item) in items.exports(&engine) {
        match item.ty {
            ComponentItem::Resource(_) => {
                instance.resource(name, ResourceType::host::<Handle>(), |mut store, _| {
                    store.data_mut().wasi.handles -= 1;
                    Ok(())
                })?;
            }
            ComponentItem::ComponentFunc(_) => {
                let (interface, function) = (interface.to_owned(), name.to_owned());
                instance.func_new(name, move |mut store, _, params, results| {
                    store.data_mut().pay(CALL_WEIGHT)?;
                    let answer = answer(&mut store, &interface, &function, params)?;
                    params.iter().try_for_each(|param| give_back(&mut store, param))?;
                    results.iter_mut().zip(answer).for_each(|(slot, answer)| *slot = answer);
                    Ok(())
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// A call may not return while it holds a borrowed handle.
fn give_back(store: &mut StoreContextMut<'_, State>, param: &Val) -> Result<()> {
    match param {
        Val::Resource(handle) => handle.resource_drop(store),
        Val::List(items) => items.iter().try_for_each(|item| give_back(store, item)),
        _ => Ok(()),
    }
}

fn answer(
    store: &mut StoreContextMut<'_, State>,
    interface: &str,
    function: &str,
    params: &[Val],
) -> Result<Option<Val>> {
    let package = interface.split('/').next().unwrap_or_default();
    let method = function.rsplit('.').next().unwrap_or_default();
    let state = store.data_mut();
    let number = |value| Ok(Some(Val::U64(value)));
    match (package, method, params) {
        ("wasi:cli", "get-environment" | "get-arguments", _)
        | ("wasi:filesystem", "get-directories", _) => Ok(Some(Val::List(Vec::new()))),
        ("wasi:cli", "exit" | "exit-with-code", _) => {
            Err(fault(FaultKind::Trap, quote(state.log.last_words().unwrap_or("it exited"))))
        }
        ("wasi:cli", "get-stdin" | "get-stdout" | "get-stderr", _)
        | ("wasi:io", "subscribe", _) => new_handle(store),
        ("wasi:cli", ..) | ("wasi:filesystem", "filesystem-error-code", _) => {
            Ok(Some(Val::Option(None)))
        }

        ("wasi:io", "check-write", _) => Ok(Some(Val::Result(Ok(Some(Val::U64(4096).into()))))),
        ("wasi:io", "write" | "blocking-write-and-flush", [_, Val::List(items)]) => {
            let byte = |item: &Val| if let Val::U8(byte) = item { *byte } else { b'?' };
            state.log.print(&items.iter().map(byte).collect::<Vec<_>>())?;
            Ok(Some(Val::Result(Ok(None))))
        }
        ("wasi:io", "flush" | "blocking-flush", _) => Ok(Some(Val::Result(Ok(None)))),
        ("wasi:io", "read" | "blocking-read", _) => {
            Ok(Some(Val::Result(Err(Some(Val::Variant("closed".into(), None).into())))))
        }
        ("wasi:io", "block" | "ready", _) => Ok(Some(Val::Bool(true))),
        ("wasi:io", "poll", [Val::List(all)]) => {
            state.pay(all.len())?;
            Ok(Some(Val::List((0..all.len() as u32).map(Val::U32).collect())))
        }

        ("wasi:clocks", "now" | "resolution", _) => {
            let clock = &mut state.wasi.clock_ns;
            *clock = clock.saturating_add(TICK_NS);
            let ns = if method == "now" { *clock } else { TICK_NS };
            if interface.ends_with("wall-clock") { Ok(Some(datetime(ns))) } else { number(ns) }
        }
        // A sleep is over at once, and the clock shows that it passed.
        ("wasi:clocks", "subscribe-duration" | "subscribe-instant", [Val::U64(ns)]) => {
            let clock = &mut state.wasi.clock_ns;
            let from = if method == "subscribe-duration" { *clock } else { 0 };
            *clock = from.saturating_add(*ns).max(*clock);
            new_handle(store)
        }

        ("wasi:random", "insecure-seed", _) => Ok(Some(Val::Tuple(vec![Val::U64(0); 2]))),
        ("wasi:random", _, [Val::U64(count)]) => {
            state.pay(u32::try_from(*count).unwrap_or(u32::MAX) as usize)?;
            let bytes = (0..*count).map(|_| Val::U8(state.wasi.random.next_u32() as u8));
            Ok(Some(Val::List(bytes.collect())))
        }
        ("wasi:random", ..) => number(state.wasi.random.next_u64()),

        _ => {
            let message =
                format!("it called {interface} `{function}`, and has no files or sockets");
            Err(fault(FaultKind::Forbidden, message))
        }
    }
}

fn new_handle(store: &mut StoreContextMut<'_, State>) -> Result<Option<Val>> {
    let handles = &mut store.data_mut().wasi.handles;
    *handles += 1;
    if *handles > limits::ELEMENTS {
        return Err(fault(FaultKind::OutOfMemory, "it holds too many WASI handles"));
    }
    Ok(Some(Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?)))
}

fn datetime(ns: u64) -> Val {
    let (seconds, rest) = (Val::U64(ns / NS_PER_SECOND), Val::U32((ns % NS_PER_SECOND) as u32));
    Val::Record(vec![("seconds".into(), seconds), ("nanoseconds".into(), rest)])
}
