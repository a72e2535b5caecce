//! Tables of jobs, and what Slurm's `sacct` prints.

use loomyard_sim::workload::Workload;
use loomyard_sim::{SimConfig, trace};

use crate::{assert_refused, file, load, load_with_nodes};

const JOBS: &str = "\
job_id,submit_time,duration,cpus,memory_mb,gpus,user
a,100,3600,4,16384,1,ann
b,400,5400,8,32768,2,bo
";

const SACCT: &str = "\
JobID|JobName|User|Partition|Submit|Start|End|Elapsed|Timelimit|NNodes|AllocCPUS|ReqMem|AllocTRES|State
7|train|ann|gpu|2024-03-01T09:00:00|2024-03-01T10:00:00|2024-03-02T12:00:00|1-02:00:00|2-00:00:00|2|16|4Gc|billing=16,cpu=16,gres/gpu:a100=4,mem=64G,node=2|COMPLETED
7.batch|batch|||2024-03-01T10:00:00|2024-03-01T10:00:00|2024-03-02T12:00:00|1-02:00:00||1|8||cpu=8,mem=32G,node=1|COMPLETED
7.0|python|||2024-03-01T10:00:00|2024-03-01T10:00:00|2024-03-02T12:00:00|1-02:00:00||2|16||cpu=16,node=2|COMPLETED
8_1|sweep|bo|cpu|2024-03-01T09:00:30|2024-03-01T09:00:30|Unknown|05:30|UNLIMITED|1|2|500Mc||RUNNING
8_1.extern|extern|||2024-03-01T09:00:30|2024-03-01T09:00:30|Unknown|05:30||1|2|||RUNNING
9|never|bo|cpu|2024-03-01T08:00:00|None|2024-03-01T08:05:00|00:00:00|Partition_Limit|1|0|0?||CANCELLED by 1001
";

fn load_with(table: &str, columns: &[&str]) -> Result<Workload, trace::TraceError> {
    let columns = Vec::from_iter(columns.iter().map(|column| column.parse().unwrap()));
    trace::load_for(file(table).path(), None, &SimConfig::default(), &columns)
}

/// A line for each stage.
fn stages(workload: &Workload) -> Vec<String> {
    let stages =
        workload.apps().iter().flat_map(|app| app.stages.iter().map(move |own| (app, own)));
    let lines = stages.map(|(app, stage)| {
        let (tasks, size) = (stage.tasks.len(), workload.resources.describe(&stage.size));
        let (submit, duration) = (app.submit_ms / 1000, stage.tasks.get(0).duration_ms / 1000);
        format!("{} at {submit} for {duration}: {tasks} x {size}", app.name)
    });
    lines.collect()
}

#[test]
fn a_table_is_read_by_its_header_and_gets_a_cluster_that_holds_it() {
    let workload = load(JOBS).unwrap();
    assert_eq!(
        stages(&workload),
        [
            "a at 0 for 3600: 1 x 4 cpu, 16GiB memory, 1 gpu",
            "b at 300 for 5400: 1 x 8 cpu, 32GiB memory, 2 gpu"
        ]
    );
    assert_eq!(workload.apps()[1].user.as_deref(), Some("bo"));
    let said = workload.assumptions.join("\n");
    for part in [
        "`duration` for duration (seconds)",
        "`memory_mb` for memory (MiB)",
        "2 nodes of 8 cpu, 32GiB memory, 2 gpu",
        "3 GPUs in all, and hold 14,400 GPU-seconds",
    ] {
        assert!(said.contains(part), "{part} is not in {said}");
    }
}

#[test]
fn the_way_that_a_table_was_saved_changes_nothing() {
    let submitted = |first, second| {
        JOBS.replace(",100,", &format!(",{first},")).replace(",400,", &format!(",{second},"))
    };
    let lasting = |first, second| JOBS.replace("3600", first).replace("5400", second);
    for text in [
        JOBS.replace(',', "\t"),
        JOBS.replace(',', ";").replace("3600", "3600,0").replace("32768", "32.768,00"),
        format!("Jobs, March 2024\n\n{}", JOBS.replace('\n', "\r\n\r\n")),
        JOBS.replace(
            "job_id,submit_time,duration,cpus,memory_mb,gpus",
            "Name,Arrival (s),RunTime,Cores,Mem [MiB],GPU",
        ),
        JOBS.replace("memory_mb", "memory").replace("16384", "16G").replace("32768", "32 GiB"),
        JOBS.replace("memory_mb", "mem_per_cpu_gb").replace("16384", "4").replace("32768", "4"),
        lasting("1", "1.5").replace("duration", "duration_hours"),
        lasting("3700", "5800").replace("duration", "end_time"),
        lasting("01:00:00", "0-01:30:00"),
        lasting("0 days 01:00:00", "1h 30m"),
        lasting("PT1H", "90 min"),
        submitted("2024-03-01 23:58:00", "2024-03-02 00:03:00"),
        submitted("2024-03-01T09:00:00Z", "2024-03-01T11:05:00+02:00"),
        submitted("12/03/2024 23:58", "13/03/2024 00:03"),
        submitted("3/12/2024 11:58 PM", "3/13/2024 12:03 AM"),
        submitted("01.03.2024 09:00", "1 Mar 2024 09:05:00"),
        submitted("1709283600", "1709283900.0"),
    ] {
        assert_eq!(stages(&load(&text).unwrap()), stages(&load(JOBS).unwrap()), "{text}");
    }
}

