//! What the daemon measured of the exported work, to compare a replay with.

use loomyard_core::{Locality, Millis};
use loomyard_experiments::statistics::Moments;
use serde_json::{Value, json};

use crate::show::duration;

#[derive(Default)]
pub struct Measured {
    task_waits: Moments,
    app_times: Moments,
    /// For each grant to an ask that wanted a host: 100 if it got one, and 0 if not.
    node_pct: Moments,
}

impl Measured {
    pub fn add_task(&mut self, waited_ms: Millis, locality: Option<Locality>) {
        self.task_waits.add(waited_ms as f64);
        if let Some(locality) = locality {
            self.node_pct.add(if locality == Locality::Node { 100.0 } else { 0.0 });
        }
    }

    pub fn add_app(&mut self, took_ms: Millis) {
        self.app_times.add(took_ms as f64);
    }

    fn node_pct(&self) -> Option<f64> {
        (self.node_pct.count > 0).then_some(self.node_pct.mean)
    }

    /// With the keys that `simulate` gives them.
    pub fn json(&self) -> Value {
        json!({
            "task_wait_ms": {"mean": self.task_waits.mean},
            "app_time_ms": {"mean": self.app_times.mean},
            "locality": {"node_pct": self.node_pct()},
        })
    }

    pub fn sentence(&self) -> String {
        let [wait, time] = [self.task_waits.mean, self.app_times.mean].map(duration);
        let local =
            self.node_pct().map(|pct| format!(", with {pct:.1}% of grants on a wanted node"));
        let local = local.unwrap_or_default();
        format!(
            "The daemon measured a mean task wait of {wait} and a mean app time of {time}{local}."
        )
    }
}
