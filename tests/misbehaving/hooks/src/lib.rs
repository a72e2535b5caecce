//! Delay, reuse and promotion hooks that misbehave on purpose, in the way that the `fault` setting
//! names. The hooks that a fault does not concern accept, free, and promote in order.

use std::fmt;

use loomyard_sdk::{
    Candidate, DelayVerdict, Finished, LocalityDelay, NodeId, Offer, Policy, Promotion, Reuse,
    ReuseVerdict, Successor,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    WaitForever,
    SkipForever,
    BadSuccessor,
    HoldForever,
    NeverPromote,
    NanRank,
    MissingRank,
    Trap,
}

loomyard_sdk::settings! {
    /// Behaves well apart from its one fault.
    pub struct Misbehaving {
        fault: Fault = Fault::Trap,
    }
}

impl Policy for Misbehaving {
    fn name(&self) -> Option<String> {
        Some(format!("misbehaving-{}", fmt::from_fn(|f| self.fault.serialize(f))))
    }
}

impl LocalityDelay for Misbehaving {
    fn decide(&self, _offer: &Offer) -> DelayVerdict {
        match self.fault {
            Fault::WaitForever => DelayVerdict::WaitMs(u64::MAX),
            Fault::SkipForever => DelayVerdict::Skip,
            Fault::Trap => trap(),
            _ => DelayVerdict::Accept,
        }
    }
}

impl Reuse for Misbehaving {
    fn choose_successor(&self, _finished: &Finished, successors: &[Successor]) -> ReuseVerdict {
        match self.fault {
            Fault::BadSuccessor => ReuseVerdict::Inherit(successors.len() as u32),
            Fault::HoldForever => ReuseVerdict::HoldMs(u64::MAX),
            Fault::Trap => trap(),
            _ => ReuseVerdict::Free,
        }
    }
}

impl Promotion for Misbehaving {
    fn rank(&self, _node: NodeId, _free: &[u64], candidates: &[Candidate]) -> Vec<f64> {
        let rank = match self.fault {
            Fault::NeverPromote => f64::NEG_INFINITY,
            Fault::NanRank => f64::NAN,
            Fault::MissingRank => return Vec::new(),
            Fault::Trap => trap(),
            _ => 0.0,
        };
        vec![rank; candidates.len()]
    }
}

fn trap() -> ! {
    panic!("this policy traps on purpose")
}

loomyard_sdk::export!(Misbehaving: LocalityDelay, Reuse, Promotion);
