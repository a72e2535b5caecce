//! An order hook that misbehaves on purpose, in the way that the `fault` setting names.

use std::cell::Cell;
use std::fmt;

use loomyard_sdk::{AppId, Order, OrderKey, Policy, apps, asks};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    Trap,
    EndlessImports,
    NanKey,
    MissingKey,
    OtherApp,
    HoldForever,
    Restless,
    RanksTheBatch,
    HiddenCounter,
}

loomyard_sdk::settings! {
    /// Has one fault.
    pub struct Misbehaving {
        fault: Fault = Fault::Trap,
        #[serde(skip)]
        calls: Cell<u64> = Cell::new(0),
    }
}

impl Policy for Misbehaving {
    fn name(&self) -> Option<String> {
        Some(format!("misbehaving-{}", fmt::from_fn(|f| self.fault.serialize(f))))
    }
}

impl Order for Misbehaving {
    fn keys(&self, waiting: &[AppId]) -> Vec<OrderKey> {
        self.calls.set(self.calls.get() + 1);
        let key = |(row, &app): (usize, &AppId)| match self.fault {
            Fault::Trap => panic!("this policy traps on purpose"),
            Fault::EndlessImports => loop {
                apps::gang_size(app);
            },
            Fault::NanKey => Some(OrderKey::new(f64::NAN)),
            Fault::MissingKey => (row > 0).then_some(OrderKey::new(0.0)),
            Fault::OtherApp => Some(OrderKey::new(apps::arrived_ms(app + 1) as f64)),
            Fault::HoldForever => Some(OrderKey::HOLD),
            Fault::Restless => {
                let value = (app % 7 + asks::now_ms() / 1000) % 7;
                Some(OrderKey::new(value as f64).again_in(0))
            }
            Fault::RanksTheBatch => Some(OrderKey::new(row as f64)),
            Fault::HiddenCounter => Some(OrderKey::new(0.0).again_in(self.calls.get())),
        };
        waiting.iter().enumerate().filter_map(key).collect()
    }
}

loomyard_sdk::export!(Misbehaving: Order);
