//! The daemon, end to end.

mod access;
mod api;
mod daemon;
mod durability;
mod experiments;
mod export;
mod load;
mod policies;
mod stored;
mod stored_answers;
mod yarn;

use daemon::harness::assert_mentions;
