//! What an app shows to a node to launch or grow a container.
//!
//! The books issue unsigned [`Permit`]s and hold no secret. Whoever hands one to an app signs it.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::{ContainerId, Epoch, Execution, Millis, Name, Origin, Resources, Version};

/// What a permit is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// Starting the container.
    Launch {
        /// How the node treats it.
        execution: Execution,
        /// What the node keeps about it.
        origin: Origin,
    },
    /// Growing it.
    Increase,
}

/// The host's word that a container may have a size on a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permit {
    /// The container.
    #[serde(with = "crate::id_text")]
    pub container: ContainerId,
    /// The version that using this gives it.
    pub version: Version,
    /// The size that using this gives it.
    pub size: Resources,
    /// It is refused from this time on.
    #[serde(rename = "deadline_ms")]
    pub deadline: Millis,
    /// It is refused in any other epoch.
    pub epoch: Epoch,
    /// The node.
    pub node: Name,
    /// It is refused once the node has restarted, since the node then forgets what was revoked.
    #[serde(with = "crate::id_text")]
    pub incarnation: u64,
    /// What it is for.
    pub purpose: Purpose,
}

/// A signed permit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// What it allows.
    pub permit: Permit,
    /// HMAC-SHA-256 under the node's key.
    pub signature: [u8; 32],
}

/// The host's secret, from which each node's key is derived.
#[derive(Clone)]
pub struct Keyring(Hmac<Sha256>);

/// Signs for one node only, so a node cannot forge another's tokens.
#[derive(Clone)]
pub struct NodeKey(pub [u8; 32]);

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

impl Permit {
    /// What a signature covers: the permit as JSON.
    pub fn signed_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(384);
        serde_json::to_writer(&mut bytes, self).expect("a permit is plain data");
        bytes
    }
}

impl Keyring {
    /// A keyring with this secret.
    pub fn new(secret: &[u8]) -> Self {
        Self(keyed(secret))
    }

    /// The key to give to a node.
    pub fn node_key(&self, node: &str) -> NodeKey {
        NodeKey(self.0.clone().chain_update(node).finalize().into_bytes().into())
    }

    /// Signs a permit for the node that it names.
    pub fn sign(&self, permit: Permit) -> Token {
        Token { signature: self.signed(&permit).1, permit }
    }

    /// What a permit's signature covers, and the signature.
    pub fn signed(&self, permit: &Permit) -> (Vec<u8>, [u8; 32]) {
        let bytes = permit.signed_bytes();
        let signature = self.node_key(&permit.node).mac(&bytes).finalize().into_bytes().into();
        (bytes, signature)
    }
}

impl NodeKey {
    pub(crate) fn verifies(&self, token: &Token) -> bool {
        self.mac(&token.permit.signed_bytes()).verify_slice(&token.signature).is_ok()
    }

    fn mac(&self, bytes: &[u8]) -> Hmac<Sha256> {
        keyed(&self.0).chain_update(bytes)
    }
}

impl fmt::Debug for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NodeKey(..)")
    }
}
