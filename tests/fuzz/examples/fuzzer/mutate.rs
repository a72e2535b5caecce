//! Changes that keep a text well formed. Most of libFuzzer's own get no further than the syntax.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Small numbers, and those at the edges of types and of limits.
const NUMBERS: &str = "0 1 2 3 4 -1 0.5 0.001 64 999 1000 1001 1024 65535 1024000 2147483647 \
    -2147483648 4294967295 4294967296 10000000000000 17592186044416 17592186044417 \
    9223372036854775807 -9223372036854775808 18446744073709551615 1e-300 1e300";

/// Swaps a number or a word, or copies or drops a line. Otherwise it is libFuzzer's turn.
pub fn by_token(text: &[u8], seed: u32) -> Option<Vec<u8>> {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed.into());
    let runs = |of: fn(&u8) -> bool| {
        Vec::from_iter(text.split(|byte| !of(byte)).filter(|run| !run.is_empty()))
    };
    let numbers = runs(u8::is_ascii_digit);
    let words = runs(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    let lines = Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n'));
    let edges = Vec::from_iter(NUMBERS.split(' ').map(str::as_bytes));
    let (old, new): (&[u8], &[u8]) = match random.random_range(0..10) {
        0..=2 => (numbers.choose(random)?, edges.choose(random)?),
        3 => (numbers.choose(random)?, numbers.choose(random)?),
        4 => (words.choose(random)?, words.choose(random)?),
        5 => (&lines.choose(random)?[..0], lines.choose(random)?),
        6 => (lines.choose(random)?, b""),
        _ => return None,
    };
    let at = old.as_ptr().addr() - text.as_ptr().addr();
    Some([&text[..at], new, &text[at + old.len()..]].concat())
}
