//! `lakeside serve`

use std::sync::Arc;

use clap::Args;

use super::{logging::LogArgs, signals, target::LocalTarget, terminal};
use crate::{
    Result,
    clock::SystemClock,
    engine::Engine,
    server::{Server, Setup},
};

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Port 0 takes any free port [default: 127.0.0.1:50051]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Offer Prometheus metrics at http://HOST:PORT/metrics, without a token
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// Listen beyond loopback although no token is set
    #[arg(long)]
    allow_unauthenticated: bool,
    /// Offer the metrics beyond loopback, where anyone can read the names of tables in them
    #[arg(long)]
    allow_public_metrics: bool,
    /// Check the settings and exit, without listening or reaching storage
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    target: LocalTarget,
}

impl ServeArgs {
    pub(crate) async fn run(self, log: &LogArgs) -> Result<()> {
        let mut file = self.target.config()?;
        let server = &mut file.common.server;
        server.listen = self.listen.unwrap_or_else(|| server.listen.clone());
        server.metrics_listen = self.metrics_listen.or(server.metrics_listen.take());
        server.allow_unauthenticated |= self.allow_unauthenticated;
        server.allow_public_metrics |= self.allow_public_metrics;
        let config = &file.common;
        log.start_for_server(config)?;
        if config.catalogs.is_empty() {
            tracing::warn!("no catalog is set up, so every call will fail; give --warehouse or --config");
        }
        let engine = Arc::new(Engine::from_file(&file, Arc::new(SystemClock), &[])?);
        if self.check {
            Setup::new(engine, config).await?;
            return terminal::print_line("the settings are sound");
        }
        let stop = signals::stop_requested()?;
        let server = Server::bind(engine.clone(), config).await?;
        engine.start_schedules(stop.clone());
        let address = server.address()?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, tls = config.server.tls.is_some(), "serving");
        // Scripts read the port from this line. A sidecar whose output nobody reads goes on.
        let _ = terminal::print_line(&format!("listening on {address}"));
        if let Some(address) = server.metrics_address() {
            let _ = terminal::print_line(&format!("metrics on {address}"));
        }
        server.run(stop).await
    }
}
