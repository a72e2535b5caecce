//! Telling formats apart by their content.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{Failure, Problem, json, openb, table};
use crate::workload::Invalid;

/// The kinds of file that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Loomyard's own JSON lines, with nodes, apps or both.
    Loomyard,
    /// Hadoop jobs.
    RumenTrace,
    /// Hadoop racks and hosts.
    RumenTopology,
    /// Alibaba's pod list.
    OpenbPods,
    /// Alibaba's node list.
    OpenbNodes,
}

impl Format {
    pub(super) fn recognise(head: &str) -> Result<Self, Failure> {
        let start = head.trim_start();
        if start.is_empty() {
            return Err(Problem::Empty.into());
        }
        if start.starts_with('{') {
            return Self::of_json(head);
        }
        if start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
            let remedy = "this is one JSON array, and a trace is objects one after another. \
                          Unwrap it with `jq -c '.[]'`";
            return Err(Invalid(remedy.into()).into());
        }
        match table::Header::find(head, openb::COLUMNS) {
            Some(header) => Ok(openb::format_of(&header)),
            None if head.contains('\0') => Err(unrecognised("it is not text".into())),
            None => {
                let first: String = start.lines().next().unwrap_or("").chars().take(60).collect();
                Err(unrecognised(format!("it starts with `{first}`")))
            }
        }
    }

    fn of_json(head: &str) -> Result<Self, Failure> {
        let mut keys = Vec::new();
        // The first object may run past the head, so an error matters only if no key tells.
        let parsed = serde_json::Deserializer::from_str(head).deserialize_map(Keys(&mut keys));
        let format = keys.iter().find_map(|key| match key.as_str() {
            "loomyard" | "node" | "app" => Some(Self::Loomyard),
            "jobID" | "mapTasks" | "reduceTasks" => Some(Self::RumenTrace),
            "children" => Some(Self::RumenTopology),
            _ => None,
        });
        format.ok_or_else(|| match parsed {
            Err(error) => json::failure(error, None, 1),
            Ok(()) => unrecognised(format!("its first JSON object has the keys {keys:?}")),
        })
    }
}

fn unrecognised(clue: String) -> Failure {
    Problem::Unrecognised(clue).into()
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loomyard => "Loomyard file",
            Self::RumenTrace => "Rumen trace",
            Self::RumenTopology => "Rumen topology",
            Self::OpenbPods => "openb pod list",
            Self::OpenbNodes => "openb node list",
        })
    }
}

/// Collects an object's keys as far as it can be parsed.
struct Keys<'a>(&'a mut Vec<String>);

impl<'de> Visitor<'de> for Keys<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key()? {
            self.0.push(key);
            object.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
