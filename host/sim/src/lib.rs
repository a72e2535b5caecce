//! Internal to Loomyard: trace readers and the cluster simulator.

pub mod bench;
mod fill;
pub mod limits;
mod run;
mod setup;
pub mod summary;
pub mod synthetic;
mod text;
pub mod trace;
pub mod workload;

pub use run::{Host, Remote};
pub use setup::{Heartbeats, Setup, SetupError, SimConfig};
pub use text::printable;
