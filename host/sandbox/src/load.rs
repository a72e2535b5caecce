//! From a policy's name or file to code that is compiled, checked and ready to run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use loomyard_core::policy::native::Native;
use loomyard_core::policy::{Hook, Info, Policy};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::guest::{Blueprint, Guest, Hooks};
use crate::policy::Sandboxed;
use crate::{Budget, LoadError, Meter, PolicyRef, Problem, SandboxConfig, contract};

/// Compiles and checks policies. It is cheap to clone, and can be used on any thread.
#[derive(Clone)]
pub struct Sandbox {
    engine: Engine,
    config: SandboxConfig,
    watcher: Option<Watcher>,
}

/// Told a policy's label as it starts to compile. What it returns is dropped when that is done.
type Watcher = fn(&str) -> Box<dyn std::any::Any>;

/// A policy that has passed every check.
#[derive(Clone)]
pub struct Loaded {
    /// What it is, and which hooks it fills.
    pub info: Info,
    /// The settings in force, defaults included.
    pub settings: Map<String, Value>,
    /// The SHA-256 of its component, in hex. `native` has none.
    pub digest: Option<String>,
    /// The size of its component.
    pub bytes: usize,
    /// What it has cost and printed.
    pub meter: Arc<Meter>,
    /// What it may use.
    pub budget: Budget,
    blueprint: Option<Arc<Blueprint>>,
}

/// Policies in the order in which they are installed. A later one takes over its hooks.
#[derive(Clone, Default)]
pub struct PolicySet(pub Vec<Loaded>);

impl Sandbox {
    /// A sandbox with these limits. If the cache cannot be used, it warns and compiles afresh.
    pub fn new(config: SandboxConfig) -> wasmtime::Result<Self> {
        let mut cache = CacheConfig::new();
        // By default, entries in frequent use are compressed again at a level that takes 130 MB.
        cache.with_optimized_compression_level(3);
        if let Some(folder) = &config.cache_dir {
            cache.with_directory(std::path::absolute(folder)?);
        }
        let cache = Cache::new(cache).inspect_err(|error| {
            tracing::warn!("compiled policies will not be cached: {error:#}");
        });
        let mut engine = Config::new();
        engine.consume_fuel(true).relaxed_simd_deterministic(true).cache(cache.ok());
        Ok(Self { engine: Engine::new(&engine)?, config, watcher: None })
    }

    /// With something to show that a compile, which can be slow, is under way.
    #[must_use]
    pub fn watched_by(self, watcher: Watcher) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    /// Loads policies joined by `+`, with paths taken from `folder`.
    pub fn load_set(&self, text: &str, folder: &Path) -> Result<PolicySet, LoadError> {
        let members = PolicyRef::parse_set(text, folder)?;
        PolicySet::new(members.iter().map(|member| self.load(member)).collect::<Result<_, _>>()?)
    }

    /// The default set with another on top, so that ejecting a policy uncovers the default.
    pub fn load_over_defaults(&self, text: Option<&str>) -> Result<PolicySet, LoadError> {
        let here = Path::new("");
        let chosen = text.map(|text| self.load_set(text, here)).transpose()?.unwrap_or_default();
        let mut set = self.load_set(&loomyard_shipped::DEFAULTS.join("+"), here)?;
        set.0.extend(chosen.0);
        Ok(set)
    }

    /// Loads one policy.
    pub fn load(&self, policy: &PolicyRef) -> Result<Loaded, LoadError> {
        let PolicyRef { source, settings } = policy;
        let loaded = match source.read()? {
            Some(bytes) => self.load_bytes(&source.short_name(), &bytes, settings),
            None => native(settings, self.config.budget("native")),
        };
        loaded.map_err(|problem| problem.of(source))
    }

    /// Loads a component. `label` picks its limits, and marks its lines in the log.
    pub fn load_bytes(
        &self,
        label: &str,
        bytes: &[u8],
        settings: &Map<String, Value>,
    ) -> Result<Loaded, Problem> {
        let watching = self.watcher.map(|watcher| watcher(label));
        let blueprint = Blueprint {
            label: label.into(),
            code: contract::compile(&self.engine, bytes)?,
            settings: Value::from(settings.clone()).to_string(),
            budget: self.config.budget(label),
            meter: Arc::default(),
        };
        drop(watching);
        let mut guest = Guest::start(&blueprint)?;
        let described = guest.describe(&blueprint.budget)?;
        let texts = [(&described.name, 64), (&described.version, 64), (&described.summary, 1024)];
        if texts.iter().any(|(text, most)| text.len() > *most || text.contains(char::is_control)) {
            return Err(Problem::BadManifest("text that is too long, or has control characters"));
        }
        if described.name.trim().is_empty() {
            return Err(Problem::BadManifest("no name"));
        }
        let settings = match described.settings.trim() {
            "" => Map::new(),
            json => serde_json::from_str(json)
                .map_err(|_| Problem::BadManifest("settings that are not a JSON object"))?,
        };
        Ok(Loaded {
            info: Info {
                name: described.name,
                version: described.version,
                summary: described.summary,
                score_scope: described.score_scope.into(),
                hooks: exported(&guest.hooks)?,
                chooses_devices: guest.hooks.device.is_some(),
            },
            settings,
            digest: Some(hex::encode(Sha256::digest(bytes))),
            bytes: bytes.len(),
            meter: blueprint.meter.clone(),
            budget: blueprint.budget,
            blueprint: Some(Arc::new(blueprint)),
        })
    }
}

fn native(settings: &Map<String, Value>, budget: Budget) -> Result<Loaded, Problem> {
    if !settings.is_empty() {
        return Err(Problem::BadSettings("it takes none".into()));
    }
    let info = Native.info().clone();
    Ok(Loaded {
        info,
        settings: Map::new(),
        digest: None,
        bytes: 0,
        meter: Arc::default(),
        budget,
        blueprint: None,
    })
}

fn exported(hooks: &Hooks<'_>) -> Result<Vec<Hook>, Problem> {
    let Hooks { score, device, delay, reuse, promotion } = hooks;
    if device.is_some() && score.is_none() {
        return Err(Problem::MissingExport("`placement` beside `device-choice`"));
    }
    let present = [score.is_some(), delay.is_some(), reuse.is_some(), promotion.is_some()];
    let hooks: Vec<_> = Hook::ALL.into_iter().zip(present).filter(|h| h.1).map(|h| h.0).collect();
    if hooks.is_empty() { Err(Problem::MissingExport("any hook")) } else { Ok(hooks) }
}

impl Loaded {
    /// A copy for one scheduler, with state of its own.
    pub fn instantiate(&self) -> Box<dyn Policy> {
        match &self.blueprint {
            Some(blueprint) => Box::new(Sandboxed::new(blueprint.clone(), self.info.clone())),
            None => Box::new(Native),
        }
    }
}

impl PolicySet {
    /// Two policies for one hook are refused.
    pub fn new(members: Vec<Loaded>) -> Result<Self, LoadError> {
        let mut filled = BTreeMap::new();
        for Loaded { info, .. } in &members {
            for &hook in &info.hooks {
                if let Some(other) = filled.insert(hook, info.name.clone()) {
                    return Err(Problem::Clash { other, hook }.of(&info.name));
                }
            }
        }
        Ok(Self(members))
    }

    /// Copies for one scheduler.
    pub fn instantiate(&self) -> Vec<Box<dyn Policy>> {
        self.0.iter().map(Loaded::instantiate).collect()
    }
}
