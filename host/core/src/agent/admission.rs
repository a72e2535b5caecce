//! What apps ask of a node: launches, increases and decreases.

use super::{Membership, NodeAgent, Phase, Resizing, Tenant};
use crate::refusal::require;
use crate::{ContainerId, Permit, Purpose, Resources, Status, Token, Version};

/// Why a node turns an app down. A refused call changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each message says it")]
pub enum NodeRefusal {
    #[error("the token was not signed by the host for this node, or has been altered")]
    BadSignature,
    #[error("the token is from another epoch of the host, or from before the node restarted")]
    OldEpoch,
    #[error("the token has expired")]
    Expired,
    #[error("the container has been launched already, or has been revoked")]
    Spent,
    #[error("the node has no such live container")]
    UnknownContainer,
    #[error("the container is at version {current} on the node")]
    WrongVersion { current: Version },
    #[error("another change to the container is in progress; try again when it has ended")]
    ChangeInProgress,
    #[error("a decrease must lower some resource of {current}, raise none, and leave devices")]
    NotSmaller { current: Resources },
    #[error("opportunistic containers are not resized")]
    Opportunistic,
}

impl NodeAgent {
    /// Launches or grows a container, as the token says.
    pub fn redeem(&mut self, token: &Token) -> Result<(), NodeRefusal> {
        require!(self.key.verifies(token), NodeRefusal::BadSignature);
        self.admit(&token.permit)
    }

    /// As [`redeem`](Self::redeem), for a permit that has never left the host's process.
    pub fn admit(&mut self, permit: &Permit) -> Result<(), NodeRefusal> {
        self.check(permit)?;
        let Permit { container, version, ref size, deadline, ref purpose, .. } = *permit;
        match purpose {
            Purpose::Increase => self.resize(container, version, size.clone()),
            Purpose::Launch { execution, origin } => {
                self.turns += 1;
                let tenant = Tenant {
                    origin: origin.clone(),
                    status: Status { version, size: size.clone(), execution: *execution },
                    phase: Phase::Queued,
                    turn: self.turns,
                    resizing: None,
                    launch_by: deadline,
                };
                self.tenants.insert(container, Box::new(tenant));
                self.unsettle(container);
                self.note(container);
            }
        }
        self.balance();
        Ok(())
    }

    /// Whether a well-signed token for this permit would be taken now.
    pub fn check(&self, permit: &Permit) -> Result<(), NodeRefusal> {
        let current = matches!(self.membership, Membership::Joining | Membership::Registered)
            && (permit.epoch, permit.incarnation) == (self.epoch, self.incarnation);
        require!(current, NodeRefusal::OldEpoch);
        require!(self.now < permit.deadline, NodeRefusal::Expired);
        let id = permit.container;
        if permit.purpose == Purpose::Increase {
            let current = self.resizable(id)?.status.version;
            require!(permit.version > current, NodeRefusal::WrongVersion { current });
        } else {
            let spent = self.tenants.contains_key(&id) || self.revoked.contains(id);
            require!(!spent, NodeRefusal::Spent);
        }
        Ok(())
    }

    /// Shrinks a container without the host. It keeps its version, so a token still applies.
    pub fn decrease(
        &mut self,
        id: ContainerId,
        version: Version,
        size: Resources,
    ) -> Result<(), NodeRefusal> {
        let Tenant { status, origin, .. } = self.resizable(id)?;
        require!(version == status.version, NodeRefusal::WrongVersion { current: status.version });
        let keeps = |resource: usize| size.get(resource) == status.size.get(resource);
        require!(
            !size.is_zero()
                && size != status.size
                && size.fits_in(&status.size)
                && origin.devices.iter().all(|device| keeps(device.resource.into())),
            NodeRefusal::NotSmaller { current: status.size.clone() }
        );
        self.resize(id, version, size);
        self.balance();
        Ok(())
    }

    fn resizable(&self, id: ContainerId) -> Result<&Tenant, NodeRefusal> {
        let live = self.tenants.get(&id).filter(|t| !matches!(t.phase, Phase::Stopping(_)));
        let tenant = live.ok_or(NodeRefusal::UnknownContainer)?;
        require!(tenant.resizing.is_none(), NodeRefusal::ChangeInProgress);
        require!(tenant.is_guaranteed(), NodeRefusal::Opportunistic);
        Ok(tenant)
    }

    /// The version and the size change together, and only once the process has the new size.
    pub(super) fn resize(&mut self, id: ContainerId, version: Version, size: Resources) {
        self.unsettle(id);
        let Some(tenant) = self.tenants.get_mut(&id) else { return };
        if tenant.phase == Phase::Running && size != tenant.status.size {
            tenant.resizing = Some(Resizing { version, size, started: false });
        } else {
            (tenant.status.version, tenant.status.size) = (version, size);
            self.note(id);
        }
    }
}
