//! One connection, which is closed if its client is dead or too slow.
//!
//! A connection has a deadline whenever none of its requests is being handled. That one rule covers
//! the TLS handshake, a request's head, an answer that is not read, and idleness. A request's body is
//! timed separately, by `Body`.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

/// A client has this long from connecting until the head of its first request has arrived.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// A client has this long to read an answer and send the head of its next request.
const NEXT_REQUEST: Duration = Duration::from_secs(60);

/// Both of those limits shrink to this while other connections are waiting for a place.
const WHEN_CROWDED: Duration = Duration::from_secs(1);

/// What the listener tells its connections.
pub struct Signals {
    pub draining: watch::Receiver<bool>,
    /// The listener signals this while a new connection waits for a place.
    pub crowded: watch::Receiver<()>,
}

struct Activity {
    requests: usize,
    idle_since: Instant,
    limit: Duration,
}

#[derive(Clone)]
struct Watch(Arc<Mutex<Activity>>);

/// A request that is being handled.
struct Busy(Watch);

impl Watch {
    fn lock(&self) -> MutexGuard<'_, Activity> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn busy(&self) -> Busy {
        self.lock().requests += 1;
        Busy(self.clone())
    }

    fn time_left(&self, longest: Duration) -> Duration {
        match *self.lock() {
            Activity { requests: 0, idle_since, limit } => {
                limit.min(longest).saturating_sub(idle_since.elapsed())
            }
            _ => longest,
        }
    }

    async fn lapse(&self, mut crowded: watch::Receiver<()>) {
        let mut longest = NEXT_REQUEST;
        while !self.time_left(longest).is_zero() {
            longest = tokio::select! {
                () = tokio::time::sleep(self.time_left(NEXT_REQUEST)) => NEXT_REQUEST,
                Ok(()) = crowded.changed() => WHEN_CROWDED,
            };
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = self.0.lock();
        activity.requests -= 1;
        (activity.idle_since, activity.limit) = (Instant::now(), NEXT_REQUEST);
    }
}

pub async fn drain_begins(mut draining: watch::Receiver<bool>) {
    // If the sender has gone, the daemon is stopping too.
    let _ = draining.wait_for(|draining| *draining).await;
}

pub async fn serve(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    Signals { draining, crowded }: Signals,
) {
    let activity = Activity { requests: 0, idle_since: Instant::now(), limit: FIRST_REQUEST };
    let watch = Watch(Arc::new(Mutex::new(activity)));
    let talk = async {
        stream.set_nodelay(true)?;
        match tls {
            Some(tls) => {
                speak_http(tls.accept(stream).await?, router, watch.clone(), draining).await
            }
            None => speak_http(stream, router, watch.clone(), draining).await,
        }
    };
    tokio::select! {
        biased;
        ended = talk => ended.unwrap_or_else(|error| tracing::debug!(%error, "a connection failed")),
        () = watch.lapse(crowded) => tracing::debug!("a silent connection was closed"),
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watch: Watch,
    draining: watch::Receiver<bool>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request| {
        let (busy, answer) = (watch.busy(), router.call(request));
        async move { (answer.await, busy).0 }
    });
    let http = Builder::new(TokioExecutor::new());
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        ended = &mut connection => return ended,
        () = drain_begins(draining) => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}
