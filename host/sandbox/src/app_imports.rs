//! The `apps` import. Each function names the kind of change that would outdate a key that read it.

use loomyard_core::AskId;
use loomyard_core::policy::AppReads;
use wasmtime::Result;

use crate::bindings::{amounts, apps, service};
use crate::imports::WALK;
use crate::state::{State, unknown_id};

/// What it costs to bring a service up to date and copy its two lists, in plain imports.
const SERVICE: usize = 4;

impl apps::Host for State {
    fn of_ask(&mut self, ask: u64) -> Result<u64> {
        Ok(self.unwatched("apps")?.app_of_ask(AskId(ask)).ok_or_else(unknown_id)?.0)
    }

    fn name(&mut self, app: u64) -> Result<String> {
        self.app(app, AppReads::NONE, |facts, app| facts.app_name(app).map(Into::into))
    }

    fn queue(&mut self, app: u64) -> Result<String> {
        self.app(app, AppReads::NONE, |facts, app| facts.app_queue(app).map(Into::into))
    }

    fn user(&mut self, app: u64) -> Result<Option<String>> {
        self.app(app, AppReads::NONE, |facts, app| Some(facts.app_user(app)?.map(Into::into)))
    }

    fn arrived_ms(&mut self, app: u64) -> Result<u64> {
        self.app(app, AppReads::NONE, |facts, app| facts.app_arrived(app))
    }

    fn started_ms(&mut self, app: u64) -> Result<Option<u64>> {
        self.app(app, AppReads::RUNNING, |facts, app| facts.app_started(app))
    }

    fn tags(&mut self, app: u64) -> Result<Vec<(String, String)>> {
        let tags = self.app(app, AppReads::PENDING, |facts, app| facts.app_tags(app))?;
        self.pay(tags.len())?;
        Ok(tags.into_iter().collect())
    }

    fn pending_count(&mut self, app: u64) -> Result<u64> {
        self.app(app, AppReads::PENDING, |facts, app| facts.app_pending_count(app))
    }

    fn pending(&mut self, app: u64) -> Result<Vec<u64>> {
        self.app(app, AppReads::PENDING, |facts, app| {
            Some(amounts(&facts.app_pending(app)?, facts.width()))
        })
    }

    fn running(&mut self, app: u64) -> Result<Vec<u64>> {
        self.app(app, AppReads::RUNNING, |facts, app| {
            Some(amounts(facts.app_running(app)?, facts.width()))
        })
    }

    fn gang_size(&mut self, app: u64) -> Result<u32> {
        self.pay(WALK)?;
        self.app(app, AppReads::PENDING, |facts, app| facts.app_gang_size(app))
    }

    fn estimate_ms(&mut self, app: u64) -> Result<Option<u64>> {
        self.app(app, AppReads::PENDING, |facts, app| facts.app_estimate(app))
    }

    fn app_service(&mut self, app: u64) -> Result<apps::Service> {
        self.pay(SERVICE)?;
        self.app(app, AppReads::SERVICE, |facts, app| {
            Some(service(facts.app_service(app)?, facts.width()))
        })
    }

    fn user_service(&mut self, app: u64) -> Result<apps::Service> {
        self.pay(SERVICE)?;
        self.app(app, AppReads::USER_SERVICE, |facts, app| {
            Some(service(facts.user_service(app)?, facts.width()))
        })
    }

    fn user_running(&mut self, app: u64) -> Result<Vec<u64>> {
        self.app(app, AppReads::USER_RUNNING, |facts, app| {
            Some(amounts(facts.user_running(app)?, facts.width()))
        })
    }

    fn user_runs(&mut self, app: u64) -> Result<Vec<apps::PastRun>> {
        let runs = self.app(app, AppReads::USER_RUNS, |facts, app| {
            Some(Vec::from_iter(facts.user_runs(app)?.iter().map(apps::PastRun::from)))
        })?;
        self.pay(runs.len())?;
        Ok(runs)
    }
}
