//! Who is served by a candidate set of policies, and who by the running one.

use serde::{Deserialize, Serialize};

use super::Scheduler;
use crate::ledger::Timer;
use crate::policy::Policy;
use crate::{AppId, AskId, Ledger};

/// One side of an experiment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    /// The running policies.
    #[default]
    Control,
    /// The candidates, and the running policies for any hook that they leave.
    Candidate,
}

impl std::fmt::Display for Arm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Ledger {
    /// The arm that decides for an app now.
    pub fn arm_of(&self, app: AppId) -> Arm {
        self.apps.get(&app).map_or(self.arm, |app| app.books.arm.max(self.arm))
    }

    pub(crate) fn arm_of_ask(&self, ask: AskId) -> Arm {
        self.arm_of(self.asks[&ask].app)
    }

    /// Puts one app in an arm. Promotion and order rank apps against each other, so they are not
    /// affected.
    pub fn assign(&mut self, app: AppId, arm: Arm) {
        self.apps.entry(app).and_modify(|app| app.books.arm = arm);
    }
}

impl Scheduler {
    /// Replaces the candidate policies, and puts every app in the control arm. An empty set ends
    /// the experiment.
    pub fn set_candidates(&mut self, set: Vec<Box<dyn Policy>>) {
        self.policies.set_candidates(set);
        self.ledger_mut().apps.values_mut().for_each(|app| app.books.arm = Arm::Control);
        self.enter(Arm::Control);
    }

    /// Puts the whole cluster in an arm, from the next decision on.
    pub fn switch(&mut self, arm: Arm) {
        if self.ledger.arm != arm {
            self.enter(arm);
        }
    }

    /// This can be called just after a pass has ended, so it sets a timer to make sure of another.
    fn enter(&mut self, arm: Arm) {
        let ledger = self.ledger_mut();
        ledger.arm = arm;
        ledger.timers.set(ledger.now, Timer::Pass);
        self.reconsider();
    }
}
