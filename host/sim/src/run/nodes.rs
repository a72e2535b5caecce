//! Simulated machines: they run agents, report, fail and return.

use loomyard_core::{Action, Exit, Ledger, Mode, NodeAgent, NodeRefusal, Refusal};

use super::World;
use super::agenda::Happening;
use crate::SetupError;

pub struct Machine {
    pub agent: NodeAgent,
    pub up: bool,
}

impl World<'_> {
    pub(super) fn start_nodes(&mut self, ledger: &mut Ledger) -> Result<(), SetupError> {
        for (index, (node, _)) in self.setup.nodes.iter().enumerate() {
            let agent = self.new_agent(index, 0);
            self.machines.push(Machine { agent, up: true });
            self.quiet.insert(index);
            let refused = |refusal| SetupError::Node(node.name.clone(), refusal);
            self.exchange(ledger, index).map_err(refused)?;
            for outage in &node.outages {
                self.agenda.plan(outage.at_ms, Happening::Failure(index));
                outage.back_ms.inspect(|at| self.agenda.plan(*at, Happening::Return(index)));
            }
        }
        Ok(())
    }

    fn new_agent(&self, index: usize, incarnation: u64) -> NodeAgent {
        let (node, spec) = &self.setup.nodes[index];
        let key = self.keyring.node_key(&node.name);
        NodeAgent::new(node.name.clone(), spec.clone(), key, incarnation)
    }

    /// Makes a call on a node, and says whether the node was up and took it.
    pub(super) fn call(
        &mut self,
        ledger: &mut Ledger,
        node: usize,
        call: impl FnOnce(&mut NodeAgent) -> Result<(), NodeRefusal>,
    ) -> bool {
        let machine = &mut self.machines[node];
        machine.agent.advance(ledger.now());
        let taken = machine.up && call(&mut machine.agent).is_ok();
        if taken {
            self.act(ledger, node);
            self.report_soon(ledger, node);
        }
        taken
    }

    /// Processes stop and resize at once.
    fn act(&mut self, ledger: &Ledger, node: usize) {
        while let Some(action) = self.machines[node].agent.next_action() {
            match action {
                Action::Start(container) => self.begin(ledger.now(), container),
                Action::Resize(container, _) => self.machines[node].agent.resized(container),
                Action::Stop(container) => {
                    self.summary.lifecycle.evicted_work_ms +=
                        self.interrupt(ledger.now(), container);
                    self.machines[node].agent.exited(container, Exit::Killed);
                }
            }
        }
    }

    pub(super) fn report_soon(&mut self, ledger: &mut Ledger, node: usize) {
        if ledger.config().mode == Mode::Heartbeat {
            return self.wake(ledger, node);
        }
        while self.machines[node].up
            && self.exchange(ledger, node).is_ok()
            && self.machines[node].agent.has_news()
        {}
    }

    fn exchange(&mut self, ledger: &mut Ledger, node: usize) -> Result<(), Refusal> {
        let agent = &mut self.machines[node].agent;
        agent.advance(ledger.now());
        let answer = ledger.report(&agent.report(false));
        agent.hear(&answer);
        self.act(ledger, node);
        answer.map(drop)
    }

    /// Heartbeats are simulated only while they can make a difference.
    pub(super) fn wake(&mut self, ledger: &Ledger, node: usize) {
        if self.quiet.remove(&node) {
            self.agenda.plan_heartbeat(ledger.now(), node);
        }
    }

    pub(super) fn heartbeat(&mut self, ledger: &mut Ledger, node: usize) {
        self.quiet.insert(node);
        if self.machines[node].up {
            let _ = self.exchange(ledger, node);
            if self.machines[node].agent.has_news() {
                self.wake(ledger, node);
            }
        }
    }

    pub(super) fn fail(&mut self, ledger: &Ledger, node: usize) {
        let machine = &mut self.machines[node];
        machine.up = false;
        let (now, incarnation) = (ledger.now(), machine.agent.incarnation());
        for (container, _) in machine.agent.containers().collect::<Vec<_>>() {
            self.summary.lifecycle.lost_work_ms += self.interrupt(now, container);
        }
        let expiry = self.setup.scheduler.node_expiry_ms;
        self.agenda.plan(now.saturating_add(expiry), Happening::Expiry(node, incarnation));
    }

    pub(super) fn expire(&mut self, ledger: &mut Ledger, node: usize, incarnation: u64) {
        let agent = &self.machines[node].agent;
        if agent.incarnation() == incarnation {
            ledger.remove_node(agent.name()).expect("every node has registered");
        }
    }

    pub(super) fn restart(&mut self, ledger: &mut Ledger, node: usize) {
        let agent = self.new_agent(node, self.machines[node].agent.incarnation() + 1);
        (self.machines[node].agent, self.machines[node].up) = (agent, true);
        self.report_soon(ledger, node);
    }
}
