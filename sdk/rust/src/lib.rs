//! Write Loomyard scheduling policies in Rust.
