//! The daemon and its client. **Internal**: use `loomyard serve` and its HTTP API instead.
//!
//! One thread, the engine, owns the scheduler. Handlers send it jobs. A second thread writes what
//! the jobs did to the store, and only then do the handlers hear back.

mod access;
mod body;
mod client;
mod clock;
mod connection;
mod crypto;
mod deploy;
mod engine;
mod heartbeats;
mod jobs;
mod listen;
mod loader;
mod metrics;
mod problem;
mod recorder;
mod recovery;
mod relay;
mod revisions;
mod routes;
mod serve;
mod stored;
mod trials;
mod views;
mod vitals;
mod watch;
pub mod wire;
mod writer;
#[doc(hidden)]
pub mod yarn;

pub use client::{Client, ClientError};
pub use crypto::install_crypto;
pub use relay::{Custodian, Desk, Linkage, Portable, Relay, Unserved};
pub use serve::{Options, ServeError, ServerConfig, serve};
pub use vitals::DRIVER_THREAD;
