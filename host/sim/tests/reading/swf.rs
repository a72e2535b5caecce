//! Logs in the Standard Workload Format.

use loomyard_core::CPU;
use loomyard_sim::workload::Workload;
use loomyard_sim::{SimConfig, trace};

use crate::{assert_refused, file, load, load_with_nodes};

const HEADER: &str = "; Computer: a made-up one\n; MaxProcs: 8\n";
const JOBS: &str = "\
1  0 5 100 4 -1 -1  2 300 -1 1  7 1 -1 -1 -1 -1 -1
2 10 0  50 3 -1 -1 -1  -1 -1 1 -1 1 -1 -1 -1 -1 -1
";

fn log() -> String {
    format!("{HEADER}{JOBS}")
}

fn job(number: u32, run: i64, width: i64, limit: i64, queue: i64) -> String {
    format!("{number} 20 0 {run} {width} -1 -1 {width} {limit} -1 1 1 1 -1 {queue} -1 -1 -1\n")
}

fn load_for(
    log: &str,
    settings: &SimConfig,
    columns: &[&str],
) -> Result<Workload, trace::TraceError> {
    let columns = Vec::from_iter(columns.iter().map(|column| column.parse().unwrap()));
    trace::load_for(file(log).path(), None, settings, &columns)
}

fn settings(nodes: Option<usize>, cpus: Option<u64>) -> SimConfig {
    let node_size = cpus.map(|cpus| [("cpu".to_owned(), cpus)].into_iter().collect());
    SimConfig { nodes, node_size, ..SimConfig::default() }
}

/// A line for each stage, with times in seconds.
fn stages(workload: &Workload) -> Vec<String> {
    let stages =
        workload.apps().iter().flat_map(|app| app.stages.iter().map(move |own| (app, own)));
    let lines = stages.map(|(app, stage)| {
        assert!(stage.gang.is_some());
        let (tasks, size) = (stage.tasks.len(), workload.resources.describe(&stage.size));
        let [submit, run, estimate] =
            [app.submit_ms, stage.tasks.get(0).duration_ms, stage.estimate_ms.unwrap()]
                .map(|ms| ms / 1000);
        format!("{} at {submit} for {run} of {estimate}: {tasks} x {size}", app.name)
    });
    lines.collect()
}

/// How many nodes there are, and the processors of each.
fn machine(workload: &Workload) -> (usize, u64) {
    (workload.nodes.len(), workload.nodes[0].capacity.as_ref().unwrap().get(CPU) / 1000)
}

#[track_caller]
fn assert_assumes(workload: &Workload, part: &str) {
    assert!(
        workload.assumptions.iter().any(|line| line.contains(part)),
        "{:?}",
        workload.assumptions
    );
}

#[test]
fn a_job_is_a_gang_as_wide_and_as_long_as_it_asked_or_else_as_it_ran() {
    let workload = load(log()).unwrap();
    assert_eq!(
        stages(&workload),
        ["1 at 0 for 100 of 300: 2 x 1 cpu", "2 at 10 for 50 of 50: 3 x 1 cpu"]
    );
    let users = Vec::from_iter(workload.apps().iter().map(|app| app.user.as_deref()));
    assert_eq!(users, [Some("7"), None]);
    let totals = workload.totals();
    assert_eq!([totals.apps, totals.tasks, totals.skipped_apps], [2, 5, 0]);
}

#[test]
fn the_header_gives_the_machine() {
    for (header, wanted) in [
        ("; MaxProcs: 8", (8, 1)),
        ("; MaxNodes: 6", (6, 1)),
        ("; MaxNodes: 2\n; MaxProcs: 8", (2, 4)),
        ("; MaxNodes: 3\n; MaxProcs: 8", (8, 1)),
        ("; MaxNodes: 6\n; MaxProcs: -1", (6, 1)),
        (";maxprocs:8 (6 batch, 2 interactive)\n; MaxProcs: 8", (8, 1)),
    ] {
        assert_eq!(machine(&load(format!("{header}\n{JOBS}")).unwrap()), wanted, "{header}");
    }
    assert_refused(load(JOBS), None, "Add a line such as `; MaxProcs: 128`");
    assert_refused(load(log().replace(": 8", ": 1,024")), Some(2), "`MaxProcs` is `1,024`");
    assert_refused(load(log().replace(": 8", ": 0")), Some(2), "`MaxProcs` is `0`");
    assert_refused(load(format!("{}; MaxProcs: 9\n", log())), Some(5), "another value");
}

#[test]
fn the_settings_or_a_nodes_file_replace_the_machine() {
    for (nodes, cpus, wanted) in
        [(Some(5), None, (5, 1)), (None, Some(3), (3, 3)), (Some(2), Some(16), (2, 16))]
    {
        assert_eq!(machine(&load_for(&log(), &settings(nodes, cpus), &[]).unwrap()), wanted);
    }
    let nodes = "sn,cpu_milli,memory_mib,gpu\na,2000,1000,0\n";
    let workload = load_with_nodes(JOBS, nodes).unwrap();
    assert_eq!((machine(&workload), workload.totals().skipped_apps), ((1, 2), 1));
    assert_refused(load_with_nodes(JOBS, &nodes.replace("2000", "500")), None, "a whole CPU");
}

