//! The scheduler, as simulated nodes and apps see it: in this process, or across a network.

use loomyard_core::{
    AppId, AppSpec, Ledger, Millis, Name, NodeKey, Notice, Permit, Refusal, Reply, Report, Request,
    Token,
};

/// What nodes and apps call. Each call is delivered once, and in order.
pub trait Host {
    /// The time of the trace.
    fn now(&self) -> Millis;
    /// The time that deadlines are set by.
    fn clock(&self) -> Millis;
    /// The key that a node checks tokens with.
    fn node_key(&mut self, node: &Name) -> NodeKey;
    /// One answer for each report.
    fn report(&mut self, reports: &[Report]) -> Vec<Result<Reply, Refusal>>;
    /// Gives a node up for lost.
    fn remove_node(&mut self, node: &Name);
    /// Starts an app.
    fn register_app(&mut self, spec: AppSpec) -> Result<AppId, Refusal>;
    /// Ends an app.
    fn finish_app(&mut self, app: AppId);
    /// Applies one request.
    fn request(&mut self, app: AppId, seen: u64, request: Request) -> Result<(), Refusal>;
    /// The notices after `seen`.
    fn collect(&mut self, app: AppId, seen: u64) -> Vec<Notice>;
    /// The token for a permit among the notices last collected, if this host signs them.
    fn token(&mut self, permit: &Permit) -> Option<Token>;
}

/// Permits never leave the process, and signing them would take a quarter of a replay's time.
impl Host for Ledger {
    fn now(&self) -> Millis {
        self.now()
    }

    fn clock(&self) -> Millis {
        self.now()
    }

    fn node_key(&mut self, _: &Name) -> NodeKey {
        NodeKey([0; 32])
    }

    fn report(&mut self, reports: &[Report]) -> Vec<Result<Reply, Refusal>> {
        reports.iter().map(|report| self.report(report)).collect()
    }

    fn remove_node(&mut self, node: &Name) {
        self.remove_node(node).expect("every node has registered");
    }

    fn register_app(&mut self, spec: AppSpec) -> Result<AppId, Refusal> {
        self.register_app(spec)
    }

    fn finish_app(&mut self, app: AppId) {
        self.finish_app(app).expect("simulated apps do not expire");
    }

    fn request(&mut self, app: AppId, seen: u64, request: Request) -> Result<(), Refusal> {
        self.request(app, seen, request)
    }

    fn collect(&mut self, app: AppId, seen: u64) -> Vec<Notice> {
        let mail = self.collect(app, seen).expect("simulated apps do not expire");
        mail.map(|(_, notice)| notice.clone()).collect()
    }

    fn token(&mut self, _: &Permit) -> Option<Token> {
        None
    }
}
