//! Bearer tokens, and who may do what. Only a token's hash is kept.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use loomyard_core::limits;
use loomyard_store::{Change, Table};
use serde::{Deserialize, Serialize};

use crate::crypto::{random_hex, sha256_hex};
use crate::problem::Failure;
use crate::routes::Api;
use crate::stored;
use crate::wire::{Credential, Grant, Role};

const TOKENS: usize = 100_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    id: u32,
    grant: stored::Grant,
    hash: String,
}

/// Read by every request, and written only by the engine, along with the store.
pub struct Directory(RwLock<BTreeMap<u32, Stored>>);

impl Directory {
    pub fn new(stored: Vec<Stored>) -> Self {
        Self(RwLock::new(stored.into_iter().map(|entry| (entry.id, entry)).collect()))
    }

    pub fn issue(&self, grant: Grant) -> Result<(Credential, Change), Failure> {
        limits::check_name("a token", &grant.name)?;
        if let Some(queue) = &grant.queue {
            limits::check_name("a queue", queue)?;
            if grant.role != Role::App {
                return Err(Failure::invalid("only an app's token has a queue"));
            }
        }
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= TOKENS {
            return Err(Failure::invalid(format!("there may be {TOKENS} tokens; revoke some")));
        }
        // Ids are drawn and not counted, so that a repeated revocation cannot hit a newer token.
        let mut drawn =
            std::iter::repeat_with(|| getrandom::u32().expect("the system has randomness"));
        let id = drawn.find(|id| !all.contains_key(id)).unwrap_or_default();
        let token = format!("loomyard_{id}_{}", random_hex(32));
        let stored = Stored { id, grant: grant.clone().into(), hash: sha256_hex(&token) };
        let change = Change::put(Table::Credentials, id.into(), &stored);
        all.insert(id, stored);
        Ok((Credential { id, grant, token: Some(token) }, change))
    }

    pub fn revoke(&self, id: u32) -> Result<Change, Failure> {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if !all.contains_key(&id) {
            return Err(Failure::not_found(format!("there is no token {id}")));
        }
        if !all.values().any(|other| other.id != id && other.grant.role == Role::Admin) {
            let message = "this is the last admin token; issue another first";
            return Err(Failure::conflict("last-admin", message));
        }
        all.remove(&id);
        Ok(Change::delete(Table::Credentials, id.into()))
    }

    pub fn list(&self) -> Vec<Credential> {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.values()
            .map(|own| Credential { id: own.id, grant: own.grant.clone().into(), token: None })
            .collect()
    }

    /// Timing can leak at most how much of a hash matched, which does not help to guess a token.
    fn authenticate(&self, token: &str) -> Option<Grant> {
        let id = token.split('_').nth(1)?.parse().ok()?;
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.get(&id)
            .filter(|stored| stored.hash == sha256_hex(token))
            .map(|stored| stored.grant.clone().into())
    }
}

/// The holder of a token that is an admin's, or has one of the roles in the mask `ROLES`. Taking
/// one as an argument guards a route, before its body is read.
pub struct Caller<const ROLES: u8>(pub Grant);

const fn bit(role: Role) -> u8 {
    1 << role as u8
}

pub type Admin = Caller<0>;
pub type Reader = Caller<{ bit(Role::ReadOnly) }>;
pub type NodeCaller = Caller<{ bit(Role::Node) }>;
pub type AppCaller = Caller<{ bit(Role::App) }>;
pub type YarnCaller = Caller<{ bit(Role::Yarn) }>;
pub type AppOrReader = Caller<{ bit(Role::App) | bit(Role::ReadOnly) }>;
pub type Anyone = Caller<{ u8::MAX }>;

impl<const ROLES: u8> Caller<ROLES> {
    /// A node's or an app's token covers only its own names.
    pub fn check_owns(&self, name: &str) -> Result<(), Failure> {
        let Grant { role, name: own, .. } = &self.0;
        let covered = own.strip_suffix('*').map_or(own == name, |prefix| name.starts_with(prefix));
        if covered || matches!(role, Role::Admin | Role::ReadOnly) {
            return Ok(());
        }
        Err(Failure::forbidden(format!("this token is for `{own}` only")))
    }

    pub fn check_queue(&self, queue: &str) -> Result<(), Failure> {
        match &self.0.queue {
            Some(own) if own != queue => {
                Err(Failure::forbidden(format!("this token is for queue `{own}` only")))
            }
            _ => Ok(()),
        }
    }
}

impl<const ROLES: u8> FromRequestParts<Arc<Api>> for Caller<ROLES> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Failure> {
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = given
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let grant = bearer
            .and_then(|(_, token)| api.directory.authenticate(token.trim()))
            .ok_or_else(|| {
                let message = "send a valid token, as `Authorization: Bearer TOKEN`";
                Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
            })?;
        if grant.role != Role::Admin && ROLES & bit(grant.role) == 0 {
            return Err(Failure::forbidden("this token's role may not do that"));
        }
        Ok(Self(grant))
    }
}
