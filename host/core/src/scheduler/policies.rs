//! Which policy serves each hook, and what becomes of one that faults.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::policy::native::Native;
use crate::policy::{Context, Fault, FaultRecord, Hook, Info, Policy, Question};
use crate::{AskId, Ledger, Millis};

/// How many tallies are kept. Each holds the input of a call, which can be large.
const TALLIES: usize = 64;

/// How often one policy has had one kind of fault.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultTally {
    /// How often.
    pub count: u64,
    /// The latest, with its backtrace and input.
    pub latest: FaultRecord,
}

struct Slot {
    serial: u64,
    policy: Box<dyn Policy>,
    faulted_at: VecDeque<Millis>,
}

/// A stack of policies with `native` at the bottom. The topmost that exports a hook serves it,
/// so ejecting one uncovers the last that served before it.
pub struct Policies {
    stack: Vec<Slot>,
    /// Indexes into `stack`, by hook.
    serving: [usize; Hook::ALL.len()],
    installed: u64,
    tallies: VecDeque<FaultTally>,
    fault_count: u64,
}

impl Default for Policies {
    fn default() -> Self {
        let (serving, installed, tallies, fault_count) = Default::default();
        let stack = vec![Slot { serial: 0, policy: Box::new(Native), faulted_at: VecDeque::new() }];
        Self { stack, serving, installed, tallies, fault_count }
    }
}

impl Policies {
    /// The policy that serves a hook now.
    pub fn info(&self, hook: Hook) -> &Info {
        self.stack[self.serving[hook as usize]].policy.info()
    }

    /// How many faults there have been.
    pub fn fault_count(&self) -> u64 {
        self.fault_count
    }

    /// The faults by policy and kind, in order of first occurrence.
    pub fn faults(&self) -> impl Iterator<Item = &FaultTally> {
        self.tallies.iter()
    }

    /// Which installation serves a hook now. They count from 1, and the built-in fallback is 0.
    pub fn serial(&self, hook: Hook) -> u64 {
        self.stack[self.serving[hook as usize]].serial
    }

    /// The installations that serve, or would after an ejection, oldest first.
    pub fn serials(&self) -> impl Iterator<Item = u64> {
        self.stack.iter().map(|slot| slot.serial)
    }

    pub(super) fn install(&mut self, policy: Box<dyn Policy>) {
        self.installed += 1;
        self.stack.push(Slot { serial: self.installed, policy, faulted_at: VecDeque::new() });
        // Keep what serves, and what would serve were that ejected.
        let mut above = [0; Hook::ALL.len()];
        for index in (1..self.stack.len()).rev() {
            let hooks = &self.stack[index].policy.info().hooks;
            hooks.iter().for_each(|hook| above[*hook as usize] += 1);
            if hooks.iter().all(|hook| above[*hook as usize] > 2) {
                self.stack.remove(index);
            }
        }
        self.assign_hooks();
    }

    fn assign_hooks(&mut self) {
        let exports = |slot: &Slot, hook| slot.policy.info().hooks.contains(&hook);
        self.serving =
            Hook::ALL.map(|hook| self.stack.iter().rposition(|s| exports(s, hook)).unwrap_or(0));
    }

    /// Puts a question to a hook's policy. After a fault, the caller answers it natively.
    pub(super) fn consult<T>(
        &mut self,
        hook: Hook,
        ledger: &Arc<Ledger>,
        ask: Option<AskId>,
        question: impl FnOnce() -> Question,
        call: impl FnOnce(&mut dyn Policy, Context) -> Result<T, Fault>,
    ) -> Option<T> {
        let policy = &mut *self.stack[self.serving[hook as usize]].policy;
        let answer = call(policy, Context { facts: ledger.clone(), ask });
        answer.map_err(|fault| self.blame(ledger, fault, question(), ask)).ok()
    }

    /// Records a fault of the policy that answers this question, and ejects it if it has many.
    pub(super) fn blame(
        &mut self,
        ledger: &Ledger,
        fault: Fault,
        question: Question,
        ask: Option<AskId>,
    ) {
        let (at, config, index) =
            (ledger.now, &ledger.config, self.serving[question.hook() as usize]);
        let slot = &mut self.stack[index];
        slot.policy.reset();
        slot.faulted_at.retain(|earlier| at - earlier < config.eject_window_ms);
        slot.faulted_at.push_back(at);
        let ejected = index > 0 && slot.faulted_at.len() >= config.eject_after as usize;
        let policy = slot.policy.info().name.clone();
        slot.faulted_at.truncate(config.eject_after as usize);
        if ejected {
            self.stack.remove(index);
            self.assign_hooks();
        }
        self.tally(FaultRecord {
            at,
            policy,
            fault,
            input: ledger.capture(question, ask),
            ejected,
        });
    }

    fn tally(&mut self, latest: FaultRecord) {
        self.fault_count += 1;
        let alike = |tally: &&mut FaultTally| {
            (&tally.latest.policy, tally.latest.fault.kind) == (&latest.policy, latest.fault.kind)
        };
        if let Some(tally) = self.tallies.iter_mut().find(alike) {
            *tally = FaultTally { count: tally.count + 1, latest };
        } else {
            self.tallies.push_back(FaultTally { count: 1, latest });
            if self.tallies.len() > TALLIES {
                self.tallies.pop_front();
            }
        }
    }
}
