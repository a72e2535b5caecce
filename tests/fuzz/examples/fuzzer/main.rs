//! libFuzzer, on the target that `LOOMYARD_FUZZ_TARGET` names. `tests/fuzz/run` builds and runs it.

#![no_main]

mod mutate;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use loomyard_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("LOOMYARD_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("the target is one of TARGETS").1
});

fuzz_target!(|input: &[u8]| {
    TARGET(input);
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    match mutate::by_token(&buffer[..size], seed).filter(|mutant| mutant.len() <= most) {
        Some(mutant) => {
            buffer[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        None => fuzzer_mutate(buffer, size, most),
    }
});
