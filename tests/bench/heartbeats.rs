//! Nodes that each send their own heartbeat once a second.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::daemon::Daemon;

const THREADS: usize = 25;

/// A bare HTTP client. A full one would use more of the machine than the daemon does.
struct Connection {
    stream: BufReader<TcpStream>,
    head: String,
}

impl Connection {
    fn open(daemon: &Daemon) -> Self {
        let stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
        stream.set_nodelay(true).unwrap();
        let head = format!("POST /v1/reports HTTP/1.1\r\nAuthorization: Bearer {}", daemon.token());
        Self { stream: BufReader::new(stream), head }
    }

    fn report(&mut self, fields: &str) {
        let body = format!(r#"{{"reports": [{{{fields}}}]}}"#);
        let request = format!("{}\r\nContent-Length: {}\r\n\r\n{body}", self.head, body.len());
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
        let head = self.stream.by_ref().lines().map(Result::unwrap).take_while(|l| !l.is_empty());
        let length = head.fold(0, |known, line| {
            line.strip_prefix("content-length: ").map_or(known, |text| text.parse().unwrap())
        });
        let mut answer = vec![0; length];
        self.stream.read_exact(&mut answer).unwrap();
        assert_eq!(String::from_utf8_lossy(&answer), r#"{"replies":[{"orders":[]}]}"#);
    }
}

/// How many milliseconds each heartbeat took, of the nodes named `PREFIX-0` and on.
/// With a `spec`, each
/// report restates it under a new sequence number, which is news and has to be stored.
pub fn beat(
    daemon: &Daemon,
    (prefix, nodes): (&str, usize),
    seconds: usize,
    spec: Option<&str>,
) -> Vec<f64> {
    let status = daemon.status();
    let (epoch, first_sequence) = (&status["epoch"], status["now_ms"].as_u64().unwrap() as usize);
    let connections = Vec::from_iter((0..THREADS).map(|_| Connection::open(daemon)));
    let start = Instant::now();
    let beat = |first: usize, mut connection: Connection| {
        let beats = (first..nodes * seconds).step_by(THREADS).map(|beat| {
            // Timed from when it was due, so that falling behind counts.
            let due = start + Duration::from_secs_f64(beat as f64 / nodes as f64);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let (node, sequence) = (beat % nodes, first_sequence + beat / nodes);
            let news = spec.map(|spec| format!(r#", "spec": {spec}"#)).unwrap_or_default();
            connection.report(&format!(
                r#""node": "{prefix}-{node}", "epoch": {epoch}, "sequence": {sequence}{news}"#
            ));
            due.elapsed().as_secs_f64() * 1000.0
        });
        beats.collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let threads = connections.into_iter().enumerate();
        let threads =
            Vec::from_iter(threads.map(|(first, own)| scope.spawn(move || beat(first, own))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
