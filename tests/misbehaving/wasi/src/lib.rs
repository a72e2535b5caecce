//! A placement policy that uses WASI in the way that its `fault` setting names, to test that the
//! sandbox keeps WASI inert. It opens no file and names no address.

mod bindings;

use std::fmt;

use bindings::wasi::cli::{environment, stdout};
use bindings::wasi::clocks::{monotonic_clock, wall_clock};
use bindings::wasi::filesystem::preopens;
use bindings::wasi::random::random;
use bindings::wasi::sockets::{network::IpAddressFamily, tcp_create_socket};
use loomyard_sdk::{Nodes, Placement, Policy, Shape, log};
use serde::{Deserialize, Serialize};

const YEAR_NS: u64 = 365 * 24 * 3600 * 1_000_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    /// Panics if it is given no folder.
    Files,
    /// Panics if it is refused a socket.
    Sockets,
    Sleep,
    Print,
    Ambient,
}

loomyard_sdk::settings! {
    /// Scores every node alike, after its one attempt.
    pub struct Misbehaving {
        fault: Fault = Fault::Files,
    }
}

impl Policy for Misbehaving {
    fn name(&self) -> Option<String> {
        Some(format!("misbehaving-{}", fmt::from_fn(|f| self.fault.serialize(f))))
    }
}

impl Placement for Misbehaving {
    fn score(&self, _shape: &Shape, nodes: Nodes) -> Vec<f64> {
        match self.fault {
            Fault::Files => assert!(!preopens::get_directories().is_empty(), "no folder is open"),
            Fault::Sockets => {
                tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).expect("no socket");
            }
            Fault::Sleep => monotonic_clock::subscribe_duration(YEAR_NS).block(),
            Fault::Print => {
                let written = stdout::get_stdout().blocking_write_and_flush(b"hello from stdout\n");
                written.expect("printing goes to the log");
            }
            Fault::Ambient => {
                let wall = wall_clock::now();
                log!("environment={:?}", environment::get_environment());
                log!("monotonic-ns={}", monotonic_clock::now());
                log!("wall-s={}.{:09}", wall.seconds, wall.nanoseconds);
                log!("random={}", random::get_random_u64());
            }
        }
        nodes.map(|_| 50.0)
    }
}

loomyard_sdk::export!(Misbehaving: Placement);
