//! Checks what a component imports and exports, before any of its code runs.

use loomyard_core::policy::Export;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Config, Engine, component::HasSelf};

use crate::bindings::EveryHook;
use crate::state::State;
use crate::{Problem, wasi};

const PACKAGE: &str = "loomyard:policy/";
const IMPORTS: [&str; 5] = ["types", "cluster", "asks", "apps", "log"];
const WASI: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// The full name of one of the package's interfaces. Any other 1.x matches it too.
pub fn interface(name: &str) -> String {
    format!("{PACKAGE}{name}@1.1.0")
}

/// Code for a `live` engine can be stopped at any time. That costs speed, and a replay must not
/// depend on time, so other engines do without.
pub fn engine(live: bool) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    Engine::new(config.consume_fuel(true).relaxed_simd_deterministic(true).epoch_interruption(live))
}

pub fn check_header(bytes: &[u8]) -> Result<(), Problem> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => Err(Problem::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(Problem::NotWasm),
    }
}

pub fn link(component: &Component) -> Result<InstancePre<State>, Problem> {
    let engine = component.engine();
    let mut linker = Linker::new(engine);
    EveryHook::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(mistyped)?;
    let ty = component.component_type();
    for (name, _) in ty.exports(engine) {
        is_ours(name, &[Export::NAMES, &["manifest"]].concat())?;
    }
    for (name, import) in ty.imports(engine) {
        match import.ty {
            ComponentItem::ComponentInstance(items) if is_wasi(name) => {
                wasi::define(&mut linker, name, &items).map_err(mistyped)?;
            }
            _ if is_ours(name, &IMPORTS)? => {}
            _ => return Err(Problem::UnknownImport(name.into())),
        }
    }
    linker.instantiate_pre(component).map_err(mistyped)
}

pub fn mistyped(error: wasmtime::Error) -> Problem {
    Problem::Mistyped(format!("{error:#}"))
}

/// Whether a name is in this package. One that this host does not know is refused.
fn is_ours(name: &str, known: &[&str]) -> Result<bool, Problem> {
    let Some(rest) = name.strip_prefix(PACKAGE) else { return Ok(false) };
    match rest.split_once('@') {
        Some((interface, version))
            if known.contains(&interface)
                && version.starts_with("1.")
                && !version.contains('-') =>
        {
            Ok(true)
        }
        _ => Err(Problem::WrongVersion(name.into())),
    }
}

fn is_wasi(name: &str) -> bool {
    let package = name.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
    package.is_some_and(|(package, rest)| WASI.contains(&package) && rest.contains("@0.2."))
}
