//! Host names, kept once each.

use loomyard_core::Name;
use rustc_hash::FxHashMap;

use super::{Invalid, check_name, require, too_many};
use crate::limits;

/// An index into [`Hosts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(u32);

/// A machine that the trace names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its name.
    pub name: Name,
    /// Its rack as a node or, failing that, the first that the trace gave.
    pub rack: Option<Name>,
    /// Whether it is one of the workload's nodes.
    pub is_node: bool,
}

/// Every host that is a node, holds a replica or ran a task, in order of first mention.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts {
    hosts: Vec<Host>,
    ids: FxHashMap<Name, HostId>,
}

impl HostId {
    /// Its place in [`Hosts::all`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Hosts {
    /// The host of this name, which is added if it is new.
    pub fn mention(&mut self, name: &str, rack: Option<&str>) -> Result<HostId, Invalid> {
        let id = match self.find(name) {
            Some(id) => id,
            None => {
                check_name("a host", name)?;
                let limit = limits::NODES;
                require!(self.hosts.len() < limit, "{}", too_many("hosts", limit as u64));
                let (id, name) = (HostId(self.hosts.len() as u32), Name::from(name));
                self.ids.insert(name.clone(), id);
                self.hosts.push(Host { name, rack: None, is_node: false });
                id
            }
        };
        if let (Some(rack), unknown @ None) = (rack, &mut self.hosts[id.index()].rack) {
            check_name("a rack", rack)?;
            *unknown = Some(rack.into());
        }
        Ok(id)
    }

    /// As [`mention`](Self::mention), for Hadoop's `/rack/host`.
    pub(crate) fn mention_path(&mut self, path: &str) -> Result<Option<HostId>, Invalid> {
        let mut layers = path.rsplit('/').filter(|layer| !layer.is_empty());
        layers.next().map(|host| self.mention(host, layers.next())).transpose()
    }

    /// The host of this name.
    pub fn find(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    /// One host.
    pub fn get(&self, id: HostId) -> &Host {
        &self.hosts[id.index()]
    }

    /// Every host.
    pub fn all(&self) -> &[Host] {
        &self.hosts
    }

    pub(super) fn declare_node(&mut self, name: &str, rack: &Name) -> Result<(), Invalid> {
        let id = self.mention(name, None)?;
        let host = &mut self.hosts[id.index()];
        require!(!host.is_node, "node `{name}` is listed twice. Remove or rename one");
        (host.is_node, host.rack) = (true, Some(rack.clone()));
        Ok(())
    }

    pub(super) fn forget_nodes(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.is_node = false);
    }
}
