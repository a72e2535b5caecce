//! Both schedulers on the same synthetic nodes, one after the other, each in a new control plane.

use std::fs::read_to_string;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::plane::{OURS, Plane, Process, STOCK, eventually, pod};

const PODS: usize = 3000;

fn cpu_seconds(Process(child): &Process) -> f64 {
    let stat = read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
    stat.rsplit_once(')')
        .unwrap()
        .1
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

fn resident_mib(Process(child): &Process) -> u64 {
    let status = read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    status
        .split("VmRSS:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

/// The scheduler is paused while the pods are made, and timed from when it goes on.
fn measure(plane: &Plane, name: &str, process: &Process) -> Value {
    let signal = |signal: &str| {
        let line = format!("kill -{signal} {}", process.0.id());
        assert!(std::process::Command::new("sh").args(["-c", &line]).status().unwrap().success());
    };
    let warming = pod("warming", name, "100m");
    plane.add_pod(&warming);
    plane.node_of(&warming);
    signal("STOP");
    plane.create_all(
        "namespaces/default/pods",
        (0..PODS).map(|n| pod(&format!("p{n}"), name, format!("{}m", 100 * (1 + n % 8)))),
    );
    let (start, cpu) = (Instant::now(), cpu_seconds(process));
    signal("CONT");
    plane.await_all_bound();
    let seconds = start.elapsed().as_secs_f64();
    // Events are part of the cost of a pod, and trail the binds.
    eventually("quiet", || {
        let before = cpu_seconds(process);
        std::thread::sleep(Duration::from_secs(1));
        (cpu_seconds(process) - before < 0.025).then_some(())
    });
    let cpu_ms = 1000.0 * (cpu_seconds(process) - cpu) / PODS as f64;
    json!({"scheduler": name, "pods_per_second": (PODS as f64 / seconds).round(), "cpu_ms_per_pod": cpu_ms, "resident_mib": resident_mib(process)})
}

#[test]
#[ignore = "a benchmark: tests/kubernetes/run figures"]
fn beside_kube_scheduler() {
    for nodes in [500, 5000] {
        for name in [STOCK, OURS] {
            let plane = Plane::start();
            plane.add_nodes(nodes, 32);
            let process = if name == OURS {
                plane.leader("--lease-seconds 3600").process
            } else {
                plane.stock_scheduler()
            };
            println!("{nodes} nodes: {}", measure(&plane, name, &process));
            assert!(plane.list("pods").iter().all(|pod| pod["spec"]["nodeName"].is_string()));
        }
    }
}