#[test]
fn what_is_unclear_is_named_and_a_flag_settles_it() {
    let dated = JOBS.replace(",100,", ",01/03/2024 23:58,").replace(",400,", ",02/03/2024 00:03,");
    let in_epoch_ms = JOBS.replace(",100,", ",1709283600000,").replace(",400,", ",1709283900000,");
    let clocks = JOBS.replace("3600", "1:00").replace("5400", "1:30");
    let twice = JOBS.replace("user\n", "runtime\n");
    for (text, line, cause, flag) in [
        (
            JOBS.replace("memory_mb", "mem"),
            2,
            "`mem` is `16384`. Its unit is unclear",
            "memory=mem:MiB",
        ),
        (JOBS.replace("duration", "time"), 1, "If it is one of `time`", "duration=time"),
        (twice, 1, "`duration` and `runtime` could each", "duration=duration"),
        (dated, 2, "the day or the month", "submit=submit_time:dmy"),
        (clocks, 2, "hours or minutes", "duration=duration:h"),
        (in_epoch_ms, 2, "`duration` is `3600`. Its unit is unclear", "duration=duration:s"),
    ] {
        assert_refused(load(&text), Some(line), cause);
        assert_eq!(
            stages(&load_with(&text, &[flag]).unwrap()),
            stages(&load(JOBS).unwrap()),
            "{flag}"
        );
    }
}

#[test]
fn plain_numbers_are_not_taken_for_seconds_when_they_may_be_something_else() {
    let in_days = "submit,duration_s\n45352.25,60\n45352.5,60\n";
    assert_refused(load(in_days), Some(2), "a spreadsheet's date");
    let workload = load_with(in_days, &["submit=submit:d"]).unwrap();
    assert_eq!(workload.apps()[1].submit_ms, 6 * 3_600_000);
    assert_refused(load("submit_ms,end\n5,9\n"), Some(2), "`end` is `9`. Its unit is unclear");
    let cancelled =
        load("submit,start,end\n1700000000,0,1700000009\n1700000000,1700000002,1700000009\n");
    assert_eq!(stages(&cancelled.unwrap()), ["job-2 at 0 for 7: 1 x 1 cpu"]);
}

#[test]
fn faults_are_placed_on_their_line() {
    for (from, to, line, cause) in [
        ("5400", "soon", 3, "`duration` is `soon`"),
        ("5400", "-5", 3, "`duration` is `-5`"),
        ("5400", "\"5,400\"", 3, "a fraction or thousands"),
        ("5400", "1e300", 3, "Check its unit"),
        (",400,", ",2024-03-01,", 3, "mix dates and numbers"),
        (",400,", ",,", 3, "no submit time"),
        (",2,bo", ",V100,bo", 3, "--column gpus="),
        (",2,bo", ",1.5,bo", 3, "a fraction of one GPU"),
        (",2,bo", ",1e15,bo", 3, "the limit is 100,000. Check its units"),
        ("b,400", "Total,400", 3, "row of totals"),
        ("user\n", "cpus\n", 1, "two columns are called `cpus`"),
    ] {
        assert_refused(load(JOBS.replacen(from, to, 1)), Some(line), cause);
    }
    assert_refused(load_with(JOBS, &["cpus=width"]), Some(1), "no column is called `width`");
    assert_refused(load_with(crate::rumen::TRACE, &["cpus=width"]), None, "Leave it out");
}

#[test]
fn a_table_with_a_header_is_not_swim_whatever_its_columns_are_called() {
    let table =
        JOBS.replace("job_id,submit_time,duration,cpus,memory_mb,gpus,user", "c,d,e,f,g,h,i");
    assert_refused(load(&table), Some(1), "--column submit=HEADER");
    assert_refused(
        load(format!("Saved, 1, 2\n{}", table.replace(",i", ",9i"))),
        Some(2),
        "--column",
    );
    let flags = ["name=c", "submit=d", "duration=e", "cpus=f", "memory=g:MiB", "gpus=h"];
    assert_eq!(stages(&load_with(&table, &flags).unwrap()), stages(&load(JOBS).unwrap()));
}

