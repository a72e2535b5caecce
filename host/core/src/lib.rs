//! Loomyard's scheduler core. **Internal**: depend on the `loomyard` crate instead.
//!
//! It is a deterministic state machine with no I/O, clock or WebAssembly. A driver repeats:
//!
//! 1. [`Ledger::advance`] the clock, at the latest by [`Ledger::next_deadline`].
//! 2. Apply commands to the [`Ledger`]. None runs a policy, and a refused one changes nothing.
//! 3. [`Scheduler::schedule`], which makes every decision.
//! 4. Act on [`Ledger::take_events`].
//!
//! [`NodeAgent`] is the node's half of the lifecycle, in the same style.

mod agent;
mod catalog;
mod change_log;
mod class;
mod config;
mod event;
mod id_text;
mod ids;
pub mod ledger;
mod lifecycle;
pub mod limits;
mod observation;
pub mod policy;
mod protocol;
mod refusal;
mod resources;
mod scheduler;
mod shape;
mod sorted_set;
mod token;

pub use agent::{Action, NodeAgent, NodeRefusal};
pub use catalog::*;
pub use class::*;
pub use config::*;
pub use event::Event;
pub use ids::*;
pub use ledger::{Ledger, Rule, Violation};
pub use lifecycle::{Adoption, Preemption, PreemptionRecord, QueuePreview, check_signal};
pub use observation::{Asked, Observation, Run};
pub use protocol::*;
pub use refusal::{Refusal, rule_name};
pub use resources::*;
pub use scheduler::{
    Arm, CandidateHealth, Decision, DecisionSampler, Explainer, Explanation, FaultTally,
    GangStatus, Misfit, NodeRanking, PendingReason, Policies, PreemptionObstacle, ReasonSurvey,
    Sample, Scheduler,
};
pub use shape::*;
pub use token::*;
