//! Metrics for Prometheus. Apps and nodes are never labels, since there can be millions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter, gauge};
use prometheus_client::registry::Registry;

use crate::engine::census::cause_name;
use crate::engine::state::State;
use crate::wire::Cost;

type Labels = Vec<(&'static str, String)>;
type Sample = (Labels, f64);

/// How long requests took, by route and status.
#[derive(Clone)]
pub struct Requests(Family<Labels, Histogram>);

impl Default for Requests {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_25, 4.0, 10))
        }))
    }
}

impl Requests {
    pub fn observe(&self, route: &str, status: u16, took: Duration) {
        let labels = vec![("route", route.into()), ("status", status.to_string())];
        self.0.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn render(&self, mut scrape: Scrape) -> String {
        scrape.0.register("request_seconds", "Time to answer, long polls included", self.0.clone());
        scrape.text()
    }
}

/// The metrics of a replica that stands by, and so has no books.
pub fn standby_metrics() -> String {
    Scrape::new(false).text()
}

/// The engine's figures at one moment.
pub struct Scrape(Registry);

impl Scrape {
    fn new(is_leader: bool) -> Self {
        let mut scrape = Self(Registry::with_prefix("loomyard"));
        let help = "Whether this replica schedules, and does not stand by";
        scrape.gauge("leader", help, [(Labels::new(), is_leader.into())]);
        scrape
    }

    fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.0).expect("writing to a string cannot fail");
        text
    }

    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        let family = Family::<Labels, gauge::Gauge<f64, AtomicU64>>::default();
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        let family = Family::<Labels, counter::Counter<f64>>::default();
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }
}

impl State {
    pub fn scrape(&mut self) -> Scrape {
        let (status, mut scrape) = (self.status(), Scrape::new(true));
        let short_gangs = self.scheduler.ledger().gangs().filter(|gang| gang.deadline().is_some());
        let plain = |value: u64| [(Labels::new(), value as f64)];
        for (name, help, value) in [
            ("nodes", "Live nodes", status.nodes as u64),
            ("apps", "Running apps", status.apps as u64),
            ("containers", "Live containers", status.containers.live as u64),
            (
                "pending_containers",
                "Containers asked for and not granted",
                status.containers.pending,
            ),
            ("short_gangs", "Gangs that are short of their minimum", short_gangs.count() as u64),
            ("policy_revision", "The running revision of the policies", status.revision),
            (
                "audit_violations",
                "Broken invariants at the last audit",
                status.audit_violations as u64,
            ),
        ] {
            scrape.gauge(name, help, plain(value));
        }
        scrape.counter("grants", "Containers granted", plain(status.containers.granted_total));
        scrape.counter("commits", "Commits to the store", plain(self.vitals.commits.load(Relaxed)));

        if let Some(link) = &status.link {
            scrape.gauge(
                "link_up",
                "Whether the cluster is connected",
                plain(link.connected.into()),
            );
            for (name, help, value) in [
                (
                    "ledger_rebuilds",
                    "Times that the books were built from the cluster",
                    link.rebuilds,
                ),
                ("ledger_checks", "Comparisons with the cluster's ledger", link.checks),
                ("ledger_differences", "Differences from the cluster's ledger", link.differences),
            ] {
                scrape.counter(name, help, plain(value));
            }
        }
        let ledger = self.scheduler.ledger();
        let amounts = |labels: Labels, size: &loomyard_core::Resources| {
            let sample = |(name, amount): (&str, u64)| {
                ([labels.clone(), vec![("resource", name.into())]].concat(), amount as f64)
            };
            ledger
                .names()
                .names()
                .zip(size.padded(ledger.names().width()))
                .map(sample)
                .collect::<Vec<_>>()
        };
        scrape.gauge("capacity", "What live nodes have", amounts(Labels::new(), ledger.capacity()));
        let queues = ledger.named_queues();
        let charges = queues.flat_map(|queue| {
            amounts(vec![("queue", queue.name.to_string())], &queue.account().charge)
        });
        scrape.gauge("queue_charge", "What each queue is charged", charges);
        self.scrape_sharing(&mut scrape);

        self.scrape_policies(&mut scrape);
        self.scrape_waits(&mut scrape);
        scrape
    }