#[test]
fn slurms_steps_are_not_jobs_and_its_pending_jobs_are_skipped() {
    let workload = load(SACCT).unwrap();
    assert_eq!(
        stages(&workload),
        [
            "7 at 0 for 93600: 2 x 8 cpu, 32GiB memory, 2 gpu",
            "8_1 at 30 for 330: 1 x 2 cpu, 1000MiB memory"
        ]
    );
    let app = &workload.apps()[0];
    assert_eq!((&*app.queue, app.stages[0].estimate_ms), ("gpu", Some(172_800_000)));
    assert_eq!(workload.totals().skipped_apps, 1);
    assert!(workload.assumptions.iter().any(|line| line.ends_with("left out: 3 rows.")));
    assert_refused(
        load("JobID|JobName|Partition|AllocCPUS\n1|a|p|2\n"),
        Some(1),
        "sacct --format=",
    );
}

#[test]
fn a_job_larger_than_a_node_is_divided_with_its_gpus_whole() {
    let table = "name,submit,duration,cpus,gpus\nwide,0,60,10,9\n";
    assert_eq!(
        stages(&load(table).unwrap()),
        ["wide at 0 for 60: 1 x 5 cpu, 4 gpu", "wide at 0 for 60: 1 x 5 cpu, 5 gpu"]
    );
    let nodes = "sn,cpu_milli,memory_mib,gpu\nsmall,64000,1000,2\nlarge,64000,1000,4\n";
    assert_eq!(
        stages(&load_with_nodes(table, nodes).unwrap()),
        ["wide at 0 for 60: 3 x 3.334 cpu, 3 gpu"]
    );
}

#[test]
fn the_parts_of_a_job_are_one_gang_and_a_limit_that_means_none_is_no_estimate() {
    let table = "submit,duration,gpus,time_limit_min\n0,60,9,2\n0,60,16,0\n0,60,8,4294967295\n";
    let workload = load(table).unwrap();
    let stages = workload.apps().iter().flat_map(|app| &app.stages);
    let terms =
        stages.map(|own| (own.gang.as_ref().map(|gang| gang.name.as_deref()), own.estimate_ms));
    let uneven = (Some(Some("job")), Some(120_000));
    assert_eq!(Vec::from_iter(terms), [uneven, uneven, (Some(None), None), (None, None)]);
}

#[test]
fn a_made_up_cluster_is_kept_busy_unless_the_settings_shape_it() {
    let rows = (0..100).map(|job| format!("{},1000,4\n", 10 * job));
    let table = format!("submit,duration,cpus\n{}", String::from_iter(rows));
    // 100 jobs of 1,000 s within 1,990 s need 50.3 nodes, and 62.8 at a load of 0.8.
    assert_eq!(load(&table).unwrap().nodes.len(), 63);
    let node_size = Some([("cpu".to_owned(), 2)].into_iter().collect());
    let settings = SimConfig { nodes: Some(5), node_size, ..SimConfig::default() };
    let workload = trace::load_for(file(table).path(), None, &settings, &[]).unwrap();
    assert_eq!((workload.nodes.len(), workload.totals().tasks), (5, 200));
}

#[test]
fn steps_are_told_from_jobs_whatever_the_other_columns_are() {
    let barred =
        "JobID|JobName|Submit|End|NCPUS\n7|a|0|60|8\n7.batch|batch|0|60|8\n7.0|py|0|60|8\n";
    let unsorted = "job_id,submit,end,cpus\n7.0,0,60,8\n7.extern,0,60,8\n7,0,60,8\n";
    let by_name =
        "JobName|User|Submit|Elapsed|NCPUS\n7|ann|0|01:00|8\nbatch||0|01:00|8\npy||0|01:00|8\n";
    for text in [barred, &barred.replace('|', ","), unsorted, by_name] {
        assert_eq!(stages(&load(text).unwrap()), ["7 at 0 for 60: 1 x 8 cpu"], "{text}");
    }
    assert_eq!(
        stages(&load_with(barred, &["name=JobName"]).unwrap()),
        ["a at 0 for 60: 1 x 8 cpu"]
    );
    assert_refused(load(by_name.replace("User", "State")), Some(3), "--allocations");
}

#[test]
fn slurms_conventions_hold_only_in_its_own_tables() {
    let floats = load("jobid,submit,elapsed\n1.0,0,60\n2.0,5,60\n").unwrap();
    assert_eq!(stages(&floats), ["1.0 at 0 for 60: 1 x 1 cpu", "2.0 at 5 for 60: 1 x 1 cpu"]);
    assert_refused(
        load("JobID,partition,submit,duration\n1,p,0,1:30\n"),
        Some(2),
        "hours or minutes",
    );
}

