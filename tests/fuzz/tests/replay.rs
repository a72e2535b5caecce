//! Runs each target on its committed inputs, with no fuzzer.

use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use loomyard_fuzz::TARGETS;

fn folder(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(kind)
}

fn inputs(kind: &str, target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let folder = folder(kind).join(target);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// A seed that a format has left behind would fuzz only the error path.
#[test]
fn every_seed_is_accepted() {
    let mut refused = Vec::new();
    for (name, target) in TARGETS {
        let seeds = inputs("seeds", name);
        assert!(!seeds.is_empty(), "{name} has no seeds");
        refused.extend(seeds.into_iter().filter(|(_, seed)| !target(seed)).map(|(path, _)| path));
    }
    assert!(refused.is_empty(), "these are refused: {refused:#?}");
}

/// Not every target has regressions, so this starts from the folders. A folder that is missing, or
/// that is named for no target, then fails the test instead of being skipped.
#[test]
fn what_once_failed_no_longer_does() {
    let mut replayed = 0;
    for entry in fs::read_dir(folder("regressions")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let found = TARGETS.into_iter().find(|(known, _)| *known == name);
        let (_, target) = found.unwrap_or_else(|| panic!("regressions/{name} names no target"));
        for (path, input) in inputs("regressions", &name) {
            assert!(catch_unwind(|| target(&input)).is_ok(), "{} fails", path.display());
            replayed += 1;
        }
    }
    assert!(replayed > 0, "there are no regressions to replay");
}