#[test]
fn line_ends_spacing_comments_and_further_fields_change_nothing() {
    let wanted = load(log()).unwrap();
    for text in [
        log().replace('\n', "\r\n"),
        log().replace('\n', "\r"),
        log().replace(' ', "\t"),
        log().trim_end().into(),
        format!("\u{feff}\n{}", log()),
        format!("{HEADER}{}", JOBS.replace('\n', " ; checked\n;\n")),
        format!("{HEADER}{}", JOBS.replace('\n', " 0.5 9\n")),
        log().replace(" 100 ", " 100.00 ").replace(" 7 ", " 7.0 "),
    ] {
        assert_eq!(load(&text).unwrap(), wanted, "{text}");
    }
    assert_eq!(load([b"; Site: Link\xf6ping\n", log().as_bytes()].concat()).unwrap(), wanted);
}

#[test]
fn jobs_that_cannot_run_are_skipped_and_a_run_is_cut_at_its_estimate() {
    let odd = [(0, 1, 60), (-1, 1, 60), (10, 0, 60), (10, -1, 60), (10, 9, 60), (90, 8, 60)];
    let odd = Vec::from_iter(odd.map(|(run, width, limit)| job(3, run, width, limit, -1)));
    let workload = load(format!("{HEADER}{}", odd.concat())).unwrap();
    assert_eq!(stages(&workload), ["3 at 20 for 60 of 60: 8 x 1 cpu"]);
    assert_eq!(workload.totals().skipped_apps, 5);
    for part in ["no width are skipped: 4 jobs", "machine are skipped: 1 job", "cut there: 1 job"] {
        assert_assumes(&workload, part);
    }
    assert_refused(load(format!("{HEADER}{}", odd[..5].concat())), None, "no job to run (5 had");
    assert_refused(load(HEADER), None, "no job to run (0 had");
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_field() {
    for (from, to, line, cause) in [
        (" 100 ", " 1:40 ", 3, "field 4, the run time, is `1:40`"),
        (" 100 ", " NaN ", 3, "field 4, the run time, is `NaN`"),
        (" 100 ", " 1e30 ", 3, "the run time"),
        (" 50 3 ", " 50 2.5 ", 4, "field 5, the processors given, is `2.5`. Give a whole number"),
        (" 50 3 ", " 50 ", 4, "a job has 18 fields, and this line has 17"),
        (" 50 3 ", " 50 3 3 ", 4, "a job has 18 fields, and this line has 19"),
        ("2 10 ", "2 -1 ", 4, "has no submit time"),
        ("2 10 ", "Total 10 ", 4, "field 1, the job's number, is `Total`"),
    ] {
        let text = log().replacen(from, to, 1);
        assert_refused(load(&text), Some(line), cause);
        assert_refused(load(text.replace('\n', "\r\n")), Some(line), cause);
    }
    assert_refused(load(&log()[..log().len() - 10]), Some(4), "cut");
}

#[test]
fn queues_are_kept_unless_the_column_is_dropped() {
    let log = format!("{HEADER}{}{}", job(1, 10, 1, 60, 2), job(2, 10, 1, 60, -1));
    let queues = |columns| {
        let workload = load_for(&log, &SimConfig::default(), columns).unwrap();
        Vec::from_iter(workload.apps().iter().map(|app| app.queue.to_string()))
    };
    assert_eq!(queues(&[]), ["2", "default"]);
    assert_eq!(queues(&["queue="]), ["default", "default"]);
    assert_assumes(&load(&log).unwrap(), "--column queue=");
    assert_refused(load_for(&log, &SimConfig::default(), &["user=who"]), None, "SWF log");
}

#[test]
fn a_large_log_has_wide_tasks() {
    let jobs = String::from_iter((1..=20).map(|number| job(number, 10, 60_001, 60, -1)));
    let log = format!("; MaxProcs: 100000\n{jobs}");
    let workload = load(&log).unwrap();
    assert_eq!((machine(&workload), workload.totals().tasks), ((1, 100_000), 20));
    assert_eq!(stages(&workload)[0], "1 at 20 for 10 of 60: 1 x 60001 cpu");
    assert_assumes(&workload, "each job is one task");

    let workload = load_for(&log, &settings(None, Some(10_000)), &[]).unwrap();
    assert_eq!(
        stages(&workload)[..2],
        ["1 at 20 for 10 of 60: 6 x 10000 cpu", "1 at 20 for 10 of 60: 1 x 1 cpu"]
    );
    let [whole, rest] = &workload.apps()[0].stages[..] else { panic!() };
    assert!(whole.gang == rest.gang && whole.gang.as_ref().unwrap().name.is_some());
}

#[test]
fn a_node_is_never_given_more_tasks_than_it_may_hold() {
    let log = format!("; MaxProcs: 2000000\n{}", job(1, 10, 70_000, 60, -1));
    assert_eq!(stages(&load(log).unwrap()), ["1 at 20 for 10 of 60: 1 x 70000 cpu"]);
}
