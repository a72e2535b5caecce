//! Runs the real binary, from the root of the repository. The other suites build on this.

#![allow(dead_code, reason = "each suite uses a part")]

use std::ffi::OsStr;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_loomyard");

/// A free port that stays free until it is used, and across a restart, since the system never hands
/// it out itself.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + ((std::process::id() * 97 + NEXT.fetch_add(1, Relaxed)) % 10_000) as u16;
    let mut ports = std::iter::repeat_with(next).take(100);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Every suite shares it, so that each policy is compiled once.
pub fn policy_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled-policies")
}

/// For the binary, or a program that runs it.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(root())
        .env("LOOMYARD_CACHE_DIR", policy_cache())
        .env_remove("LOOMYARD_LOG");
    command
}

pub fn loomyard(args: &[&str]) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::from_std(command(BINARY));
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

pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    poll(what, |_| Duration::from_millis(20), look)
}

/// Polls for something that is bound to happen. The limit only keeps a failure from hanging.
/// `pause` is told how long it has been so far.
pub fn poll<T>(
    what: &str,
    pause: fn(Duration) -> Duration,
    mut look: impl FnMut() -> Option<T>,
) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(pause(start.elapsed()));
    }
}

/// Runs a script of `tests/tools`, which must succeed.
pub fn run_in_node(script: &str, args: &[&str]) {
    let mut node = Command::new("node");
    let output = node.arg(root().join("tests/tools").join(script)).args(args).output();
    let output = output.expect("node is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
