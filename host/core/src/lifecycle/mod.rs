//! The commands, and the rules that they follow. `docs/lifecycle.md` gives the reasons.
//!
//! Each command checks everything before it changes anything. None runs a policy.

mod apps;
mod asks;
mod changes;
mod custody;
mod endings;
mod grants;
mod lost;
mod mirror;
mod nodes;
mod reports;
mod sizes;
mod timers;

pub use custody::Adoption;
pub(crate) use grants::Placement;
