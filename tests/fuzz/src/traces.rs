//! The trace readers. An input is a trace and then, after any form feed, a file of nodes.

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
    let files = Vec::from_iter(input.splitn(2, |byte| *byte == b'\x0c').map(file));
    // Few nodes are made up, since that takes longer than the reading.
    let settings = SimConfig { nodes: Some(4), ..SimConfig::default() };
    match trace::load_for(files[0].path(), files.get(1).map(NamedTempFile::path), &settings, &[]) {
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
}

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("there is a folder for temporary files");
    file.write_all(bytes).expect("it has room");
    file
}
