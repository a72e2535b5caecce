//! The deployment layer: it compiles and checks policies, and then has the engine swap them in.
//!
//! Compiling takes seconds, so this code runs on threads that may block, and never on the engine's.

pub mod deployer;
pub mod loader;
pub mod watch;
