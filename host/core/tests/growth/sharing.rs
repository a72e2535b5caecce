//! The cases for order, gangs and backfill.

use loomyard_core::policy::native::Native;
use loomyard_core::policy::{AppReads, Context, Fault, Info, OrderKey, Policy};
use loomyard_core::*;

use crate::cases::Case;
use crate::cluster::{Cluster, cpu};

pub const CASES: &[Case] = &[
    ("gangs that wait on a full cluster", |n| waiting_gangs(n, Overtaking::Free)),
    ("gangs that wait under backfill", |n| waiting_gangs(n, Overtaking::Backfill)),
    ("gangs that fill one rack after another", gangs_in_racks),
    ("members of one gang", members_of_a_gang),
    ("asks of one gang", asks_of_a_gang),
    ("apps that an order policy ranks", ordered_apps),
    ("apps that would delay a protected gang", apps_held_back),
];

struct ShortestFirst;

impl Policy for ShortestFirst {
    fn info(&self) -> &Info {
        Native.info()
    }

    fn order_keys(
        &mut self,
        context: Context,
        apps: &[AppId],
    ) -> Result<(Vec<OrderKey>, AppReads), Fault> {
        let estimate = |app| context.facts.app_estimate(app).unwrap().unwrap();
        let key = |app: &AppId| OrderKey { value: estimate(*app) as f64, again_ms: None };
        Ok((apps.iter().map(key).collect(), AppReads::PENDING))
    }
}

fn under(overtaking: Overtaking) -> Config {
    Config { overtaking, ..Config::default() }
}

fn lasting(seconds: usize, spec: AskSpec) -> AskSpec {
    AskSpec { estimate_ms: Some(1000 * seconds as u64), ..spec }
}

fn member(gang: GangSpec) -> AskSpec {
    AskSpec { gang: Some(gang.into()), ..cpu(1) }
}

fn waiting_gangs(n: usize, overtaking: Overtaking) {
    let (mut cluster, mut members) = (Cluster::new(under(overtaking), 4, 2), 0);
    for index in 0..n {
        let (app, width) = (cluster.app(index, "q"), 1 + index % 5);
        cluster.ask(app, 0, lasting(1 + index * 37 % 101, member(GangSpec::default())), width);
        members += width;
    }
    cluster.run(members);
}

fn gangs_in_racks(n: usize) {
    let mut cluster = Cluster::new(Config::default(), n, 2);
    for index in 0..n / 4 {
        let app = cluster.app(index, "q");
        cluster.ask(
            app,
            0,
            member(GangSpec { within: Some("rack".into()), ..Default::default() }),
            8,
        );
        cluster.settle();
    }
    assert_eq!(cluster.running.len(), 2 * n);
}

fn members_of_a_gang(n: usize) {
    let mut cluster = Cluster::new(Config::default(), n, 2);
    let app = cluster.app(0, "q");
    cluster.ask(app, 0, member(GangSpec::default()), 2 * n);
    cluster.run(2 * n);
}

fn asks_of_a_gang(n: usize) {
    let mut cluster = Cluster::new(Config::default(), n, 2);
    let app = cluster.app(0, "q");
    let spec = member(GangSpec { name: Some("job".into()), ..GangSpec::default() });
    (0..2 * n).for_each(|key| cluster.ask(app, key, spec.clone(), 1));
    cluster.run(2 * n);
}

fn ordered_apps(n: usize) {
    let mut cluster = Cluster::new(under(Overtaking::Backfill), 4, 4);
    cluster.scheduler.install([Box::new(ShortestFirst) as _]);
    for index in 0..2 * n {
        let app = cluster.app(index, "q");
        cluster.ask(app, 0, lasting(1 + index * 37 % 101, cpu(1 + index % 3)), 1);
    }
    cluster.run(2 * n);
}

/// Each short app is behind all the long ones, and is the only one that may go.
fn apps_held_back(n: usize) {
    let mut cluster = Cluster::new(under(Overtaking::Backfill), 4, 2);
    let [running, blocked] = [0, 1].map(|index| cluster.app(index, "q"));
    cluster.ask(running, 0, lasting(100, cpu(1)), 1);
    cluster.ask(blocked, 0, member(GangSpec::default()), 8);
    for index in 2..2 + 2 * n {
        let (app, is_short) = (cluster.app(index, "q"), index >= 2 + n);
        cluster.ask(app, 0, lasting(if is_short { 10 } else { 1000 }, cpu(1)), 1);
        cluster.settle();
        if is_short {
            cluster.running.rotate_right(1);
            cluster.complete_one();
        }
    }
    assert_eq!((cluster.completed, cluster.running.len()), (n, 1));
}
