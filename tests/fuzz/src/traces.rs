//! The trace readers. An input is a trace, a file of nodes, a file of signals and the values of
//! `--column`, one a line. Form feeds part them, and all but the trace may be empty or left out.

use std::array::from_fn;
use std::io::Write;

use loomyard_core::Config;
use loomyard_sim::workload::Workload;
use loomyard_sim::{Setup, SimConfig, trace};
use tempfile::NamedTempFile;

pub fn json(input: &[u8]) -> bool {
    input.contains(&b'{') && read(input)
}

pub fn table(input: &[u8]) -> bool {
    !input.starts_with(b"{") && read(input)
}

fn read(input: &[u8]) -> bool {
    let mut parts = input.splitn(4, |byte| *byte == b'\x0c');
    let [apps, nodes, signals, columns] = from_fn(|_| parts.next().unwrap_or_default());
    let [nodes, signals] = [nodes, signals].map(|part| (!part.is_empty()).then(|| file(part)));
    let columns: Result<Vec<_>, _> =
        String::from_utf8_lossy(columns).lines().map(str::parse).collect();
    let Ok(columns) = columns else { return false };
    // Few nodes are made up, since that takes longer than the reading.
    let settings = SimConfig { nodes: Some(4), ..SimConfig::default() };
    let nodes = nodes.as_ref().map(NamedTempFile::path);
    let with_signals = |mut workload| {
        signals.iter().try_for_each(|own| trace::load_signals(own.path(), &mut workload))?;
        Ok(workload)
    };
    match trace::load_for(file(apps).path(), nodes, &settings, &columns).and_then(with_signals) {
        Ok(workload) => {
            check_it_reads_back(&workload);
            Setup::new(&workload, Config::default(), SimConfig::default()).is_ok()
        }
        Err(error) => {
            assert!(!error.to_string().is_empty());
            false
        }
    }
}

/// Loomyard's own reader is the strictest, so this finds what another one let through.
fn check_it_reads_back(workload: &Workload) {
    // More would be slow, and show nothing new.
    if workload.totals().tasks > 50 || workload.nodes.len() > 50 {
        return;
    }
    let mut text = Vec::new();
    trace::write(workload, &mut text).expect("a workload can be written");
    let again = trace::load(file(&text).path(), None).expect("what is written can be read");
    assert_eq!(again.totals().tasks, workload.totals().tasks);
    assert_eq!(again.series(), workload.series());
}

pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("there is a folder for temporary files");
    file.write_all(bytes).expect("it has room");
    file
}
