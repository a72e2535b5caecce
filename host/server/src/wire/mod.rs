//! The JSON of the HTTP API.
//!
//! Requests and responses have types of their own here, but many of their fields are the core's
//! types, such as `Class`, `Locality`, `Exit` and `Hook`, and a token holds the core's `Permit`. A
//! change to how one of those is serialized therefore changes the API.
//!
//! Requests refuse unknown fields, and responses may gain some.

mod app;
mod experiments;
mod listings;
mod node;
mod operator;
mod preemptions;
mod queues;
mod signals;
mod views;
mod words;
mod workload;

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use loomyard_core::{Epoch, Refusal, ResourceNames, Resources, Token, limits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use app::*;
pub use experiments::*;
pub use listings::*;
pub use node::*;
pub use operator::*;
pub use preemptions::*;
pub use queues::*;
pub use signals::*;
pub use views::*;
pub use words::*;
pub use workload::*;

/// Amounts by resource: `cpu` in millicores, `memory` in bytes, and devices in thousandths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Amounts(pub BTreeMap<String, u64>);

impl Amounts {
    /// Those that are not zero.
    pub fn of(size: &Resources, names: &ResourceNames) -> Self {
        let named = names.names().zip(size.amounts()).filter(|(_, amount)| **amount > 0);
        Self(named.map(|(name, amount)| (name.into(), *amount)).collect())
    }

    /// The resources that a limit applies to, with those of which it allows none.
    pub fn of_limit(limit: &Resources, names: &ResourceNames) -> Self {
        let named = names.names().zip(limit.padded(names.width()));
        let limited = named.filter(|(_, amount)| *amount < u64::MAX);
        Self(limited.map(|(name, amount)| (name.into(), amount)).collect())
    }

    /// By index.
    pub fn resolve(&self, names: &ResourceNames) -> Result<Resources, Refusal> {
        let mut amounts = [0; limits::RESOURCES];
        for (name, amount) in &self.0 {
            amounts[names.index(name).ok_or(Refusal::UnknownResource)?] = *amount;
        }
        Ok(amounts[..names.width()].iter().copied().collect())
    }
}

/// The id of an app or a container, as decimal text, since it can exceed 2^53.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Id(pub u64);

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl Serialize for Id {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

/// Writes a token as the permit's JSON and its signature, each in base64url, joined by a dot.
pub fn encode_token((permit, signature): (Vec<u8>, [u8; 32])) -> String {
    let mut token = String::with_capacity(2 * permit.len());
    BASE64_URL_SAFE_NO_PAD.encode_string(permit, &mut token);
    token.push('.');
    BASE64_URL_SAFE_NO_PAD.encode_string(signature, &mut token);
    token
}

/// Reads a token, without checking its signature.
pub fn decode_token(text: &str) -> Option<Token> {
    let (permit, signature) = text.split_once('.')?;
    let permit = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(permit).ok()?).ok()?;
    Some(Token {
        permit,
        signature: BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?.try_into().ok()?,
    })
}

/// Why something was turned down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The rule, for programs.
    pub code: String,
    /// The cause and the remedy, for people.
    pub message: String,
    /// The host's epoch, the container's version, the next batch's number, the expired
    /// incarnation or the running revision, where the problem is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<u64>,
}

impl From<&Refusal> for Problem {
    fn from(refusal: &Refusal) -> Self {
        Self { code: refusal.code(), message: refusal.to_string(), current: refusal.current() }
    }
}

impl Problem {
    /// Converts the problem back to a refusal. Only the refusals that a node's agent acts on keep
    /// their type.
    pub fn into_refusal(self, node: &str) -> Refusal {
        match (self.code.as_str(), self.current) {
            ("wrong-epoch", Some(epoch)) => Refusal::WrongEpoch { current: Epoch(epoch as u32) },
            ("node-expired", Some(incarnation)) => Refusal::NodeExpired { incarnation },
            ("unknown-node", _) => Refusal::UnknownNode { node: node.into() },
            _ => Refusal::Relayed(self.message),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// A field that is at its default is left out, so that an older reader never meets it.
pub(crate) fn is_zero(number: &i32) -> bool {
    *number == 0
}
