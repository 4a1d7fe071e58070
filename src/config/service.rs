//! Settings of the running sidecar: where it listens, whom it admits, its limits and its log.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

use super::Secret;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// As "host:port".
    pub listen: String,
    /// Where Prometheus reads `/metrics`. Unset: nowhere.
    pub metrics_listen: Option<String>,
    /// Listen beyond loopback although no token is set.
    pub allow_unauthenticated: bool,
    /// Offer the metrics, which no token guards, beyond loopback.
    pub allow_public_metrics: bool,
    /// By the name that the audit log shows.
    pub tokens: BTreeMap<String, TokenConfig>,
    pub tls: Option<TlsConfig>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:50051".to_owned(),
            metrics_listen: None,
            allow_unauthenticated: false,
            allow_public_metrics: false,
            tokens: BTreeMap::new(),
            tls: None,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenConfig {
    pub token: Option<Secret>,
    pub token_file: Option<PathBuf>,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Listings and dry runs.
    #[default]
    ReadOnly,
    ReadWrite,
}

/// Paths of PEM files.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Admit only clients with a certificate that this authority signed.
    pub client_ca: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Calls and listings that are waiting or running.
    pub max_concurrent_calls: usize,
    /// The size of one request.
    pub max_message_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_concurrent_calls: 256, max_message_bytes: 4 << 20 }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub format: LogFormat,
    /// A level, or directives such as "warn,lakeside=debug".
    pub level: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}
