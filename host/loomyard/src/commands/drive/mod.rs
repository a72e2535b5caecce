//! `loomyard drive`

mod remote;

use std::time::Instant;

use anyhow::Result;
use loomyard_sim::summary::{Localities, Tasks, Unplaced};
use serde::Serialize;

use super::daemon::Daemon;
use super::replay::Source;
use super::{Common, number_within};
use crate::progress::Progress;
use crate::show::{count, labelled, replayed, unplaced};
use remote::Connection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// How many times faster than the trace's own time to go. The daemon's timers keep real time
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = number_within(0.01, 1e9, "20"))]
    speed: f64,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Serialize)]
struct Driven {
    tasks: Tasks,
    locality: Localities,
    unplaced: Vec<Unplaced>,
    /// Containers that the apps were handed.
    grants: u64,
    /// Calls that failed for good, and notices that were lost or doubled.
    errors: u64,
    /// Calls that were repeated because the daemon was away or overloaded.
    retries: u64,
    seconds: f64,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let config = common.config()?;
        let workload = self.source.read(&config)?;
        let setup = self.source.set_up(&workload, config)?;
        let (start, mut progress) = (Instant::now(), Progress::new(1));
        let mut connection = Connection::open(
            self.daemon.connect()?,
            setup.names(),
            setup.first_arrival_ms(),
            self.speed,
        )?;
        let summary = setup.drive(&mut connection, &mut progress);
        drop(progress);
        let (grants, retries, failure) = connection.close();
        let (summary, failure) = match (summary, failure) {
            (Err(_), Some(failure)) => return Err(failure),
            (summary, failure) => (summary?, failure),
        };

        let driven = Driven {
            tasks: summary.tasks,
            locality: summary.locality,
            unplaced: summary.unplaced,
            grants,
            errors: failure.iter().count() as u64,
            retries,
            seconds: start.elapsed().as_secs_f64(),
        };
        common.print(&driven, || driven.text())?;
        failure.map_or(Ok(()), Err)
    }
}

impl Driven {
    fn text(&self) -> String {
        let Self { tasks, grants, errors, retries, seconds, .. } = self;
        let rows = [
            replayed(tasks),
            ("Grants", format!("{} in {seconds:.1} s", count(*grants))),
            ("Calls", format!("{errors} errors, {retries} retries")),
        ];
        labelled(rows.into_iter().chain(unplaced(&self.unplaced)))
    }
}
