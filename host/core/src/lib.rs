//! Loomyard's scheduler core. **Internal**: depend on the `loomyard` crate instead.

mod class;
mod ids;
pub mod policy;
mod resources;
mod shape;

pub use class::*;
pub use ids::*;
pub use resources::*;
pub use shape::*;
