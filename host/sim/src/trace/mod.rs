//! Trace files. The format is recognised from the content, and files are read as streams.

mod error;
mod format;
mod input;
mod json;
mod kubectl;
mod loomyard;
mod openb;
mod rumen;
mod sls;
mod spark;
mod swim;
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
    load_for(trace, nodes, None)
}

/// As [`load`]. A trace whose replicas are modelled gets this many nodes if no file lists them.
pub fn load_for(
    trace: &Path,
    nodes: Option<&Path>,
    node_count: Option<usize>,
) -> Result<Workload, TraceError> {
    let (mut workload, in_trace) = (Workload::default(), |failure: Failure| failure.in_file(trace));
    let outlines = read_apps(trace, &mut workload).map_err(in_trace)?;
    if let Some(nodes) = nodes {
        read_nodes(nodes, &mut workload).map_err(|failure| failure.in_file(nodes))?;
    }
    if !outlines.is_empty() {
        swim::model(&outlines, node_count, &mut workload)
            .map_err(|invalid| in_trace(invalid.into()))?;
    }
    Ok(workload)
}

/// Returns any jobs that cannot be made into apps until the nodes are known.
fn read_apps(path: &Path, workload: &mut Workload) -> Result<Vec<swim::Job>, Failure> {
    let input = Input::open(path)?;
    let format = Format::recognise(&input.head())?;
    match format {
        Format::Loomyard => loomyard::read(input, workload, loomyard::Take::Everything)?,
        Format::RumenTrace => rumen::read_trace(input, workload)?,
        Format::OpenbPods => openb::read_pods(input, workload)?,
        Format::SlsJobs => sls::read_jobs(input, workload)?,
        Format::SparkEvents => spark::read(input, workload)?,
        Format::Kubectl => kubectl::read(input, workload, true)?,
        Format::Swim => return swim::read(input),
        format @ (Format::RumenTopology | Format::OpenbNodes | Format::SlsNodes) => {
            return Err(Problem::NodesAsTrace(format).into());
        }
    }
    match (workload.totals(), workload.nodes.len()) {
        (totals, _) if totals.tasks > 0 => Ok(Vec::new()),
        (totals, 1..) if totals.skipped_apps == 0 => Err(Problem::NodesAsTrace(format).into()),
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
        Format::Kubectl => kubectl::read(input, workload, false)?,
        Format::SlsNodes => sls::read_nodes(input, workload)?,
        format => {
            return Err(Problem::TraceAsNodes(format).into());
        }
    }
    if workload.nodes.is_empty() { Err(Problem::NoNodes.into()) } else { Ok(()) }
}
