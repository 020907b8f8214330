//! `silt serve`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use silt_server::{Config, Server, TlsConfig};
use silt_session::{Error, Result};

use crate::CliContext;
use crate::terminal::SignalAction;

/// The arguments of `silt serve`.
#[derive(Args)]
pub struct ServeArgs {
    /// The port to listen on; 0 selects an unused port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Serve HTTPS with this certificate chain, in PEM format
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM format
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The maximum number of statements that run concurrently
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    max_running: u16,
    /// The maximum number of queued statements; further requests get HTTP 429
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_queued: u16,
}

impl CliContext {
    /// Runs `silt serve` until SIGTERM or SIGINT.
    pub fn run_serve_command(&self, args: ServeArgs) -> Result<()> {
        self.session.principal.require_admin("run the server")?;
        if self.session.executor.is_some() {
            return Err(Error::unsupported("`--executor ray` with `serve`"));
        }
        let shutdown = self.terminal.begin_operation(SignalAction::StopAfterBatch);
        let tls = args
            .tls_cert
            .zip(args.tls_key)
            .map(|(certificate_path, key_path)| TlsConfig {
                certificate_path,
                key_path,
            });
        let is_plaintext = tls.is_none();
        let server = Server::bind(Config {
            home_directory: self.session.catalog.home().to_owned(),
            host: args.host,
            port: args.port,
            tls,
            max_running_statements: args.max_running.into(),
            max_queued_statements: args.max_queued.into(),
            log_error: write_log_line,
        })?;
        write_log_line(&format!("listening on {}", server.url()));
        if is_plaintext && !server.local_address().ip().is_loopback() {
            write_log_line(
                "note: clients send their tokens unencrypted; pass --tls-cert and --tls-key",
            );
        }
        server.run(&shutdown.cancellation)
    }
}

/// Ignores write errors, because a closed stderr must not stop the server.
fn write_log_line(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
