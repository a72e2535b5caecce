//! Runs the real binary, from the root of the repository.

#![allow(dead_code, reason = "each suite uses a part")]

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn loomyard(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loomyard"));
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled-policies");
    command.current_dir(root()).env("LOOMYARD_CACHE_DIR", cache).env_remove("LOOMYARD_LOG");
    command.args(args);
    command
}

/// The result of a command that succeeds.
pub fn json(args: &[&str]) -> Value {
    serde_json::from_slice(&loomyard(args).arg("--json").assert().success().get_output().stdout)
        .unwrap()
}

pub fn number(result: &Value, key: &str) -> f64 {
    let value = key.split('.').fold(result, |value, part| &value[part]);
    value.as_f64().unwrap_or_else(|| panic!("no number at {key}"))
}

/// A run in which every task completed, with no fault and a clean audit.
pub fn flawless(args: &[&str]) -> Value {
    let result = json(args);
    assert_eq!(result["tasks"]["completed"], result["trace"]["tasks"], "{args:?}");
    assert_eq!([&result["policy_faults"], &result["audit_violations"]], [0, 0], "{args:?}");
    result
}
