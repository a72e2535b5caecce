//! The imports, answered from the fake cluster that this thread is in.

use std::cell::RefCell;

use super::{Cluster, FakeAsk, FakeNode};
use crate::{AskId, NodeId, ScoreScope};

pub const GPU: u32 = 2;

struct Call {
    cluster: Cluster,
    /// Set in placement and device choice.
    scope: Option<ScoreScope>,
}

thread_local! {
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
}

pub fn enter<R>(cluster: &Cluster, scope: Option<ScoreScope>, hook: impl FnOnce() -> R) -> R {
    let outer = CALL.replace(Some(Call { cluster: cluster.clone(), scope }));
    let answer = hook();
    CALL.set(outer);
    answer
}

fn with_call<R>(read: impl FnOnce(&Call) -> R) -> R {
    CALL.with_borrow(|call| {
        read(call.as_ref().expect("this hook reads imports; call it inside `Cluster::run`"))
    })
}

fn with_asks<R>(read: impl FnOnce(&Call) -> R) -> R {
    with_call(|call| {
        assert!(call.scope != Some(ScoreScope::Shape), "`asks` needs `SCOPE = ScoreScope::Ask`");
        read(call)
    })
}

impl Call {
    fn node(&self, id: NodeId) -> &FakeNode {
        let node = self.cluster.nodes.get(id as usize);
        node.unwrap_or_else(|| panic!("the fake cluster has no node {id}"))
    }

    fn ask(&self, id: AskId) -> &FakeAsk {
        let ask = self.cluster.asks.get(id as usize);
        ask.unwrap_or_else(|| panic!("the fake cluster has no ask {id}"))
    }

    fn width(&self) -> usize {
        self.cluster.nodes.first().map_or(2, |node| node.capacity.len())
    }

    fn count_in_app(&self, ask: AskId, counts: impl Fn(&FakeAsk, NodeId) -> bool) -> u32 {
        let app = &self.ask(ask).app;
        let asks = self.cluster.asks.iter().filter(|other| other.app == *app);
        let containers = asks.flat_map(|ask| ask.containers.iter().map(move |&node| (ask, node)));
        containers.filter(|&(ask, node)| counts(ask, node)).count() as u32
    }
}

pub mod cluster {
    use std::hash::{DefaultHasher, Hash, Hasher};

    use super::{GPU, with_call};
    use crate::{ClassId, Load, NodeId, Resources, Shape};

    pub fn resource_names() -> Vec<String> {
        let named = ["cpu", "memory", "gpu"].map(String::from).into_iter();
        let names = named.chain((3..).map(|index| format!("resource-{index}")));
        with_call(|call| names.take(call.width()).collect())
    }

    pub fn device_resources() -> Vec<u32> {
        with_call(|call| Vec::from_iter((call.width() > GPU as usize).then_some(GPU)))
    }

    pub fn largest_node() -> Resources {
        with_call(|call| {
            let largest = |i: usize| call.cluster.nodes.iter().map(|node| node.capacity[i]).max();
            (0..call.width()).map(|i| largest(i).unwrap_or(0)).collect()
        })
    }

    pub fn node_name(node: NodeId) -> String {
        format!("node-{node}")
    }

    pub fn node_rack(node: NodeId) -> String {
        node_label(node, "rack").unwrap_or_default()
    }

    pub fn node_label(node: NodeId, key: &str) -> Option<String> {
        with_call(|call| call.node(node).labels.get(key).cloned())
    }

    pub fn node_load(node: NodeId) -> Load {
        with_call(|call| call.node(node).load.clone())
    }

    pub fn node_usage(node: NodeId) -> Option<Resources> {
        with_call(|call| call.node(node).usage.clone())
    }

    pub fn node_devices(node: NodeId, resource: u32) -> Vec<u32> {
        with_call(|call| if resource == GPU { call.node(node).gpus.clone() } else { Vec::new() })
    }

    pub fn class_allows(class: ClassId, node: NodeId) -> bool {
        with_call(|call| !call.node(node).refused_classes.contains(&class))
    }

    pub fn class_preference(class: ClassId, node: NodeId) -> u32 {
        with_call(|call| call.node(node).preferences.get(&class).copied().unwrap_or(0))
    }

    pub fn demand_mix() -> Vec<(Shape, u64)> {
        with_call(|call| call.cluster.demand_mix.clone())
    }

    pub fn demand_mix_revision() -> u64 {
        let mut hasher = DefaultHasher::new();
        for (shape, count) in demand_mix() {
            (shape.resources, shape.execution as u8, shape.class, count).hash(&mut hasher);
        }
        hasher.finish()
    }
}

pub mod asks {
    use super::with_asks;
    use crate::{AskId, ContainerId, NodeId};

    pub fn current() -> Option<AskId> {
        with_asks(|call| call.scope.map(|_| 0))
    }

    pub fn now_ms() -> u64 {
        with_asks(|call| call.cluster.now_ms)
    }

    pub fn queue(ask: AskId) -> String {
        with_asks(|call| call.ask(ask).queue.clone())
    }

    pub fn queue_share(ask: AskId) -> f64 {
        with_asks(|call| call.ask(ask).queue_share)
    }

    pub fn app(ask: AskId) -> String {
        with_asks(|call| call.ask(ask).app.clone())
    }

    pub fn tag(ask: AskId, key: &str) -> Option<String> {
        with_asks(|call| call.ask(ask).tags.get(key).cloned())
    }

    pub fn tags(ask: AskId) -> Vec<(String, String)> {
        with_asks(|call| call.ask(ask).tags.clone().into_iter().collect())
    }

    pub fn app_containers_on(ask: AskId, node: NodeId, tag: Option<(&str, &str)>) -> u32 {
        with_asks(|call| {
            call.count_in_app(ask, |other, on| {
                let carries = |(key, value)| other.tags.get(key).is_some_and(|has| has == value);
                on == node && tag.is_none_or(carries)
            })
        })
    }

    pub fn app_containers_near(ask: AskId, node: NodeId, label: &str) -> u32 {
        with_asks(|call| {
            let value = |node| call.node(node).labels.get(label);
            call.count_in_app(ask, |_, on| value(node).is_some() && value(on) == value(node))
        })
    }

    pub fn progress(container: ContainerId) -> Option<f64> {
        with_asks(|call| call.cluster.progress.get(&container).copied())
    }

    pub fn seed(ask: AskId) -> u64 {
        with_asks(|call| call.ask(ask).seed)
    }
}

pub mod log {
    pub fn write(line: &str) {
        eprintln!("{line}");
    }
}
