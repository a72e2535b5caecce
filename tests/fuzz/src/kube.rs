//! Kubernetes' objects, as watches bring them. The first line is `kube` and a value of `--queue-by`.
//! Each other line is one of these:
//!
//! `node OBJECT`, `pod OBJECT`, `group API OBJECT`, `class OBJECT`, `budget OBJECT`, `usage LIST`,
//! `delete UID` for a pod, or `wait MS`. `API` is an index of [`GROUP_APIS`].

use loomyard_core::{Config, Custody, Epoch, Ledger, PreemptionConfig, PreemptionRule, Scheduler};
use loomyard_pods::objects::{DisruptionBudget, Meta, Node, Pod, PodGroup, PriorityClass};
use loomyard_pods::{Change, GROUP_APIS, Mapping, Placer};

use crate::api::{declared, decode};

pub fn watch(input: &str) -> Option<()> {
    let mut lines = input.lines();
    let mapping =
        Mapping { schedulers: vec!["loomyard".into()], queue_by: lines.next()?.parse().ok()? };
    let by = vec![PreemptionRule::Importance, PreemptionRule::Guarantee];
    let preemption = PreemptionConfig { by, ..PreemptionConfig::default() };
    let config = Config { custody: Custody::Cluster, preemption, ..Config::default() };
    let ledger = Ledger::new(config, declared(&["pods".into()], &[])?, Epoch(0));
    let mut scheduler = Scheduler::new(ledger.expect("the settings are valid"));
    let mut placer = Placer::new(mapping, scheduler.ledger_mut());
    let refused = lines.filter(|line| {
        let ledger = scheduler.ledger_mut();
        let done = match line.split_once(' ').unwrap_or_default() {
            ("wait", ms) => {
                ms.parse().ok().map(|ms: u32| ledger.advance(ledger.now() + u64::from(ms)))
            }
            (kind, body) => change(kind, body).map(|change| placer.apply(ledger, change)),
        };
        placer.prepare(ledger);
        scheduler.schedule_with(&mut |ledger| placer.take_grants(ledger));
        placer.review(&mut scheduler);
        placer.next_binds(scheduler.ledger_mut(), usize::MAX);
        let violations = scheduler.ledger().audit();
        assert!(violations.is_empty(), "after `{line}`: {violations:?}");
        done.is_none()
    });
    (refused.count() == 0).then_some(())
}

fn change(kind: &str, body: &str) -> Option<Change> {
    let key = |own: &Meta| format!("{}/{}", own.namespace, own.name);
    match kind {
        "node" => {
            decode(body).map(|own: Node| Change::Node(own.metadata.name.clone(), Some(own.into())))
        }
        "pod" => {
            decode(body).map(|own: Pod| Change::Pod(own.metadata.uid.clone(), Some(own.into())))
        }
        "class" => decode(body).map(|own: PriorityClass| {
            Change::PriorityClass(own.metadata.name.clone(), Some(own.into()))
        }),
        "budget" => decode(body)
            .map(|own: DisruptionBudget| Change::Budget(key(&own.metadata), Some(own.into()))),
        "group" => {
            let (api, body) = body.split_once(' ')?;
            let api = *GROUP_APIS.get(api.parse::<usize>().ok()?)?;
            decode(body)
                .map(|own: PodGroup| Change::Group(api, key(&own.metadata), Some(own.into())))
        }
        "usage" => decode(body).map(Change::Usage),
        "delete" => Some(Change::Pod(body.into(), None)),
        _ => None,
    }
}
