//! Internal to Loomyard: trace readers and the cluster simulator.

pub mod limits;
pub mod synthetic;
mod text;
pub mod trace;
pub mod workload;

pub use text::printable;