    fn scrape_waits(&mut self, scrape: &mut Scrape) {
        let help = "For how long the ask of each grant had wanted containers";
        scrape.0.register("wait_seconds", help, self.activity.waits.clone());
        let help = "Time for each step of a pass, which makes at most one decision";
        scrape.0.register("decision_seconds", help, self.activity.decisions.clone());
        let census = self.app_census();
        let pending = census.pending.iter().map(|((queue, cause), count)| {
            (vec![("queue", queue.to_string()), ("cause", cause_name(*cause))], *count as f64)
        });
        scrape.gauge(
            "queue_pending_containers",
            "Containers that are wanted, by queue and cause",
            pending,
        );
        let mut misfits = BTreeMap::<_, u32>::new();
        for app in &census.apps.rows {
            if let Some(misfit) = app.misfit {
                *misfits.entry((&app.spec.queue, misfit.name())).or_default() += 1;
            }
        }
        let misfits = misfits.into_iter().map(|((queue, misfit), count)| {
            (vec![("queue", queue.to_string()), ("misfit", misfit.into())], count.into())
        });
        let help = "Apps with an ask that cannot start as things are, by queue and misfit";
        scrape.gauge("queue_misfit_apps", help, misfits);
        let longest = census.apps.rows.iter().filter_map(|app| Some(app.wait?.longest_ms)).max();
        let longest = [(Labels::new(), longest.unwrap_or(0) as f64 / 1000.0)];
        scrape.gauge(
            "longest_wait_seconds",
            "The longest that an ask which still waits has",
            longest,
        );
    }

    fn scrape_policies(&self, scrape: &mut Scrape) {
        let costs = self.policy_costs();
        let each = |part: fn(&Cost) -> f64| {
            costs.iter().map(move |own| (vec![("policy", own.policy.clone())], part(own)))
        };
        scrape.counter(
            "policy_calls",
            "Calls to each serving policy",
            each(|own| own.calls as f64),
        );
        scrape.counter("policy_seconds", "Time in each serving policy", each(|own| own.seconds));
        scrape.counter(
            "policy_fuel",
            "Fuel used by each serving policy",
            each(|own| own.fuel as f64),
        );
        for (name, help, count) in [
            (
                "policy_ejections",
                "Ejections since an operator last changed the policies",
                self.revisions.ejections().count(),
            ),
            (
                "halted_experiments",
                "Halted experiments that nothing has followed",
                self.halt_warnings().count(),
            ),
        ] {
            scrape.gauge(name, help, [(Labels::new(), count as f64)]);
        }
        let faults = self.scheduler.policies().faults().map(|tally| {
            let (policy, kind) = (tally.latest.policy.clone(), tally.latest.fault.kind.to_string());
            (vec![("policy", policy), ("kind", kind)], tally.count as f64)
        });
        scrape.counter("policy_faults", "Faults of each policy", faults);
    }

    fn scrape_sharing(&self, scrape: &mut Scrape) {
        let (ledger, seconds) = (self.scheduler.ledger(), |ms: u64| ms as f64 / 1000.0);
        let shortfalls = ledger.named_queues().map(|queue| {
            (vec![("queue", queue.name.to_string())], seconds(ledger.under_guarantee_ms(queue)))
        });
        let help = "Time for which each queue was under its guarantee with work waiting";
        scrape.counter("queue_under_guarantee_seconds", help, shortfalls);

        let counts = self.preemptions.by_queue.iter().flat_map(|(queue, rules)| {
            rules.iter().map(|(rule, count)| {
                (vec![("queue", queue.to_string()), ("rule", rule.to_string())], *count as f64)
            })
        });
        if ledger.config().preemption.observe_only {
            let help = "Containers that would have been preempted, by their queue and the rule";
            scrape.counter("observed_preemptions", help, counts);
        } else {
            scrape.counter(
                "preemptions",
                "Containers preempted, by their queue and the rule",
                counts,
            );
        }
        let help = "Time for which preempted containers had run since their last checkpoints";
        let lost = [(Labels::new(), seconds(self.preemptions.lost_work_ms))];
        scrape.counter("preemption_lost_work_seconds", help, lost);
    }
}
