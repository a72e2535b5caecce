//! SWIM workloads: one row for each MapReduce job, with its bytes and nothing of its tasks.

use bytesize::{GIB, MIB};
use loomyard_core::{DEFAULT_QUEUE, Millis, Name, Resources};
use loomyard_experiments::metric::count;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::table::Header;
use super::{Failure, Input, Problem};
use crate::limits;
use crate::workload::{App, Invalid, Node, Stage, Workload, require};

const COLUMNS: [&str; 6] =
    ["job", "submit second", "gap", "input bytes", "shuffle bytes", "output bytes"];
const BLOCK_BYTES: u64 = 64 * MIB;
const REDUCE_BYTES: u64 = GIB;
const START_MS: Millis = 2000;
const BYTES_PER_MS: u64 = 8 * MIB / 1000;
const REPLICAS: usize = 3;
const NODES: usize = 600;
/// An exbibyte.
const MOST_BYTES: u64 = 1 << 60;

pub(super) struct Job {
    name: Name,
    submit_ms: Millis,
    input: u64,
    /// What its reduces read and write. A job with no shuffle has no reduces.
    reduced: u64,
}

impl Job {
    fn maps(&self) -> u64 {
        self.input.div_ceil(BLOCK_BYTES).max(1)
    }

    fn reduces(&self) -> u64 {
        self.reduced.div_ceil(REDUCE_BYTES)
    }
}

pub(super) fn header(head: &str) -> Option<Header> {
    Header::assume(head, &COLUMNS)
}

/// SWIM's files have no header, but someone may have typed in the names of its columns.
pub(super) fn names_its_columns(header: &Header) -> bool {
    let titles = header.titles().iter().skip(3).map(|title| title.to_lowercase());
    titles.zip(["input", "shuffle", "output"]).filter(|(title, word)| title.contains(word)).count()
        == 3
}

pub(super) fn read(input: Input) -> Result<Vec<Job>, Failure> {
    let header = header(&input.head()).ok_or(Problem::Empty)?;
    let (mut jobs, mut tasks, mut maps) = (Vec::new(), 0, 0);
    header.for_each_row(input, |row| {
        let [name, submit, gap, input, shuffle, output] = COLUMNS;
        // The gap is not used, but it is checked, because a table with something else here is not
        // SWIM's.
        row.number(gap, limits::TIME_MS / 1000)?;
        let (shuffle, output) = (row.number(shuffle, MOST_BYTES)?, row.number(output, MOST_BYTES)?);
        let job = Job {
            name: row.text(name)?.into(),
            submit_ms: 1000 * row.number(submit, limits::TIME_MS / 1000)?,
            input: row.number(input, MOST_BYTES)?,
            reduced: if shuffle > 0 { shuffle + output } else { 0 },
        };
        require!(!job.name.is_empty(), "the job has no name. Give it one, or remove the row");
        (tasks, maps) = (tasks + job.maps() + job.reduces(), maps + job.maps());
        Workload::default().check_room(tasks, maps * REPLICAS as u64)?;
        jobs.push(job);
        Ok(())
    })?;
    if jobs.is_empty() { Err(Problem::NoTasks { skipped: 0 }.into()) } else { Ok(jobs) }
}

/// Makes up the tasks, with their data on the workload's nodes or else on `node_count` new ones.
pub(super) fn model(
    jobs: &[Job],
    node_count: Option<usize>,
    workload: &mut Workload,
) -> Result<(), Invalid> {
    if workload.nodes.is_empty() {
        let count = node_count.unwrap_or(NODES).clamp(1, limits::NODES);
        (0..count).try_for_each(|index| workload.add_node(Node::numbered(index)))?;
        workload.assume(format!("No file lists the nodes, so there are {count}."));
    }
    let hosts =
        Vec::from_iter(workload.nodes.iter().filter_map(|node| workload.hosts.find(&node.name)));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let took = |bytes: u64| START_MS + bytes / BYTES_PER_MS;
    for job in jobs {
        let mut map = Stage::map(Resources::new(1000, 2 * GIB));
        for block in 0..job.maps() {
            let replicas = Vec::from_iter(hosts.sample(&mut random, REPLICAS).copied());
            map.tasks.push(took(BLOCK_BYTES.min(job.input - block * BLOCK_BYTES)), &replicas)?;
        }
        let mut reduce = Stage { after: vec![0], ..Stage::reduce(Resources::new(1000, 4 * GIB)) };
        (0..job.reduces())
            .try_for_each(|_| reduce.tasks.push(took(job.reduced / job.reduces()), &[]))?;
        let stages = [map, reduce].into_iter().filter(|stage| !stage.tasks.is_empty()).collect();
        workload.add_app(App::new(job.name.clone(), DEFAULT_QUEUE, job.submit_ms, stages))?;
    }
    workload.start_at_zero();
    let [maps, reduces] =
        [Job::maps, Job::reduces].map(|tasks| count(jobs.iter().map(tasks).sum()));
    workload.assume(format!(
        "SWIM records only bytes, so tasks are modelled: {maps} maps, one for each 64 MiB of input, and \
         {reduces} reduces, one for each GiB that is shuffled and written."
    ));
    workload.assume("Durations are modelled too: 2 s, and 1 s for each 8 MiB. A map needs 1 CPU and 2 GiB, and a reduce 4 GiB.");
    workload.assume("Replicas are modelled: each map's data is on three nodes drawn at random, the same for every seed.");
    Ok(())
}
