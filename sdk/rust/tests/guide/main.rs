//! Compiles and runs the example in `docs/writing-policies.md`.

mod headroom;

#[test]
fn the_guide_shows_exactly_this_example() {
    let guide = include_str!("../../../../docs/writing-policies.md");
    let blocks = guide.split("```rust\n").skip(1).filter_map(|rest| rest.split_once("```"));
    let shown: Vec<&str> = blocks.map(|(code, _)| code).collect();
    assert_eq!(shown.join("\n"), include_str!("headroom.rs"));
}
