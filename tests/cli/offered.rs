//! Lists of the names that a release offered. `tests/stored/README.md` describes them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const LISTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/offered");

pub type Names = BTreeSet<String>;

/// Fails if a name of the stored list is not among today's, which it leaves in a file to compare.
pub fn assert_still_offered(list: &str, today: &Names) {
    let left = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("offered-{list}"));
    fs::write(&left, String::from_iter(today.iter().map(|name| format!("{name}\n")))).unwrap();
    let stored = fs::read_to_string(Path::new(LISTS).join(list)).unwrap();
    assert!(!stored.is_empty());
    let gone = Vec::from_iter(stored.lines().filter(|name| !today.contains(*name)));
    assert!(gone.is_empty(), "no longer offered:\n{}\nToday's are in {left:?}", gone.join("\n"));
}
