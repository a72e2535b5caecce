//! What a policy may use. `docs/sandbox.md` states these to users.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Bytes in a component.
pub const COMPONENT_BYTES: u64 = 64 << 20;
/// Bytes in a policy's settings.
pub const SETTINGS_BYTES: u64 = 1 << 20;
/// Bytes in an answer, or in the arguments of one import.
pub const TRANSFER_BYTES: usize = 4 << 20;
/// Bytes printed in one call.
pub const LOG_BYTES: usize = 64 << 10;
/// Table elements, and also WASI handles, in one instance.
pub const ELEMENTS: usize = 100_000;
/// Memories, tables and core instances in one component, of each.
pub const PARTS: usize = 64;
/// Starting an instance, `configure` and `describe` each get this many times a call's base fuel.
pub const START_FUEL_FACTOR: u64 = 20;

const FUEL: u64 = 50_000_000;
const FUEL_PER_ROW: u64 = 250_000;
const MEMORY_MIB: u32 = 128;

/// Limits for one policy. What is left out comes from the `[sandbox]` table, then the defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    /// Fuel for each call. One unit is about one instruction.
    pub fuel: Option<u64>,
    /// More fuel for each node, successor or candidate in the call.
    pub fuel_per_row: Option<u64>,
    /// The cap on its linear memories together.
    pub memory_mib: Option<u32>,
}

/// The `[sandbox]` table of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// As [`Allowance::fuel`], for every policy.
    pub fuel: Option<u64>,
    /// As [`Allowance::fuel_per_row`], for every policy.
    pub fuel_per_row: Option<u64>,
    /// As [`Allowance::memory_mib`], for every policy.
    pub memory_mib: Option<u32>,
    /// By shipped name, or by file name without `.wasm`.
    pub policy: BTreeMap<String, Allowance>,
    /// Where compiled components are kept. Without one, wasmtime's own cache folder is used.
    pub cache_dir: Option<PathBuf>,
}

/// The limits in force for one policy.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    fuel: u64,
    fuel_per_row: u64,
    /// The cap on its memory.
    pub memory_bytes: usize,
}

impl SandboxConfig {
    pub(crate) fn budget(&self, policy: &str) -> Budget {
        let own = self.policy.get(policy).copied().unwrap_or_default();
        Budget {
            fuel: own.fuel.or(self.fuel).unwrap_or(FUEL),
            fuel_per_row: own.fuel_per_row.or(self.fuel_per_row).unwrap_or(FUEL_PER_ROW),
            memory_bytes: (own.memory_mib.or(self.memory_mib).unwrap_or(MEMORY_MIB) as usize) << 20,
        }
    }
}

impl Budget {
    /// The fuel for a call with this many rows.
    pub fn for_rows(&self, rows: usize) -> u64 {
        self.fuel.saturating_add(self.fuel_per_row.saturating_mul(rows as u64))
    }

    pub(crate) fn for_start(&self) -> u64 {
        self.fuel.saturating_mul(START_FUEL_FACTOR)
    }
}
