//! The committed components must be the ones that today's sources build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use loomyard_shipped::{ALL, DEFAULTS, find};
use sha2::{Digest, Sha256};

fn at(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn children(folder: &str) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(at(folder)).unwrap();
    entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
}

fn sources_under(path: &str) -> Vec<String> {
    if at(path).is_dir() {
        return children(path).flat_map(|child| sources_under(&child)).collect();
    }
    let is_source = [".rs", ".toml", ".wit"].iter().any(|ending| path.ends_with(ending));
    Vec::from_iter(is_source.then(|| path.to_owned()))
}

/// As `hash_sources` in `policies/build`: the hash of what `sha256sum` prints for the sorted files.
fn hash_sources(folder: &str) -> String {
    let own = [format!("{folder}/Cargo.toml"), format!("{folder}/src")];
    let roots = [&own[0], &own[1], "policies/common", "sdk/rust/Cargo.toml", "sdk/rust/src", "wit"];
    let mut files: Vec<String> = roots.into_iter().flat_map(sources_under).collect();
    files.sort();
    let mut listing = Sha256::new();
    for file in files {
        let hash = hex::encode(Sha256::digest(fs::read(at(&file)).unwrap()));
        listing.update(format!("{hash}  {file}\n"));
    }
    hex::encode(listing.finalize())
}

/// The folder of each policy under `parent`, by the name of its package.
fn packages(parent: &str) -> BTreeMap<String, String> {
    let is_policy = |folder: &String| !folder.ends_with("/built") && folder != "policies/common";
    let folders = children(parent).filter(is_policy);
    let package = |folder: String| {
        let manifest = fs::read_to_string(at(&folder).join("Cargo.toml")).ok()?;
        let name = manifest.lines().find_map(|line| line.strip_prefix("name = "))?;
        Some((name.trim_matches('"').to_owned(), folder))
    };
    folders.filter_map(package).collect()
}

#[test]
fn no_committed_component_is_stale() {
    for parent in ["policies", "tests/misbehaving"] {
        let recorded = fs::read_to_string(at(&format!("{parent}/built/sources.txt"))).unwrap();
        let recorded: BTreeMap<_, _> = recorded.lines().filter_map(|l| l.split_once(' ')).collect();
        let packages = packages(parent);
        let stale: Vec<_> = packages
            .iter()
            .filter(|(name, folder)| recorded.get(name.as_str()) != Some(&&*hash_sources(folder)))
            .map(|(name, _)| name)
            .collect();
        assert!(
            stale.is_empty() && recorded.len() == packages.len(),
            "{parent}/built is stale ({stale:?}): run policies/build and commit what it writes"
        );
    }
}

#[test]
fn every_policy_is_embedded_once() {
    let mut embedded: Vec<_> = ALL.iter().map(|shipped| shipped.name).collect();
    embedded.sort_unstable();
    assert_eq!(embedded, Vec::from_iter(packages("policies").into_keys()));
}

#[test]
fn the_defaults_can_be_found() {
    assert_eq!(DEFAULTS.map(|name| find(name).map(|shipped| shipped.name)), DEFAULTS.map(Some));
    assert!(find("native").is_none());
}
