//! Fuzz targets. Each is a function of bytes that panics if Loomyard mishandles them.

mod api;
mod grammars;
mod kube;
mod scenarios;
mod startup;
mod traces;

/// Returns whether the whole input was accepted, as every seed must be.
pub type Target = fn(&[u8]) -> bool;

/// Every target, by the name of its seeds' folder and its dictionary.
pub const TARGETS: [(&str, Target); 6] = [
    ("json-traces", traces::json),
    ("table-traces", traces::table),
    ("scenarios", scenarios::run),
    ("grammars", grammars::read),
    ("api", api::call),
    ("startup", startup::read),
];
