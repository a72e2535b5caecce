//! Errors, cryptography and signals between threads, which every layer above may use.

pub mod crypto;
pub mod error;
pub mod failure;
pub mod vitals;
