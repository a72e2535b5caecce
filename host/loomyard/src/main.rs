//! The `loomyard` command.

fn main() {}
