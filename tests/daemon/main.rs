//! The daemon, end to end.

mod access;
mod api;
mod daemon;
mod durability;
mod experiments;
mod export;
mod load;
mod policies;
mod yarn;

fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
