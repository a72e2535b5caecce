//! Pod and node lists.

use bytesize::MIB;
use loomyard_core::{LabelRule, Resources};

use crate::{assert_refused, load, load_with_nodes};

pub const PODS: &str = "\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time
half,2000,1024,1,500,,BE,100,160,110
pair,8000,4096,2,1000,T4|A10,LS,130,150,
none,500,0,0,0,,LS,90,95,90
";

pub const NODES: &str = "\
sn,cpu_milli,memory_mib,gpu,model
big,64000,262144,2,T4
plain,32000,1024,0,
";

#[test]
fn pods_become_apps_of_one_task() {
    let workload = load(PODS).unwrap();
    let pods = workload.apps().iter().map(|app| {
        let stage = &app.stages[0];
        (app.submit_ms, stage.tasks.get(0).duration_ms, stage.size.amounts().to_vec())
    });
    assert_eq!(
        pods.collect::<Vec<_>>(),
        [
            (10_000, 50_000, vec![2000, 1024 * MIB, 500]),
            (40_000, 20_000, vec![8000, 4096 * MIB, 2000]),
            (0, 5_000, vec![500]),
        ]
    );
    let pair = &workload.apps()[1].stages[0];
    assert_eq!(pair.class.requires, [LabelRule::one_of("model", ["A10", "T4"])]);
    assert!(workload.resources.is_device(2) && !workload.untimed);
}

#[test]
fn nodes_have_devices_and_a_model() {
    let nodes = load_with_nodes(PODS, NODES).unwrap().nodes;
    assert_eq!(nodes[0].capacity, Some(Resources::from(vec![64_000, 262_144 * MIB, 2000])));
    assert_eq!(nodes[0].labels["model"], "T4");
    assert!(nodes[1].labels.is_empty());
}

#[test]
fn a_list_without_times_is_marked() {
    assert!(load("name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,0,0\n").unwrap().untimed);
}

#[test]
fn spreadsheet_habits_change_nothing() {
    let (header, rows) = PODS.split_once('\n').unwrap();
    let saved = [
        PODS.replace(',', ";"),
        PODS.replace(',', "\t"),
        PODS.replace(',', " , "),
        PODS.replace('\n', "\r\n"),
        PODS.replace('\n', "\r"),
        PODS.replace('\n', ",,\n\n,,,\n"),
        PODS.replace(",110", ",110.0"),
        PODS.replace("8000", "8e+03").replace("4096", "4.096E3"),
        PODS.trim_end().to_owned(),
        format!("\"Pods, 2023\r\n\r\n{PODS}"),
        format!("{}\n{rows}{header}\n", header.to_uppercase().replace('_', " ")),
    ];
    for text in saved {
        assert_eq!(load(&text).unwrap(), load(PODS).unwrap(), "{text}");
    }
}

#[test]
fn faults_are_placed_on_their_line() {
    let cases = [
        ("8000", "8.000", 3, "`cpu_milli` is `8.000`"),
        ("8000", "-1", 3, "`cpu_milli` is `-1`"),
        ("8000", "8,000", 3, "this row has 11"),
        ("8000", "8e-03", 3, "`cpu_milli` is `8e-03`"),
        ("none", "Grand Total:", 4, "row of totals"),
        ("4096", "", 3, "`memory_mib` is empty"),
        ("2,1000", "2,500", 3, "1000 for several"),
        ("90,95,90", "90,80,90", 4, "before it starts"),
        ("none,500", "none,0", 4, "asks for nothing"),
        (",LS,90,95,90\n", "", 4, "cut off"),
        ("num_gpu", "gpus", 1, "no column `num_gpu`"),
        ("qos", "name", 1, "two columns"),
    ];
    for (from, to, line, cause) in cases {
        let text = PODS.replacen(from, to, 1);
        assert_refused(load(&text), Some(line), cause);
        assert_refused(load(text.replace('\n', "\r\n\r\n")), Some(2 * line - 1), cause);
    }
    assert_refused(load(PODS.replace("half", "\"half")), Some(4), "Close the quote");
}

#[test]
fn an_endless_row_is_refused() {
    assert_refused(
        load(format!("{PODS}{}", "x".repeat(3 << 20))),
        Some(5),
        "longer than the limit",
    );
}
