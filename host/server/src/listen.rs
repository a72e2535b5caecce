//! The socket, with or without TLS, until a signal or the engine's end drains it.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use crate::routes::{Api, router};
use crate::serve::{Options, ServeError, start_error};

/// How long requests under way get to finish.
const DRAIN: Duration = Duration::from_secs(10);

pub async fn listen(
    options: &Options,
    api: Arc<Api>,
    (drain, engine_ended): (watch::Sender<bool>, oneshot::Receiver<()>),
    ready: impl FnOnce(&str),
) -> Result<(), ServeError> {
    crate::install_crypto();
    let tls = match &options.tls {
        Some((chain, key)) => {
            Some(RustlsConfig::from_pem_file(chain, key).await.map_err(ServeError::Tls)?)
        }
        None => None,
    };
    let failed = |error| ServeError::Listen(options.listen, error);
    let listener = TcpListener::bind(options.listen).map_err(failed)?;
    let address = listener.set_nonblocking(true).and(listener.local_addr()).map_err(failed)?;
    let handle = axum_server::Handle::new();
    let server = axum_server::from_tcp(listener).map_err(failed)?.handle(handle.clone());

    let mut terminate = signal(SignalKind::terminate()).map_err(start_error)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(start_error)?;
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = engine_ended => {} }
        tracing::info!("draining");
        drain.send_replace(true);
        handle.graceful_shutdown(Some(DRAIN));
    });
    if tls.is_none() && !address.ip().is_loopback() {
        tracing::warn!("tokens will cross the network in the clear; give --tls-cert and --tls-key");
    }
    ready(&format!("{}://{address}", if tls.is_some() { "https" } else { "http" }));
    let service = router(api).into_make_service();
    match tls {
        Some(tls) => {
            server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await
        }
        None => server.acceptor(NoDelayAcceptor).serve(service).await,
    }
    .map_err(failed)
}
