//! The daemon and its client. **Internal**: use `loomyard serve` and its HTTP API instead.
//!
//! One thread owns the scheduler and the store. Handlers send it jobs, and hear back only once
//! what the jobs did is durable.

mod access;
mod client;
mod crypto;
mod deploy;
mod engine;
mod folder;
mod jobs;
mod listen;
mod metrics;
mod problem;
mod recorder;
mod relay;
mod revisions;
mod routes;
mod serve;
mod store;
mod trials;
mod views;
mod watch;
pub mod wire;
#[doc(hidden)]
pub mod yarn;

pub use client::{Client, ClientError};
pub use crypto::install_crypto;
pub use relay::{Custodian, Desk, Linkage, Portable, Relay, Unserved};
pub use serve::{Options, ServeError, ServerConfig, serve};
pub use store::StoreError;
