//! `loomyard kube` in a real control plane, under the shipped role. `tests/kubernetes/run` runs it.

mod agreement;
mod behaviour;
mod benchmark;
mod failures;
#[path = "../cli/harness.rs"]
mod harness;
mod meddler;
mod plane;
