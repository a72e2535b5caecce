//! Runs each target on its committed inputs, with no fuzzer.

use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use loomyard_fuzz::TARGETS;

fn inputs(kind: &str, target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(kind).join(target);
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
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

#[test]
fn what_once_failed_no_longer_does() {
    for (name, target) in TARGETS {
        for (path, input) in inputs("regressions", name) {
            assert!(catch_unwind(|| target(&input)).is_ok(), "{} fails", path.display());
        }
    }
}
