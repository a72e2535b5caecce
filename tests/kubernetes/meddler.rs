//! A proxy in front of the API server, which can hold a bind, lose its reply, reset a watch, or be down.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::plane::{Plane, Process, eventually, free_port};

#[derive(Default)]
pub struct Switches {
    /// Binds wait while this is set.
    pub hold: AtomicBool,
    pub is_holding: AtomicBool,
    /// The next bind goes through, and its connection is cut before the reply.
    pub lose_reply: AtomicBool,
    /// The next watch of pods is told that its version is too old.
    pub expire: AtomicBool,
    down: AtomicBool,
    open: Mutex<Vec<TcpStream>>,
}

pub struct Meddler {
    pub switches: Arc<Switches>,
    _plain: Process,
}

impl Meddler {
    /// Writes the kubeconfig `meddled`, which has the shipped role.
    pub fn start(plane: &Plane) -> Self {
        let (port, listener) = (free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
        let plain = plane
            .spawn(&format!("kubectl --kubeconfig role proxy --address 127.0.0.1 --port {port}"));
        eventually("the proxy", || TcpStream::connect(("127.0.0.1", port)).ok());
        plane.write_kubeconfig(
            "meddled",
            &format!("http://{}", listener.local_addr().unwrap()),
            &plane.role_token(),
        );
        let switches = Arc::<Switches>::default();
        let shared = switches.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().filter(|_| !shared.down.load(SeqCst)) {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    relay(client, TcpStream::connect(("127.0.0.1", port))?, &shared)
                });
            }
        });
        Self { switches, _plain: plain }
    }

    pub fn set_down(&self, down: bool) {
        self.switches.down.store(down, SeqCst);
        self.switches
            .open
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|open| _ = open.shutdown(Shutdown::Both));
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, switches: &Switches) -> std::io::Result<()> {
    switches.open.lock().unwrap().push(client.try_clone()?);
    let (mut from, mut to, cut) =
        (server.try_clone()?, client.try_clone()?, Arc::new(AtomicBool::new(false)));
    let is_cut = cut.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 14];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && !is_cut.load(SeqCst)
            && to.write_all(&buffer[..count]).is_ok()
        {}
        to.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 1 << 14];
    while let count @ 1.. = client.read(&mut buffer)? {
        let request = String::from_utf8_lossy(&buffer[..count]);
        if request.contains("/pods?")
            && request.contains("watch=true")
            && switches.expire.swap(false, SeqCst)
        {
            let gone = r#"{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}"#;
            write!(client, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{gone}\n")?;
            return client.shutdown(Shutdown::Both);
        }
        if request.contains("/binding") {
            switches.is_holding.store(true, SeqCst);
            eventually("release", || (!switches.hold.load(SeqCst)).then_some(()));
            switches.is_holding.store(false, SeqCst);
            cut.store(switches.lose_reply.swap(false, SeqCst), SeqCst);
        }
        server.write_all(&buffer[..count])?;
    }
    Ok(())
}
