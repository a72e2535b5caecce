//! Reading and writing traces.

mod files;
mod jobs;
mod kubectl;
mod openb;
mod own_format;
mod rumen;
mod sls;
mod spark;
mod swf;
mod swim;

use std::io::Write;

use loomyard_sim::trace::{self, TraceError};
use loomyard_sim::workload::Workload;
use tempfile::NamedTempFile;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn load(trace: impl AsRef<[u8]>) -> Result<Workload, TraceError> {
    trace::load(file(trace).path(), None)
}

fn load_with_nodes(trace: &str, nodes: &str) -> Result<Workload, TraceError> {
    trace::load(file(trace).path(), Some(file(nodes).path()))
}

#[track_caller]
fn assert_refused(result: Result<Workload, TraceError>, line: Option<u64>, cause: &str) {
    let error = result.expect_err(cause);
    let message = error.to_string();
    assert!(message.starts_with(error.path.to_str().unwrap()), "{message}");
    assert!(message.contains(cause), "{message}");
    assert_eq!(error.line, line, "{message}");
}
