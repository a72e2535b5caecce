//! `loomyard status`

use loomyard_core::policy::Hook;
use loomyard_server::wire::{Link, PreemptionStatus, Status};

use crate::show::{self, count, join, labelled, size};

pub fn text(status: &Status) -> String {
    let containers = &status.containers;
    let [live, pending, granted] =
        [containers.live as u64, containers.pending, containers.granted_total].map(count);
    let audit = if status.audit_violations == 0 { "clean" } else { "VIOLATED" };
    let nodes = match status.nodes {
        0 => "none is live".into(),
        nodes => format!("{}, with {}", count(nodes as u64), size(&status.capacity)),
    };
    let rows = [
        ("Daemon", format!("version {}, epoch {}", status.version, status.epoch)),
        ("Nodes", nodes),
        ("Apps", format!("{}, charged {}", count(status.apps as u64), size(&status.charge))),
        ("Containers", format!("{live} live, {pending} pending, {granted} granted in all")),
        ("Policies", format!("revision {}, with {} faults", status.revision, status.policy_faults)),
    ];
    let hooks = status.policies.iter().map(|(hook, own)| {
        let gives_no_keys = *hook == Hook::Order && own.digest.is_none();
        let note = if gives_no_keys { ", so `app_order` decides" } else { "" };
        ("Policies", format!("{hook}: {}{note}", show::policy(own)))
    });
    let link = status.link.iter().map(|own| ("Cluster", link(own)));
    let warnings = status.warnings.iter().chain(status.link.iter().flat_map(|link| &link.warnings));
    let warnings = link.chain(warnings.map(|warning| ("Warning", warning.clone())));
    let preemption = status.preemption.iter().map(|own| ("Preemption", preemption(own)));
    labelled(
        rows.into_iter()
            .chain(hooks)
            .chain(preemption)
            .chain([("Audit", audit.into())])
            .chain(warnings),
    )
}

fn preemption(PreemptionStatus { by, observe_only, containers }: &PreemptionStatus) -> String {
    let (rules, containers) = (join(by.iter().map(ToString::to_string)), count(*containers));
    let taken = if *observe_only { "only observed, and none taken," } else { "preempted" };
    format!("by {rules}; {containers} {taken} since the daemon started")
}

/// Under Kubernetes the ledgers are never compared, so there are no checks to tell of.
fn link(link: &Link) -> String {
    let state = if link.connected { "connected" } else { "NOT CONNECTED" };
    match link.checks {
        0 => state.into(),
        checks => {
            format!("{state}; {} differences in {} checks", count(link.differences), count(checks))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_are_shown_only_once_there_are_some() {
        let after = |checks| {
            link(&Link {
                connected: true,
                rebuilds: 1,
                checks,
                differences: 0,
                warnings: Vec::new(),
            })
        };
        assert_eq!(after(0), "connected");
        assert_eq!(after(2), "connected; 0 differences in 2 checks");
    }
}
