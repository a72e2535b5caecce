//! Results that cost as much as the cluster is large, shared by all who look.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loomyard_sandbox::thread_time;

/// A result is worked out again only after this many times what it cost, which bounds its share of
/// the engine's time however many callers there are.
pub const REST: u32 = 200;
/// One that costs less than this is always fresh.
const CHEAP: Duration = Duration::from_millis(2);

pub struct Rationed<T>(Option<(Arc<T>, Instant)>);

impl<T> Default for Rationed<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Rationed<T> {
    /// The last result or, if it is time for one, a new one.
    pub fn get(&mut self, work: impl FnOnce() -> T) -> Arc<T> {
        if let Some((kept, _)) = self.0.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return kept.clone();
        }
        let start = thread_time();
        self.0 = None;
        let result = Arc::new(work());
        let cost = thread_time() - start;
        self.0 = (cost >= CHEAP).then(|| (result.clone(), Instant::now() + cost * REST));
        result
    }
}
