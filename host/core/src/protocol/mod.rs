//! The messages that apps and nodes exchange with the host.

mod app;
mod node;

pub use app::*;
pub use node::*;
