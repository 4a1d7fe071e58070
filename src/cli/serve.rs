//! `lakeside serve`

use std::sync::Arc;

use clap::Args;

use super::{logging::LogArgs, signals, target::LocalTarget, terminal};
use crate::{Result, engine::Engine, server::Server};

#[derive(Args)]
pub struct ServeArgs {
    /// Port 0 takes any free port [default: 127.0.0.1:50051]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Listen beyond loopback although no token is set
    #[arg(long)]
    allow_unauthenticated: bool,
    #[command(flatten)]
    target: LocalTarget,
}

impl ServeArgs {
    pub async fn run(self, log: &LogArgs) -> Result<()> {
        let mut config = self.target.config()?;
        config.server.listen = self.listen.unwrap_or(config.server.listen);
        config.server.allow_unauthenticated |= self.allow_unauthenticated;
        log.start_for_server(&config)?;
        if config.catalogs.is_empty() {
            tracing::warn!("no catalog is set up, so every call will fail; give --warehouse or --config");
        }
        let stop = signals::stop_requested()?;
        let server = Server::bind(Arc::new(Engine::new(&config)?), &config).await?;
        let address = server.address()?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, tls = config.server.tls.is_some(), "serving");
        // Scripts read the port from this line. A sidecar whose output nobody reads goes on.
        let _ = terminal::print_line(&format!("listening on {address}"));
        server.run(stop).await
    }
}
