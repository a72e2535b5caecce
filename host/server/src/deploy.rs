//! Getting policies ready, away from the scheduling thread. Everything here may block.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use loomyard_core::limits;
use loomyard_core::policy::Hook;
use loomyard_experiments::Plan;
use loomyard_sandbox::{COMPONENT_BYTES, LoadError, Loaded, PolicyRef, PolicySet, Sandbox, Source};
use serde_json::{Map, Value};

use crate::crypto::sha256_hex;
use crate::engine::State;
use crate::folder::Folder;
use crate::jobs::Handle;
use crate::problem::Failure;
use crate::revisions::{DAEMON, Ready};
use crate::wire::{Experiment, Policy, Proposal, Push, Pushed, Revision, Rollback, Swap, Terms};
use crate::{Portable, StoreError};

const MESSAGE_BYTES: usize = 4096;
const SETTINGS_BYTES: usize = 64 << 10;

pub struct Deployer {
    pub sandbox: Sandbox,
    pub folder: Arc<Folder>,
    /// One at a time, so that none tidies away the component of another.
    pub turn: Mutex<()>,
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "bad-policy", error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::store(error)
    }
}

impl Deployer {
    fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(
        &self,
        engine: &Handle,
        Push { policies, terms }: Push,
        who: &str,
    ) -> Result<Swap, Failure> {
        let _turn = self.take_turn();
        let (set, who) = (self.prepare(&policies, !terms.dry_run)?, who.to_owned());
        terms.gate(&set)?;
        let terms = explained(terms, "")?;
        self.hand_over(engine, move |state| state.swap(set, terms, &who))
    }

    pub fn start_experiment(
        &self,
        engine: &Handle,
        proposal: Proposal,
        plan: Plan,
        who: String,
    ) -> Result<Experiment, Failure> {
        let _turn = self.take_turn();
        let (set, share) = (
            self.prepare(&proposal.policies, true)?,
            proposal.share.unwrap_or(plan.kind.usual_share()),
        );
        self.hand_over(engine, move |state| {
            state.start_trial((proposal.name, who), (plan, share), set)
        })
    }

    pub fn promote(
        &self,
        engine: &Handle,
        name: String,
        terms: Terms,
        who: &str,
    ) -> Result<Swap, Failure> {
        let _turn = self.take_turn();
        let (wanted, who) = (name.clone(), who.to_owned());
        let policies = engine.apply_blocking(move |state| state.promotable(&wanted))??;
        let set =
            policies.iter().map(|policy| self.revive(policy)).collect::<Result<Vec<_>, _>>()?;
        terms.gate(&set)?;
        let terms = explained(terms, &format!("promoted from experiment {name}"))?;
        self.hand_over(engine, move |state| state.promote(&name, set, terms, &who))
    }

    pub fn roll_back(
        &self,
        engine: &Handle,
        Rollback { to, terms }: Rollback,
        who: &str,
    ) -> Result<Swap, Failure> {
        let _turn = self.take_turn();
        let target = engine.apply_blocking(move |state| match to {
            Some(to) => state.revisions.history.iter().find(|past| past.revision == to).cloned(),
            None => state.revisions.last_good().cloned(),
        })?;
        let target = target
            .ok_or_else(|| Failure::not_found("the history has no such revision to go back to"))?;
        let set =
            target.policies.iter().map(|policy| self.revive(policy)).collect::<Result<_, _>>()?;
        let (terms, who) =
            (explained(terms, &format!("back to revision {}", target.revision))?, who.to_owned());
        self.hand_over(engine, move |state| state.swap(set, terms, &who))
    }

    pub fn pack(&self, Revision { revision, policies, .. }: Revision) -> Result<Portable, Failure> {
        let pushed = |Policy { label, digest, settings, .. }| {
            let bytes = digest.map(|digest| self.folder.component(&digest)).transpose()?;
            Ok(Pushed {
                name: label,
                component: bytes.map(|bytes| BASE64_STANDARD.encode(bytes)),
                settings,
            })
        };
        Ok(Portable {
            revision,
            policies: policies.into_iter().map(pushed).collect::<Result<_, Failure>>()?,
        })
    }

    /// They passed their check where they were pushed.
    pub fn take_over(&self, engine: &Handle, kept: &Portable) -> Result<(), Failure> {
        let _turn = self.take_turn();
        // One by one, since a later one may have replaced only some hooks of an earlier.
        let sets = kept
            .policies
            .chunks(1)
            .map(|one| self.prepare(one, true))
            .collect::<Result<Vec<_>, _>>()?;
        let (set, revision) = (Vec::from_iter(sets.into_iter().flatten()), kept.revision);
        self.hand_over(engine, move |state| {
            state.take_over(revision, set);
            Ok(())
        })
    }

