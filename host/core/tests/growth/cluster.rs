//! A scheduler with the least that it takes to drive it.

use std::collections::VecDeque;

use loomyard_core::*;

pub fn node(index: usize) -> Name {
    format!("n{index}").into()
}

pub fn cpu(amount: usize) -> AskSpec {
    AskSpec::of(Resources::new(amount as u64, 0))
}

pub fn on_hosts(count: usize, hosts: impl IntoIterator<Item = usize>) -> Demand {
    let hosts = hosts.into_iter().map(|host| (node(host), count as u32)).collect();
    Demand { hosts, ..Demand::anywhere(count as u32) }
}

pub struct Cluster {
    pub scheduler: Scheduler,
    /// The containers that have been collected and have not ended, oldest first.
    pub running: VecDeque<(AppId, Permit)>,
    pub completed: usize,
}

impl Cluster {
    pub fn new(config: Config, nodes: usize, cpu: usize) -> Self {
        let ledger = Ledger::new(config, ResourceNames::default(), Epoch(0)).unwrap();
        let mut cluster =
            Self { scheduler: Scheduler::new(ledger), running: VecDeque::new(), completed: 0 };
        (0..nodes).for_each(|index| cluster.join(index, cpu));
        cluster
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        self.scheduler.ledger_mut()
    }

    /// Twenty nodes share a rack, and every other one a zone.
    pub fn join(&mut self, index: usize, cpu: usize) {
        let mut spec = NodeSpec::new(format!("r{}", index / 20), Resources::new(cpu as u64, 1));
        spec.labels.insert("zone".into(), (index % 2).to_string());
        let report =
            Report { node: node(index), spec: Some(spec), complete: true, ..Report::default() };
        self.ledger().report(&report).unwrap();
    }

    pub fn app(&mut self, index: usize, queue: &str) -> AppId {
        self.ledger().register_app(AppSpec::new(format!("a{index}"), queue)).unwrap()
    }

    pub fn request(&mut self, app: AppId, request: Request) {
        let seen = self.ledger().app(app).unwrap().seen;
        self.ledger().request(app, seen, request).unwrap();
    }

    pub fn ask(&mut self, app: AppId, key: usize, spec: AskSpec, count: usize) {
        self.ask_for(app, key, spec, Demand::anywhere(count as u32));
    }

    pub fn ask_for(&mut self, app: AppId, key: usize, spec: AskSpec, demand: Demand) {
        self.request(app, Request::Ask(AskKey(key as u64), spec, demand));
    }

    /// Decides, and has each app with news collect and acknowledge it.
    pub fn settle(&mut self) {
        self.scheduler.schedule();
        let (ledger, mut events) = (self.scheduler.ledger_mut(), Vec::new());
        ledger.take_events(&mut events);
        for event in events {
            let Event::News(app) = event else { continue };
            let Some(mut seen) = ledger.app(app).filter(|app| !app.finished).map(|app| app.seen)
            else {
                continue;
            };
            for (number, notice) in ledger.collect(app, seen).unwrap() {
                seen = number;
                if let Notice::Granted(.., permit) = notice {
                    self.running.push_back((app, permit.clone()));
                }
            }
            drop(ledger.collect(app, seen).unwrap());
        }
    }

    /// Ends the oldest container, and says whether there was one.
    pub fn complete_one(&mut self) -> bool {
        let Some((_, permit)) = self.running.pop_front() else { return false };
        let row = Row {
            container: permit.container,
            sighting: Sighting::Gone(Exit::Succeeded),
            origin: None,
        };
        self.ledger()
            .report(&Report { node: permit.node, rows: vec![row], ..Report::default() })
            .unwrap();
        self.completed += 1;
        true
    }

    /// Ends containers one at a time, with a pass after each, until this many have run.
    pub fn run(&mut self, containers: usize) {
        self.settle();
        while self.completed < containers {
            assert!(self.complete_one(), "only {} containers ran", self.completed);
            self.settle();
        }
    }
}
