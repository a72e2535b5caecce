//! TLS, randomness and digests.

use sha2::{Digest, Sha256};

/// The one provider of TLS, for the server and the client.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes that provider the one that clients use.
pub fn install_crypto() {
    // It fails only if it has been installed already.
    let _ = provider().install_default();
}

pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the system has randomness");
    hex::encode(random)
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
