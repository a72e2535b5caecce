//! Starting the daemon from its data folder, and stopping it.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use loomyard_core::{BadConfig, Config};
use loomyard_sandbox::Sandbox;
use loomyard_store::{Folder, Store, StoreError, Table};
use serde::Deserialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::deploy::Deployer;
use crate::engine::State;
use crate::listen::Listener;
use crate::loader::Loader;
use crate::recovery::{open_books, open_secrets, restore_policies};
use crate::routes::{Api, DEPLOYMENTS, router};
use crate::vitals::{self, ENGINE_THREAD, Vitals, WATCH_THREAD, WRITER_THREAD};
use crate::{Custodian, Relay, jobs, writer};

/// The `[server]` table of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// Countable resources beyond CPU and memory.
    pub resources: Vec<String>,
    /// Resources that are booked device by device, beyond GPUs.
    pub devices: Vec<String>,
    /// How many requests may be under way, long polls included.
    pub max_requests: u32,
    /// Room for the record of the workload that `export` reads. With 0, none is kept.
    pub record_mib: u32,
    /// How long a lost node is remembered, once its last token has expired.
    pub lost_node_ms: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            resources: Vec::new(),
            devices: Vec::new(),
            max_requests: 20_000,
            record_mib: 128,
            lost_node_ms: 3_600_000,
        }
    }
}

/// How to run the daemon.
pub struct Options {
    /// The data folder.
    pub data: PathBuf,
    /// Where to listen.
    pub listen: SocketAddr,
    /// PEM files: the chain of certificates, and the key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// A folder to deploy policies from.
    pub watch: Option<PathBuf>,
    /// Who keeps the record of containers.
    pub custodian: Custodian,
    /// The daemon's settings.
    pub server: ServerConfig,
    /// The scheduler's.
    pub scheduler: Config,
    /// What loads policies.
    pub sandbox: Sandbox,
}

/// Why the daemon could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum ServeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Config(#[from] BadConfig),
    #[error("{0}")]
    Start(String),
    #[error("cannot listen on {0}: {1}. Give another --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot use the TLS certificate and key: {0}. Give PEM files that belong together")]
    Tls(io::Error),
}

pub(crate) fn start_error(cause: impl ToString) -> ServeError {
    ServeError::Start(cause.to_string())
}

/// Runs until SIGTERM or SIGINT, or until the store fails. `ready` is told the daemon's URL.
pub fn serve(options: Options, ready: impl FnOnce(&str, Relay)) -> Result<(), ServeError> {
    vitals::exit_if_a_vital_thread_panics();
    let (folder, vitals) = (Arc::new(Folder::open(&options.data)?), Arc::new(Vitals::new()));
    let mut store = Store::open(folder.clone())?;
    let ledger = open_books(&store, &options)?;
    let (names, epoch) = (ledger.names().clone(), ledger.epoch());
    let record_bytes = u64::from(options.server.record_mib) << 20;
    let mut state = State::open(ledger, &store, record_bytes, vitals.clone())?;
    state.ledger().forget_lost_nodes_after(options.server.lost_node_ms);
    let loader = Loader::new(options.sandbox.clone(), folder.clone(), vitals.clone());
    restore_policies(&mut state, &store, &loader)?;
    let runtime = tokio::runtime::Runtime::new().map_err(start_error)?;
    let listener = runtime.block_on(async { Listener::bind(&options) })?;
    // This is the first commit, and nothing after it can refuse the start.
    let (keyring, directory) = open_secrets(&mut state, &mut store, &folder, options.custodian)?;
    let watched = store.load(Table::Watched)?.pop().flatten();
    vitals.commits.store(store.commits(), std::sync::atomic::Ordering::Relaxed);

    let ((engine, jobs), (drain, draining)) = (jobs::queue(vitals.clone()), watch::channel(false));
    let api = Arc::new(Api {
        directory: Arc::new(directory),
        deployer: Deployer::new(loader, engine.clone()),
        deployments: Arc::new(Semaphore::new(DEPLOYMENTS)),
        in_flight: Semaphore::new(options.server.max_requests as usize),
        reports_in_flight: Semaphore::new(options.server.max_requests as usize),
        explaining: Default::default(),
        requests: Default::default(),
        yarn: Default::default(),
        custodian: options.custodian,
        heartbeats: state.heartbeats.clone(),
        store: Arc::new(Mutex::new(store)),
        longest_hold: crate::routes::longest_hold(&options.scheduler),
        vitals,
        engine,
        keyring,
        names,
        epoch,
        draining,
    });
    let ((commits, to_write), (running, writer_ended)) =
        (writer::queue(), oneshot::channel::<()>());
    let (store, vitals) = (api.store.clone(), api.vitals.clone());
    let writer = spawn(WRITER_THREAD, move || {
        let _running = running;
        writer::run(&store, to_write, &vitals)
    })?;
    spawn(ENGINE_THREAD, move || state.run(&jobs, &commits))?;
    if let Some(folder) = options.watch.clone() {
        let api = Arc::downgrade(&api);
        spawn(WATCH_THREAD, move || crate::watch::watch(&api, &folder, watched))?;
    }

    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).map_err(start_error)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(start_error)?;
        ready(&listener.url, Relay(Arc::downgrade(&api)));
        let stop = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = writer_ended => {} }
            tracing::info!("draining");
            api.vitals.begin_stopping();
            drain.send_replace(true);
        };
        tokio::join!(stop, listener.serve(router(api.clone()), &api.vitals, api.draining.clone()));
        Ok(())
    });
    // A push that is still being compiled or checked has changed nothing, and is not waited for.
    runtime.shutdown_background();
    api.engine.close();
    writer.join().expect("its panic ends the process")?;
    api.store.lock().map_or(Ok(()), |store| store.checkpoint())?;
    served
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, ServeError> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(start_error)
}
