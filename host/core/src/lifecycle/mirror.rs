//! Following a cluster that keeps the record: its nodes, its resizes, and starting afresh from it.

use std::sync::Arc;

use crate::ledger::{ContainerState, Key, PlacementFilter, Queues, Wish};
use crate::refusal::require;
use crate::{
    AppId, AppOrder, BadConfig, Config, ContainerId, Custody, Execution, Ledger, Name, NodeSpec,
    QueueConfig, Refusal, Report, Resources, Status, WHOLE_DEVICE,
};

impl Ledger {
    /// Adds a node, brings a lost one back empty, or changes a live one.
    pub fn describe_node(
        &mut self,
        name: &Name,
        spec: NodeSpec,
        cordoned: bool,
    ) -> Result<(), Refusal> {
        require!(self.config.custody == Custody::Cluster, Refusal::WrongCustody);
        let id = match self.nodes.find(name) {
            Some(node) if node.live => self.check_node_spec(&spec).map(|()| node.id)?,
            known => {
                let incarnation = known.map_or(0, |node| node.incarnation + 1);
                let (node, spec, epoch) = (name.clone(), Some(spec.clone()), self.epoch);
                self.report(&Report {
                    node,
                    incarnation,
                    epoch,
                    spec,
                    complete: true,
                    ..Report::default()
                })?;
                self.node_id(name)?
            }
        };
        if (&self.nodes[id].spec, self.nodes[id].cordoned) != (&spec, cordoned) {
            self.redescribe(id, |node| (node.spec, node.cordoned) = (spec, cordoned));
        }
        Ok(())
    }

    /// From now on, no ask is granted a node that the filter refuses it.
    pub fn set_filter(&mut self, filter: Arc<dyn PlacementFilter>) {
        self.filter = Some(filter);
    }

    /// In a first-in-first-out queue, apps of a higher priority then go first.
    pub fn prioritise(&mut self, id: AppId, priority: i32) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if self.queues[app.books.queue].app_order == AppOrder::Fifo {
            self.backlog.rerank(app, i32::MAX.abs_diff(priority).into());
        }
    }

    /// A heartbeat that the cluster passes on.
    pub fn hear_of_node(&mut self, name: &Name, usage: Option<Resources>) -> Result<(), Refusal> {
        require!(self.config.custody == Custody::Cluster, Refusal::WrongCustody);
        let (incarnation, epoch) = (self.nodes[self.node_id(name)?].incarnation, self.epoch);
        self.report(&Report { node: name.clone(), incarnation, epoch, usage, ..Report::default() })
            .map(drop)
    }

    /// Takes what a container now is as a fact, which answers any change proposed for it. `wish`
    /// is the guaranteed size that its app wants for it: an increase or a promotion.
    pub fn restate(
        &mut self,
        id: ContainerId,
        size: Resources,
        execution: Execution,
        wish: Option<Resources>,
    ) -> Result<(), Refusal> {
        let container = self.in_custody(id)?;
        require!(
            container.state != ContainerState::Proposed,
            Refusal::UnknownContainer { container: id }
        );
        for size in wish.iter().chain([&size]) {
            self.check_size(size, WHOLE_DEVICE)?;
            require!(self.same_devices(size, &container.status.size), Refusal::DevicesFixed);
        }
        let wish =
            wish.filter(|_| container.state == ContainerState::Running).map(|wanted| {
                match (execution, &container.wish) {
                    (Execution::Guaranteed, _) => Wish::Increase(wanted),
                    (_, Some(Wish::Promote(since))) => Wish::Promote(*since),
                    _ => Wish::Promote(self.now),
                }
            });
        let node = container.node;
        self.edit_container(id, |container| {
            container.status = Status { version: container.version, size, execution };
            (container.execution, container.wish) = (execution, wish);
            (container.hold, container.update) = (None, None);
        });
        self.note_overdrafts(node);
        Ok(())
    }

    /// Forgets every container and ask, so that the cluster can state them anew, and takes new
    /// queues. Nodes and apps stay, and with them the apps' places in an experiment.
    pub fn start_over(&mut self, queues: Vec<QueueConfig>) -> Result<(), BadConfig> {
        let config = Config { queues, ..self.config.clone() };
        let queues = Queues::new(&config)?;
        for id in Vec::from_iter(self.containers.keys().copied()) {
            if self.containers[&id].is_undelivered() {
                self.ask_mut(self.containers[&id].ask).owed -= 1;
            }
            self.remove_container(id);
        }
        for id in Vec::from_iter(self.asks.keys().copied()) {
            self.edit_ask(id, |ask| (ask.pending, ask.owed) = (0, 0));
        }
        self.agenda.finished.clear();
        self.agenda.queues_replaced = true;
        (self.config, self.queues) = (config, queues);
        for id in Vec::from_iter(self.apps.keys().copied()) {
            let queue = self.queues.find_or_make(&self.apps[&id].spec.queue, self.config.app_order);
            let books = self.app_books(id);
            (books.queue, books.rank) = (queue, 0);
            self.remove_app_if_spent(id);
        }
        self.mark(Key::Head);
        Ok(())
    }
}
