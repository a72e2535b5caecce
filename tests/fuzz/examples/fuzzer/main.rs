//! libFuzzer, on the target that `LOOMYARD_FUZZ_TARGET` names. `tests/fuzz/run` builds and runs it.

#![no_main]

mod mutate;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use loomyard_fuzz::{TARGETS, Target};

/// Most of a corpus is inputs that are refused early, so one change in this many starts from a seed.
const SEED_EVERY: u32 = 16;

static TARGET: LazyLock<(&str, Target)> = LazyLock::new(|| {
    let wanted = std::env::var("LOOMYARD_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("the target is one of TARGETS")
});

static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(TARGET.0));
    let seeds = files.and_then(|files| files.map(|file| fs::read(file?.path())).collect());
    seeds.expect("the target has seeds")
});

fuzz_target!(|input: &[u8]| {
    TARGET.1(input);
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    let text = match seed % SEED_EVERY {
        0 => &SEEDS[(seed / SEED_EVERY) as usize % SEEDS.len()],
        _ => &buffer[..size],
    };
    match mutate::by_token(text, seed).filter(|mutant| mutant.len() <= most) {
        Some(mutant) => {
            buffer[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        None => fuzzer_mutate(buffer, size, most),
    }
});
