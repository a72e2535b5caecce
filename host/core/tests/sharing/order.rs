//! The keys that the host keeps, and the service that a policy reads.

use loomyard_core::policy::native::Native;
use loomyard_core::policy::{AppReads, Context, Facts, Fault, Info, OrderKey, Policy};
use loomyard_core::*;
use proptest::prelude::*;

use crate::batch::{ask, cluster, jobs, settle, starts};

type Reading = (AppReads, fn(&dyn Facts, AppId) -> f64);

const READINGS: [Reading; 4] = [
    (AppReads::PENDING, |facts, app| facts.app_gang_size(app).unwrap().into()),
    (AppReads::USER_RUNNING, |facts, app| facts.user_running(app).unwrap().get(CPU) as f64),
    (AppReads::USER_SERVICE, |facts, app| facts.user_service(app).unwrap().plain.iter().sum()),
    (AppReads::USER_RUNS, |facts, app| {
        facts.user_runs(app).unwrap().first().map_or(0.0, |run| run.ran_ms as f64)
    }),
];

struct Reader(Reading);

impl Policy for Reader {
    fn info(&self) -> &Info {
        Native.info()
    }

    fn order_keys(
        &mut self,
        context: Context,
        apps: &[AppId],
    ) -> Result<(Vec<OrderKey>, AppReads), Fault> {
        let (reads, read) = self.0;
        let key = |app: &AppId| OrderKey { value: read(&*context.facts, *app), again_ms: None };
        Ok((apps.iter().map(key).collect(), reads))
    }
}

proptest! {
    #![proptest_config(crate::runs(50))]

    #[test]
    fn a_kept_key_is_what_the_policy_would_say_now(jobs in jobs(6)) {
        for reading in READINGS {
            let config = Config { overtaking: Overtaking::Backfill, ..Config::default() };
            let mut scheduler = cluster(config, &[3, 3]);
            scheduler.install([Box::new(Reader(reading)) as _]);
            starts(scheduler, &jobs, |scheduler, _| {
                let ledger = scheduler.ledger();
                // Service grows with no pass, and its keys are renewed in the next.
                let has_had_pass = jobs.iter().any(|job| job.arrival * 1000 == ledger.now());
                if reading.0 == AppReads::USER_SERVICE && !has_had_pass {
                    return;
                }
                for app in ledger.asks().filter(|ask| ask.pending > 0).map(|ask| ask.app) {
                    assert_eq!(ledger.order_key(app), Some(reading.1(ledger, app)));
                }
            });
        }
    }
}

#[test]
fn a_users_service_outlives_its_app_and_halves_in_each_half_life() {
    let config = Config { service_half_life_ms: 100_000, ..Config::default() };
    let mut scheduler = cluster(config, &[4]);
    let spec = |name| AppSpec { user: Some("ann".into()), ..AppSpec::new(name, "batch") };
    let ledger = scheduler.ledger_mut();
    let [first, second] = ["first", "second"].map(|name| ledger.register_app(spec(name)).unwrap());
    ask(ledger, first, 0, AskSpec::of(Resources::new(3, 0)), 1);
    let (_, container) = settle(&mut scheduler)[0];
    let ledger = scheduler.ledger_mut();
    ledger.advance(100_000);
    ledger.ended(container, Exit::Succeeded).unwrap();
    ledger.finish_app(first).unwrap();
    ledger.advance(300_000);

    let service = ledger.user_service(second).unwrap();
    assert_eq!(service.plain[CPU], 300.0);
    // The integral of 3 × 2^(-t / 100) from 200 to 300.
    let expected = 300.0 / std::f64::consts::LN_2 * (0.25 - 0.125);
    assert!((service.decayed[CPU] - expected).abs() < 1e-6, "{service:?}");
}
