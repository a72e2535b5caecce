//! The daemon, end to end.

mod access;
mod api;
mod blends;
mod clients;
mod daemon;
mod durability;
mod experiments;
mod explained_limits;
mod export;
mod export_gangs;
mod handwritten;
mod host_trouble;
mod listings;
mod load;
#[path = "../cli/offered.rs"]
mod offered;
mod order;
mod policies;
mod preemption;
mod preemption_policies;
mod queues;
mod sharing;
mod signals;
mod slow_policies;
mod stored;
mod stored_answers;
mod stored_inputs;
mod stored_names;
mod yarn;

use daemon::harness::assert_mentions;
