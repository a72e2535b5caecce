//! Trace files. The format is recognised from the content, and files are read as streams.

mod error;
mod format;
mod input;
mod json;
mod loomyard;
mod openb;
mod rumen;
mod table;

use std::path::Path;

use error::Failure;
pub use error::{Problem, TraceError};
pub use format::Format;
use input::Input;
pub use loomyard::write;

use crate::workload::Workload;

/// Reads a trace, and replaces its nodes with those of another file if one is given.
pub fn load(trace: &Path, nodes: Option<&Path>) -> Result<Workload, TraceError> {
    let mut workload = Workload::default();
    read_apps(trace, &mut workload).map_err(|failure| failure.in_file(trace))?;
    if let Some(nodes) = nodes {
        read_nodes(nodes, &mut workload).map_err(|failure| failure.in_file(nodes))?;
    }
    Ok(workload)
}

fn read_apps(path: &Path, workload: &mut Workload) -> Result<(), Failure> {
    let input = Input::open(path)?;
    match Format::recognise(&input.head())? {
        Format::Loomyard => loomyard::read(input, workload, loomyard::Take::Everything)?,
        Format::RumenTrace => rumen::read_trace(input, workload)?,
        Format::OpenbPods => openb::read_pods(input, workload)?,
        format @ (Format::RumenTopology | Format::OpenbNodes) => {
            return Err(Problem::NodesAsTrace(format).into());
        }
    }
    match (workload.totals(), workload.nodes.len()) {
        (totals, _) if totals.tasks > 0 => Ok(()),
        (totals, 1..) if totals.skipped_apps == 0 => {
            Err(Problem::NodesAsTrace(Format::Loomyard).into())
        }
        (totals, _) => Err(Problem::NoTasks { skipped: totals.skipped_tasks }.into()),
    }
}

fn read_nodes(path: &Path, workload: &mut Workload) -> Result<(), Failure> {
    let input = Input::open(path)?;
    workload.clear_nodes();
    match Format::recognise(&input.head())? {
        Format::Loomyard => loomyard::read(input, workload, loomyard::Take::Nodes)?,
        Format::RumenTopology => rumen::read_topology(input, workload)?,
        Format::OpenbNodes => openb::read_nodes(input, workload)?,
        format @ (Format::RumenTrace | Format::OpenbPods) => {
            return Err(Problem::TraceAsNodes(format).into());
        }
    }
    if workload.nodes.is_empty() { Err(Problem::NoNodes.into()) } else { Ok(()) }
}