#[test]
fn sizes_are_the_whole_of_what_a_job_held() {
    for (headers, cells, size) in [
        ("ReqTRES|AllocCPUS", "cpu=1,mem=4G|64", "1 x 64 cpu, 4GiB memory"),
        ("AllocTRES", "cpu=4,gres/gpu:a100=2,gres/gpu:v100=1", "1 x 4 cpu, 3 gpu"),
        ("AllocTRES", "cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=8G", "1 x 4 cpu, 2 gpu"),
        ("gres", "gpu:a100:2(IDX:0,1),gres/gpu:v100", "1 x 3 gpu"),
        ("gres|nodes", "gres:gpu:4|2", "2 x 4 gpu"),
        ("ngpu|mem_per_gpu", "4|8G", "1 x 32GiB memory, 4 gpu"),
        ("nodes", "128", "128 x 1 cpu"),
        ("n_cpu|gpus|mem", "2|<NA>|#N/A", "1 x 2 cpu"),
    ] {
        let workload = load(format!("JobID|Submit|Elapsed|{headers}\n1|0|01:00|{cells}\n"));
        assert_eq!(stages(&workload.unwrap()), [format!("1 at 0 for 60: {size}")], "{cells}");
    }
    let pending = load("JobID|Submit|Elapsed|NNodes\n1|0|01:00|1\n2_[1-9%5]|0|00:00:00|1-4\n");
    assert_eq!(pending.unwrap().totals().skipped_apps, 1);
}

#[test]
fn the_start_of_1970_among_recent_times_means_never() {
    for text in [
        "name,submit,start,end\na,2024-03-01 09:00,1970-01-01 01:00,2024-03-01 09:10\nb,2024-03-01 09:00,2024-03-01 09:00,2024-03-01 09:01\n",
        "name,start,end\na,0,1700000060\nb,1700000000,1700000060\n",
        "name,start,end\na,1700000000,0\nb,1700000000,1700000060\n",
    ] {
        assert_eq!(stages(&load(text).unwrap()), ["b at 0 for 60: 1 x 1 cpu"], "{text}");
    }
    assert_refused(load("submit,duration\n0,60\n1700000000,60\n"), Some(2), "no submit time");
}

#[test]
fn times_that_look_like_other_numbers_are_read_rightly_or_refused() {
    for (header, first, second) in [
        ("submit", "202403010959", "202403011000"),
        ("submit", "20240301095900", "20240301100000"),
        ("submit_ts", "1709283600000", "1709283660000"),
        ("submit", "2024-03-01 09:00:00 +02:00", "2024-03-01 07:01:00 +0000"),
    ] {
        let workload =
            load(format!("{header},duration\n{first},1.02:00:00\n{second},00:00:01.5\n"));
        assert_eq!(
            stages(&workload.unwrap()),
            ["job-1 at 0 for 93600: 1 x 1 cpu", "job-2 at 60 for 1: 1 x 1 cpu"]
        );
    }
    assert_refused(load("submit,duration\n20240301,60\n20240302,60\n"), Some(2), "could be a date");
    assert_refused(load("submit,duration_ms\n0,9\n60000,9\n"), Some(3), "Its unit is unclear");
    let in_minutes = "start,end,duration\n2024-03-01 09:00,2024-03-01 11:00,120\n";
    assert_refused(load(in_minutes), Some(2), "--column 'duration=duration:min'");
    for workload in
        [load_with(in_minutes, &["duration=duration:min"]), load(in_minutes.replace("120", "7190"))]
    {
        assert!(workload.unwrap().apps()[0].stages[0].tasks.get(0).duration_ms >= 7_190_000);
    }
    let by_day = load("submit_date,duration\n2024-03-01,60\n2024-03-02,60\n").unwrap();
    assert!(by_day.assumptions.iter().any(|line| line.contains("whole days")));
}

#[test]
fn a_partition_keeps_its_jobs_when_another_is_named_below_it() {
    let workload = load("submit,duration,partition\n0,9,gpu.large\n1,9,gpu\n2,9,all.q\n").unwrap();
    let queues = Vec::from_iter(workload.apps().iter().map(|app| &*app.queue));
    assert_eq!(queues, ["gpu.large", "gpu.default", "all.q"]);
}

#[test]
fn sacct_in_fixed_widths_is_told_its_flag() {
    assert_refused(
        load("JobID      Elapsed \n------- ---------- \n1         01:00:00 \n"),
        None,
        "--parsable2",
    );
}
