//! The TCP listener: TLS, the connection limit and graceful shutdown.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use silt_session::{Error, ErrorClass, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::{Config, SHUTDOWN_TIMEOUT, TlsConfig};

/// Half the default file descriptor limit, which leaves descriptors for loads.
const MAX_CONNECTIONS: u32 = 512;
/// The timeout for the TLS handshake, and for the headers of each request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// A bound TCP socket with its TLS configuration.
pub struct Listener {
    pub local_address: SocketAddr,
    socket: std::net::TcpListener,
    tls_acceptor: Option<TlsAcceptor>,
}

impl Listener {
    /// Loads the TLS files in `config`, and binds its host and port.
    pub fn bind(
        Config {
            host, port, tls, ..
        }: &Config,
    ) -> Result<Self> {
        let tls_acceptor = tls.as_ref().map(build_tls_acceptor).transpose()?;
        let to_error = |cause| {
            Error::new(
                ErrorClass::Io,
                format!("cannot listen on {host}:{port}: {cause}"),
            )
        };
        let socket = std::net::TcpListener::bind((host.as_str(), *port)).map_err(to_error)?;
        socket.set_nonblocking(true).map_err(to_error)?;
        Ok(Self {
            local_address: socket.local_addr().map_err(to_error)?,
            socket,
            tls_acceptor,
        })
    }

    /// Accepts connections until `shutdown_signal` completes, then waits up to `SHUTDOWN_TIMEOUT` for them to close.
    pub async fn serve_connections(
        self,
        router: Router,
        shutdown_signal: impl Future<Output = ()>,
    ) -> Result<()> {
        let socket = TcpListener::from_std(self.socket)
            .map_err(|cause| Error::new(ErrorClass::Io, cause))?;
        let connection_permits = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let (shutdown_sender, shutdown_receiver) = watch::channel(());
        let accept_loop = async {
            while let Ok(permit) = connection_permits.clone().acquire_owned().await {
                let Ok((stream, _)) = socket.accept().await else {
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                };
                let connection = serve_connection(
                    stream,
                    self.tls_acceptor.clone(),
                    router.clone(),
                    shutdown_receiver.clone(),
                );
                tokio::spawn(async move {
                    connection.await;
                    drop(permit);
                });
            }
        };
        tokio::select! {
            () = accept_loop => {}
            () = shutdown_signal => {}
        }
        drop(socket);
        drop(shutdown_sender);
        let _ = timeout(
            SHUTDOWN_TIMEOUT,
            connection_permits.acquire_many(MAX_CONNECTIONS),
        )
        .await;
        Ok(())
    }
}

/// Connection errors are ignored, because they affect only that client.
async fn serve_connection(
    stream: TcpStream,
    tls_acceptor: Option<TlsAcceptor>,
    router: Router,
    shutdown_receiver: watch::Receiver<()>,
) {
    // A failure to set TCP_NODELAY only increases latency.
    let _ = stream.set_nodelay(true);
    let Some(tls_acceptor) = tls_acceptor else {
        return serve_http(stream, router, shutdown_receiver).await;
    };
    if let Ok(Ok(tls_stream)) = timeout(IDLE_TIMEOUT, tls_acceptor.accept(stream)).await {
        serve_http(tls_stream, router, shutdown_receiver).await;
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    mut shutdown_receiver: watch::Receiver<()>,
) {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = shutdown_receiver.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn build_tls_acceptor(
    TlsConfig {
        certificate_path,
        key_path,
    }: &TlsConfig,
) -> Result<TlsAcceptor> {
    let certificate_chain = CertificateDer::pem_file_iter(certificate_path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|cause| create_tls_error(certificate_path, cause))?;
    let private_key = PrivateKeyDer::from_pem_file(key_path)
        .map_err(|cause| create_tls_error(key_path, cause))?;
    let config =
        ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_no_client_auth()
                    .with_single_cert(certificate_chain, private_key)
            })
            .map_err(|cause| create_tls_error(certificate_path, cause))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn create_tls_error(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorClass::InvalidOption, format!("cannot set up TLS: {cause}"))
        .with_file(&path.to_string_lossy())
        .with_hint(
            "pass a certificate chain in `--tls-cert` and its unencrypted key in `--tls-key`, both in PEM format",
        )
}
