//! A proxy in front of the API server. It can hold a bind, lose its reply, answer a request itself,
//! reset a watch, or be down.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::free_port;
use crate::plane::{Plane, Process, eventually};

/// An HTTP request whose length is given in its head.
pub struct Request {
    head: String,
    body: Vec<u8>,
}

impl Request {
    pub fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = head
            .lines()
            .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        client.read_exact(&mut body)?;
        Ok(Self { head, body })
    }

    /// The path, without its query.
    pub fn path(&self) -> &str {
        self.head.split([' ', '?']).nth(1).unwrap()
    }

    pub fn is_read(&self) -> bool {
        self.head.starts_with("GET ")
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// An HTTP answer. One with the code 429 asks for a pause of two seconds.
pub fn answer(code: u16, body: &Value) -> String {
    let (body, pause) = (body.to_string(), if code == 429 { "retry-after: 2\r\n" } else { "" });
    let length = body.len();
    format!(
        "HTTP/1.1 {code} \r\n{pause}content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

/// An error as the API server would give it.
pub fn failure(code: u16, message: &str) -> String {
    answer(code, &json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}

type Interceptor = dyn Fn(&Request) -> Option<String> + Send + Sync;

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
    interceptor: Mutex<Option<Arc<Interceptor>>>,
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

    /// From now on, a request for which this returns an answer does not reach the API server.
    pub fn intercept(&self, with: impl Fn(&Request) -> Option<String> + Send + Sync + 'static) {
        *self.switches.interceptor.lock().unwrap() = Some(Arc::new(with));
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, switches: &Switches) -> io::Result<()> {
    client.set_nodelay(true)?;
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
    let mut requests = BufReader::new(client.try_clone()?);
    loop {
        let request = Request::read(&mut requests)?;
        if request.path().ends_with("/pods")
            && request.head.contains("watch=true")
            && switches.expire.swap(false, SeqCst)
        {
            let gone = r#"{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}"#;
            write!(client, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{gone}\n")?;
            return client.shutdown(Shutdown::Both);
        }
        if request.path().ends_with("/binding") {
            switches.is_holding.store(true, SeqCst);
            eventually("release", || (!switches.hold.load(SeqCst)).then_some(()));
            switches.is_holding.store(false, SeqCst);
            cut.store(switches.lose_reply.swap(false, SeqCst), SeqCst);
        }
        let interceptor = switches.interceptor.lock().unwrap().clone();
        match interceptor.and_then(|intercept| intercept(&request)) {
            Some(answer) => client.write_all(answer.as_bytes())?,
            None => server.write_all(&[request.head.as_bytes(), &request.body].concat())?,
        }
    }
}
