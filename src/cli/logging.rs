//! The log, as text or JSON on standard error. An event is always exactly one line, and holds no secret.

use std::io;

use clap::Args;
use tracing_subscriber::EnvFilter;

use super::terminal;
use crate::{
    Error, Result,
    config::{Config, LogFormat},
    engine::{AUDIT, CALL_SPAN, Secrets},
};

#[derive(Args)]
#[command(next_help_heading = "Log")]
pub(crate) struct LogArgs {
    /// error, warn, info, debug or trace, or directives such as warn,lakeside=debug
    #[arg(long, global = true, env = "LAKESIDE_LOG", value_name = "LEVEL")]
    log_level: Option<String>,
    /// One line of text or of JSON for each event [default: text]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

impl LogArgs {
    /// Logs warnings, unless more was asked for.
    pub(crate) fn start(&self, config: &Config) -> Result<()> {
        self.install(config, &self.directives(config, "warn"))
    }

    /// A sidecar keeps its audit lines whatever the level.
    pub(crate) fn start_for_server(&self, config: &Config) -> Result<()> {
        self.install(config, &format!("{AUDIT}=info,{}", self.directives(config, "info")))
    }

    fn directives(&self, config: &Config, default: &str) -> String {
        match self.log_level.as_deref().or(config.log.level.as_deref()).unwrap_or(default) {
            // Libraries log request headers at their finer levels, so a bare level is ours alone.
            directives if directives.contains('=') => directives.to_owned(),
            level @ ("off" | "error") => level.to_owned(),
            level => format!("warn,lakeside={level}"),
        }
    }

    fn install(&self, config: &Config, directives: &str) -> Result<()> {
        let filter = EnvFilter::try_new(format!("{CALL_SPAN}=error,{directives}"))
            .map_err(|error| Error::invalid(format!("log level: {error}")))?;
        let secrets = Secrets::of(config);
        let lines = move || Line { bytes: Vec::new(), secrets: secrets.clone() };
        let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_writer(lines).with_ansi(false);
        let installed = match self.log_format.unwrap_or(config.log.format) {
            LogFormat::Text => subscriber.try_init(),
            LogFormat::Json => subscriber.json().flatten_event(true).with_span_list(false).try_init(),
        };
        installed.map_err(|error| Error::internal(format!("cannot start the log: {error}")))
    }
}

/// Collects one event and writes it when dropped.
struct Line {
    bytes: Vec<u8>,
    secrets: Secrets,
}

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        terminal::note(&self.secrets.hide(String::from_utf8_lossy(&self.bytes).trim_end().to_owned()));
    }
}
