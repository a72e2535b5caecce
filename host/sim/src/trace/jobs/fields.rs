//! What a table can say of a job, and how headers spell each of those fields.

use std::fmt;
use std::str::FromStr;

use super::units::{self, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Name,
    Submit,
    Start,
    Duration,
    End,
    Estimate,
    Cpus,
    Memory,
    Gpus,
    Nodes,
    User,
    Queue,
    /// Slurm's list of trackable resources, as in `cpu=4,mem=16G,gres/gpu=1`.
    Tres,
}

/// Each field's name for `--column`, and the headers that mean it, as [`key`] spells them. A
/// spelling before a bar is preferred to one after it, and spellings with no bar between them rank
/// equally.
pub const FIELDS: [(Field, &str, &str); 13] = [
    (
        Field::Name,
        "name",
        "jobid | jobidraw | jobnumber | id | job | jobname | name | appid applicationid | app",
    ),
    (
        Field::Submit,
        "submit",
        "submit submittime submitted submittedtime submittedat submitdate submission submissiontime \
         submissiondate arrival arrivaltime | queued queuedat qtime created createdat createtime \
         creationtime | timestamp",
    ),
    (Field::Start, "start", "start starttime started startedat startdate begin begintime"),
    (
        Field::Duration,
        "duration",
        "elapsedraw | duration runtime elapsed elapsedtime executiontime exectime runningtime \
         jobduration wallclock ruwallclock walltimeused usedwalltime",
    ),
    (
        Field::End,
        "end",
        "end endtime ended endedat enddate finish finishtime finished finishedat completiontime completedat",
    ),
    (
        Field::Estimate,
        "estimate",
        "timelimit | timelimitraw | estimate estimatedruntime estimatedduration requestedtime reqtime \
         requestedwalltime reqwalltime walltimereq walltimelimit",
    ),
    (
        Field::Cpus,
        "cpus",
        "alloccpus | ncpus | cpus cpu numcpus numcpu ncpu cpunum cpucount cores numcores ncores cpucores \
         vcpus vcores processors procs nprocs numprocs slots | reqcpus reqcpu requestedcpus \
         cpusreq cpusrequested cpurequest",
    ),
    (
        Field::Memory,
        "memory",
        "memory mem ram | reqmem reqmemory requestedmemory requestedmem memreq memoryreq \
         memoryrequested memoryrequest memrequest",
    ),
    (
        Field::Gpus,
        "gpus",
        "gpus numgpus numgpu ngpus ngpu gpunum gpucount | gpu | reqgpus requestedgpus gpusreq \
         gpusrequested gpurequest | allocgres | reqgres | gres",
    ),
    (Field::Nodes, "nodes", "nnodes | allocnodes | numnodes nodenum nodecount | nodes | reqnodes"),
    (Field::User, "user", "user username | userid | uid | owner"),
    (Field::Queue, "queue", "queue queuename qname | partition | vc virtualcluster | cluster"),
    (Field::Tres, "tres", "alloctres | reqtres | tres"),
];

/// A header with only its letters and digits, in lower case.
pub fn key(header: &str) -> String {
    header.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Whether an amount is for the whole job, each node or each CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Job,
    Node,
    Cpu,
    Gpu,
}

impl Field {
    /// Whether it says when something happened.
    pub fn is_moment(self) -> bool {
        matches!(self, Self::Submit | Self::Start | Self::End)
    }

    /// How well a header spells this field, from 0 for the best, and what it says of its amounts.
    pub fn spelt_by(self, header: &str) -> Option<(usize, Option<Unit>, Per)> {
        let (key, per) = self.without_per(&key(header));
        let mut tiers = FIELDS[self as usize].2.split('|').enumerate();
        tiers.find_map(|(rank, spellings)| {
            spellings.split_whitespace().find_map(|spelling| match key.strip_prefix(spelling)? {
                "" => Some((rank, None, per)),
                "utc" | "epoch" | "unix" | "ts" if self.is_moment() => Some((rank, None, per)),
                rest => {
                    let unit = units::named(self, rest.strip_prefix("in").unwrap_or(rest))?;
                    Some((rank, Some(unit), per))
                }
            })
        })
    }

    /// Takes `per node` or `per CPU` out of a header's key.
    pub fn without_per(self, key: &str) -> (String, Per) {
        let words = match self {
            Self::Memory => &[
                ("pernode", Per::Node),
                ("percpu", Per::Cpu),
                ("percore", Per::Cpu),
                ("pergpu", Per::Gpu),
            ][..],
            // Slurm's `--gres` is for each node.
            Self::Gpus if key == "gres" => return (key.into(), Per::Node),
            Self::Cpus | Self::Gpus => &[("pernode", Per::Node)],
            _ => &[],
        };
        let found = words.iter().find(|(word, _)| key.contains(word));
        found.map_or((key.into(), Per::Job), |(word, per)| (key.replace(word, ""), *per))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FIELDS[*self as usize].1)
    }
}

/// What `--column FIELD=HEADER[:UNIT]` says. An empty header leaves the field out.
#[derive(Clone, Debug)]
pub struct ColumnChoice {
    pub(super) field: Field,
    pub(super) header: String,
    pub(super) unit: Option<Unit>,
}

impl ColumnChoice {
    /// Whether it is `queue=`, which puts every job in one queue.
    pub(crate) fn drops_queue(&self) -> bool {
        self.field == Field::Queue && self.header.is_empty()
    }
}

impl FromStr for ColumnChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = |(name, header): (&str, _)| {
            Some((FIELDS.iter().find(|own| own.1.eq_ignore_ascii_case(name.trim()))?.0, header))
        };
        let (field, header) = text.split_once('=').and_then(known).ok_or_else(|| {
            format!(
                "give FIELD=HEADER, where FIELD is one of {}",
                FIELDS.map(|own| own.1).join(", ")
            )
        })?;
        // A header may itself hold a colon.
        let with_unit = header.rsplit_once(':').and_then(|(header, unit)| {
            Some((header, Some(units::named(field, &unit.trim().to_lowercase())?)))
        });
        let (header, unit) = with_unit.unwrap_or((header, None));
        Ok(Self { field, header: header.trim().into(), unit })
    }
}