    /// Applies a change of policies, and then tidies away the components that nothing names.
    fn hand_over<T: Send + 'static>(
        &self,
        engine: &Handle,
        change: impl FnOnce(&mut State) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (outcome, needed) =
            engine.apply_blocking(move |state| (change(state), state.digests()))?;
        if let Err(error) = self.folder.drop_components_except(&needed) {
            tracing::warn!(%error, "old components could not be removed");
        }
        outcome
    }

    /// If `keep`, the components are durable before anything can refer to them.
    fn prepare(&self, policies: &[Pushed], keep: bool) -> Result<Vec<Ready>, Failure> {
        if !(1..=Hook::ALL.len()).contains(&policies.len()) {
            return Err(Failure::invalid("push from one to four policies"));
        }
        let (mut components, mut members) = (Vec::new(), Vec::new());
        for pushed in policies {
            let bytes = component(pushed)?;
            members.push(self.load(&pushed.name, bytes.as_deref(), &pushed.settings)?);
            components.push(bytes);
        }
        let PolicySet(members) = PolicySet::new(members)?;
        for (loaded, bytes) in members.iter().zip(components).filter(|_| keep) {
            if let Some((digest, bytes)) = loaded.digest.as_ref().zip(bytes) {
                self.folder.keep_component(digest, &bytes)?;
            }
        }
        let ready =
            |(pushed, loaded): (&Pushed, _)| Ready::new(&pushed.name, &pushed.settings, loaded);
        Ok(policies.iter().zip(&members).map(ready).collect())
    }

    fn load(
        &self,
        label: &str,
        bytes: Option<&[u8]>,
        settings: &Map<String, Value>,
    ) -> Result<Loaded, LoadError> {
        match bytes {
            Some(bytes) => self.sandbox.load_bytes(label, bytes, settings).map_err(|p| p.of(label)),
            None => {
                self.sandbox.load(&PolicyRef { source: Source::Native, settings: settings.clone() })
            }
        }
    }

    pub fn revive(
        &self,
        Policy { label, digest, settings, .. }: &Policy,
    ) -> Result<Ready, Failure> {
        let bytes = digest.as_ref().map(|digest| self.folder.component(digest)).transpose()?;
        Ok(Ready::new(label, settings, &self.load(label, bytes.as_deref(), settings)?))
    }

    /// Installs the last revision over the last good one or, on a first start, the default set.
    ///
    /// A policy that no longer loads is ejected. If that stopped the daemon, no one could push another.
    pub fn recover(&self, state: &mut State) -> Result<(), Failure> {
        let Some(current) = state.revisions.history.back().cloned() else {
            let named =
                |name: &str| Pushed { name: name.into(), component: None, settings: Map::new() };
            state.install(self.prepare(&loomyard_shipped::DEFAULTS.map(named), true)?);
            state.record(DAEMON, "the default set".into());
            return Ok(());
        };
        let earlier = state.revisions.last_good().into_iter().flat_map(|good| &good.policies);
        let earlier = earlier.filter(|policy| !current.policies.contains(policy));
        state.install(earlier.filter_map(|policy| self.revive(policy).ok()).collect());
        let (mut gone, mut causes) = (Vec::new(), Vec::new());
        for policy in &current.policies {
            match self.revive(policy) {
                Ok(ready) => state.install(vec![ready]),
                Err(failure) => {
                    gone.push(policy);
                    causes.push(failure.problem.message);
                }
            }
        }
        if !gone.is_empty() {
            state
                .record_ejection(&gone, format!("a policy no longer loads: {}", causes.join("; ")));
        }
        Ok(())
    }
}

impl Terms {
    /// Shipped policies are checked when Loomyard is built.
    fn gate(&self, set: &[Ready]) -> Result<(), Failure> {
        let is_shipped = |ready: &&Ready| {
            loomyard_shipped::find(&ready.policy.label)
                .is_some_and(|own| Some(sha256_hex(own.bytes)) == ready.policy.digest)
        };
        for ready in set
            .iter()
            .filter(|ready| !self.unchecked && ready.policy.digest.is_some() && !is_shipped(ready))
        {
            if let Some(failure) = loomyard_check::check(&ready.loaded).failure {
                let message = format!(
                    "policy `{}` fails its check, so nothing was changed. {}. `loomyard policy check` gives the input; `policy push --unchecked` goes ahead anyway",
                    ready.policy.label, failure.flaw
                );
                return Err(Failure::new(
                    StatusCode::UNPROCESSABLE_ENTITY,
                    "failed-check",
                    message,
                ));
            }
        }
        // What it used and printed in the check is not part of its service.
        set.iter().for_each(|ready| ready.loaded.meter.clear());
        Ok(())
    }
}

/// With what the daemon has to say before the operator's own message.
fn explained(terms: Terms, preface: &str) -> Result<Terms, Failure> {
    if terms.message.len() > MESSAGE_BYTES {
        return Err(Failure::invalid(format!("a message may have {MESSAGE_BYTES} bytes")));
    }
    let parts = [preface, &terms.message].into_iter().filter(|part| !part.is_empty());
    Ok(Terms { message: Vec::from_iter(parts).join(". "), ..terms })
}

/// None for `native`.
fn component(pushed: &Pushed) -> Result<Option<Cow<'static, [u8]>>, Failure> {
    limits::check_name("a policy", &pushed.name)?;
    if Value::from(pushed.settings.clone()).to_string().len() > SETTINGS_BYTES {
        return Err(Failure::invalid("a policy's settings may have 64 KiB"));
    }
    let Some(encoded) = &pushed.component else { return Ok(Source::named(&pushed.name)?.read()?) };
    match BASE64_STANDARD.decode(encoded) {
        Ok(bytes) if bytes.len() as u64 <= COMPONENT_BYTES => Ok(Some(bytes.into())),
        Ok(_) => Err(Failure::invalid("a component may have 64 MiB")),
        Err(error) => Err(Failure::invalid(format!("`component` is not base64: {error}"))),
    }
}
