//! Starting the daemon from its data folder, and stopping it.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use loomyard_core::ledger::RestoreError;
use loomyard_core::{
    BadConfig, Config, Custody, Epoch, GPU, Keyring, Ledger, ResourceNames, Scheduler,
};
use loomyard_sandbox::Sandbox;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};

use crate::access::Directory;
use crate::crypto::random_hex;
use crate::deploy::Deployer;
use crate::engine::{State, wall_clock};
use crate::folder::Folder;
use crate::listen::listen;
use crate::routes::{Api, DEPLOYMENTS};
use crate::store::{Change, Kind, Store, StoreError};
use crate::wire::{Grant, Role};
use crate::{Custodian, Relay};

/// Epochs are seconds since this moment of 2023, so that a new store outranks any that was lost.
const FIRST_EPOCH_S: u64 = 1_700_000_000;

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
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { resources: Vec::new(), devices: Vec::new(), max_requests: 20_000, record_mib: 128 }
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
    #[error("the scheduler's thread crashed, which is a bug in Loomyard. Start it again")]
    Crashed,
}

pub(crate) fn start_error(cause: impl ToString) -> ServeError {
    ServeError::Start(cause.to_string())
}

/// Runs until SIGTERM or SIGINT, or until the store fails. `ready` is told the daemon's URL.
pub fn serve(options: Options, ready: impl FnOnce(&str, Relay)) -> Result<(), ServeError> {
    let folder = Arc::new(Folder::open(&options.data)?);
    let store = Store::open(folder.clone())?;
    check_custodian(&store, &options)?;
    let ledger = open_books(&store, &options)?;
    let (names, epoch) = (ledger.names().clone(), ledger.epoch());
    let mut state =
        State::open(Scheduler::new(ledger), store, u64::from(options.server.record_mib) << 20)?;
    let deployer = Deployer { sandbox: options.sandbox.clone(), folder, turn: Default::default() };
    deployer
        .recover(&mut state)
        .and_then(|()| state.resume_trials(|policy| deployer.revive(policy)))
        .map_err(|failure| start_error(failure.problem))?;
    let (keyring, directory) = open_secrets(&mut state, &deployer.folder, options.custodian)?;
    let watched = state.store.load(Kind::Watched)?.pop().flatten();

    let ((engine, jobs), (drain, draining)) = (crate::jobs::queue(), watch::channel(false));
    let api = Api {
        directory: Arc::new(directory),
        deployments: Arc::new(Semaphore::new(DEPLOYMENTS)),
        in_flight: Semaphore::new(options.server.max_requests as usize),
        requests: Default::default(),
        yarn: Default::default(),
        custodian: options.custodian,
        engine,
        deployer,
        keyring,
        names,
        epoch,
        draining,
    };
    let (running, ended) = tokio::sync::oneshot::channel::<()>();
    let engine = std::thread::Builder::new().name("scheduler".into()).spawn(move || {
        let _running = running;
        state.run(&jobs)
    });
    let engine = engine.map_err(start_error)?;
    let runtime = tokio::runtime::Runtime::new().map_err(start_error)?;
    let listened = runtime.block_on(async {
        let api = Arc::new(api);
        if let Some(folder) = options.watch.clone() {
            tokio::spawn(crate::watch::watch(api.clone(), folder, watched));
        }
        let relay = Relay(Arc::downgrade(&api));
        listen(&options, api, (drain, ended), |url| ready(url, relay)).await
    });
    // That drops the last handles, and the engine then stops.
    drop(runtime);
    engine.join().map_err(|_| ServeError::Crashed)??;
    listened
}

fn check_custodian(store: &Store, options: &Options) -> Result<(), ServeError> {
    let stored: Custodian = store.load(Kind::Custodian)?.pop().unwrap_or_default();
    if store.is_new() || stored == options.custodian {
        return Ok(());
    }
    Err(start_error(format!(
        "{} belongs to `{stored}`. Run that, or give another --data",
        options.data.display()
    )))
}

/// Another custodian's sizes must count exactly, or the two ledgers would differ. Its nodes send no
/// reports here, so heartbeat mode would never grant.
fn scheduler_config(Options { scheduler: given, custodian, .. }: &Options) -> Config {
    if *custodian == Custodian::Host {
        return Config { custody: Custody::Host, ..given.clone() };
    }
    let Config { min_size, size_step, mode, .. } = Config::default();
    for (setting, differs) in [
        ("min_size", given.min_size != min_size),
        ("size_step", given.size_step != size_step),
        ("mode", given.mode != mode),
    ] {
        if differs {
            tracing::warn!("the scheduler setting `{setting}` is ignored under `{custodian}`");
        }
    }
    Config { custody: Custody::Cluster, min_size, size_step, mode, ..given.clone() }
}

fn open_books(store: &Store, options: &Options) -> Result<Ledger, ServeError> {
    let ServerConfig { resources, devices, .. } = &options.server;
    let devices =
        [GPU].into_iter().chain(devices.iter().map(String::as_str)).map(|name| (name, true));
    let mut names = ResourceNames::default();
    for (name, is_device) in devices.chain(resources.iter().map(|name| (name.as_str(), false))) {
        names
            .declare(name, is_device)
            .map_err(|cause| start_error(format!("[server]: {cause}")))?;
    }
    let (config, now) = (scheduler_config(options), wall_clock());
    let mut ledger = if store.is_new() {
        let mut ledger =
            Ledger::new(config, names, Epoch((now / 1000).saturating_sub(FIRST_EPOCH_S) as u32))?;
        ledger.advance(now);
        ledger
    } else {
        store.load_books(|records| Ledger::restore(config, &names, records, now))?.map_err(
            |error| match error {
                RestoreError::Config(cause) => ServeError::from(cause),
                RestoreError::Incomplete => store.damaged(error).into(),
            },
        )?
    };
    if let expiry @ 1.. = options.scheduler.node_expiry_ms {
        ledger.rebuild_until((FIRST_EPOCH_S + u64::from(ledger.epoch().0)) * 1000 + expiry);
    }
    ledger.keep_journal();
    ledger.keep_observations();
    Ok(ledger)
}

/// Makes whatever is missing, and commits it along with the rest of the start.
fn open_secrets(
    state: &mut State,
    folder: &Folder,
    custodian: Custodian,
) -> Result<(Keyring, Directory), ServeError> {
    let store = &state.store;
    let secret = match store.load::<String>(Kind::Secret)?.pop() {
        Some(secret) => secret,
        None if store.is_new() => random_hex(32),
        None => return Err(store.damaged("the secret that signs tokens is missing").into()),
    };
    state.changes.push(Change::put(Kind::Secret, 0, &secret));
    let directory = Directory::new(store.load(Kind::Credential)?);
    state.changes.push(Change::put(Kind::Custodian, 0, &custodian));
    let yarn = (custodian == Custodian::Yarn).then_some(("yarn", Role::Yarn));
    let mut files = Vec::new();
    for (name, role) in [("admin", Role::Admin)].into_iter().chain(yarn) {
        let file = format!("{name}.token");
        if store.is_new() || !folder.has(&file) {
            let issued = directory.issue(Grant { role, name: name.into(), queue: None });
            let (credential, change) = issued.map_err(|failure| start_error(failure.problem))?;
            state.changes.push(change);
            files.extend(credential.token.map(|token| (file, token)));
        }
    }
    state.commit()?;
    for (file, token) in files {
        folder.write(&file, format!("{token}\n").as_bytes())?;
    }
    Ok((Keyring::new(secret.as_bytes()), directory))
}
