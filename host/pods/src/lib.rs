//! Kubernetes' rules of placement, with no I/O. **Internal**: use `loomyard kube` instead.
//!
//! [`Placer`] turns what is watched into commands to the books, and grants into binds.

mod mapping;
mod neighbours;
mod node_rules;
pub mod objects;
mod placer;
mod quantity;
mod requests;
mod selectors;
mod unscheduled;
mod volumes;

pub use mapping::{Mapping, QueueBy, resource_name};
pub use placer::{Action, Bind, Change, Outcome, Placer, PodRef};
pub use quantity::Quantity;
