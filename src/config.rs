//! Settings: a TOML file, overridden by `LAKESIDE__*` variables, or just a list of warehouses.

mod schedule;
mod service;

pub use schedule::ScheduleConfig;
pub use service::{Access, Limits, LogConfig, LogFormat, ServerConfig, TlsConfig, TokenConfig};

use std::{collections::BTreeMap, fmt, num::NonZeroU32, path::Path, time::Duration};

use serde::{Deserialize, Deserializer};

use crate::{Error, Result, clock};

/// The name of a warehouse that was given none.
pub const DEFAULT_CATALOG: &str = "default";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The zone of times that name none. Unset: the system's.
    pub time_zone: Option<String>,
    /// The catalog of calls that name none, where there are several.
    pub default_catalog: Option<String>,
    pub catalogs: BTreeMap<String, CatalogConfig>,
    pub server: ServerConfig,
    pub limits: Limits,
    pub log: LogConfig,
    /// The runs of `maintain` that a sidecar starts by itself, by name.
    pub schedules: BTreeMap<String, ScheduleConfig>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogConfig {
    /// A directory or an object-store URI.
    pub warehouse: String,
    /// Unset: each table's format is found from its directory.
    pub format: Option<TableFormat>,
    /// Who owns the tables. Storage cannot show that.
    pub metastore: Metastore,
    /// The REST server or the SQL database of an Iceberg catalog.
    pub uri: Option<Secret>,
    /// REST: a fixed bearer token.
    pub token: Option<Secret>,
    /// REST: OAuth client credentials, as `id:secret`.
    pub credential: Option<Secret>,
    /// REST: where `credential` buys tokens. Unset: `<uri>/v1/oauth/tokens`.
    pub oauth2_server_uri: Option<String>,
    /// REST: the OAuth scope. Unset: `catalog`.
    pub scope: Option<String>,
    /// REST: sent with every request to the catalog.
    pub headers: BTreeMap<String, Secret>,
    /// SQL: the name under which the writers know the catalog. Unset: its name here.
    pub catalog_name: Option<String>,
    /// SQL: these two replace those of `uri`.
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// Allow only listings and dry runs.
    pub read_only: bool,
    /// Procedures that are allowed only as dry runs.
    pub denied_procedures: Vec<String>,
    /// Refuse to race with a writer that committed more recently than this.
    #[serde(deserialize_with = "optional_duration")]
    pub quiet_period: Option<Duration>,
    /// Where, outside a table's own directory, its files may be deleted.
    pub external_locations: Vec<String>,
    /// Also allow the external paths that a table's own options declare.
    pub trust_table_external_paths: bool,
    /// Let a cloud client ask the machine for credentials when `storage` holds none.
    pub ambient_credentials: bool,
    /// The most storage requests under way at once.
    pub max_concurrent_requests: Option<usize>,
    /// The most storage requests begun in a second. Unset: no cap.
    pub max_requests_per_second: Option<NonZeroU32>,
    /// Keys of `object_store`'s S3, GCS and Azure clients.
    pub storage: BTreeMap<String, Secret>,
    /// Keys that replace those of `storage` where a row delete only reads. With them, it must ask for `acl=rw`.
    pub read_only_storage: BTreeMap<String, Secret>,
    /// What one row delete may use for its subqueries and its open files together.
    pub delete_memory_mb: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableFormat {
    Paimon,
    Iceberg,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metastore {
    /// The files are the truth: Paimon's filesystem catalog, or Iceberg's Hadoop catalog.
    #[default]
    #[serde(alias = "hadoop")]
    Filesystem,
    Hive,
    #[serde(alias = "sql")]
    Jdbc,
    Rest,
}

impl Metastore {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filesystem => "filesystem",
            Self::Hive => "hive",
            Self::Jdbc => "jdbc",
            Self::Rest => "rest",
        }
    }
}

/// Text that stays out of logs.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// Reads a setting such as `"10 min"`.
pub fn optional_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    Option::<String>::deserialize(input)?
        .map(|text| clock::parse_duration(&text).map_err(serde::de::Error::custom))
        .transpose()
}

impl Config {
    /// Reads a TOML file and lays the `LAKESIDE__*` variables over it.
    pub fn load(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).map_err(|error| Error::invalid(format!("cannot read it: {error}")));
        text.and_then(|text| Self::layered(&text)).map_err(|error| error.at(file.display()))
    }

    /// The `LAKESIDE__*` variables alone.
    pub fn from_environment() -> Result<Self> {
        Self::layered("").map_err(|error| error.at("LAKESIDE__* variables"))
    }

    fn layered(toml: &str) -> Result<Self> {
        config::Config::builder()
            .add_source(config::File::from_str(toml, config::FileFormat::Toml))
            .add_source(config::Environment::with_prefix("LAKESIDE").separator("__"))
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| Error::invalid(without_values(&error.to_string())))
    }

    /// One catalog for each `[NAME=]URI`.
    pub fn from_warehouses<S: AsRef<str>>(warehouses: &[S]) -> Result<Self> {
        let mut config = Self::default();
        for warehouse in warehouses {
            let (name, uri) = split_name(warehouse.as_ref());
            let catalog = CatalogConfig {
                warehouse: uri.to_owned(),
                trust_table_external_paths: true,
                ..CatalogConfig::default()
            };
            if config.catalogs.insert(name.to_owned(), catalog).is_some() {
                return Err(Error::invalid(format!(
                    "two warehouses are called {name:?}; give each its own name, as in --warehouse NAME=URI"
                )));
            }
        }
        Ok(config)
    }
}

/// The parser quotes the line or the value that it stumbles on, and that may be a secret.
fn without_values(message: &str) -> String {
    let is_quoted_source =
        |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let message = message.lines().filter(|line| !is_quoted_source(line)).collect::<Vec<_>>().join(": ");
    match message.split_once("string \"").zip(message.rsplit_once("\", expected")) {
        Some(((before, _), (_, after))) => format!("{before}text, expected{after}"),
        None => message,
    }
}

fn split_name(warehouse: &str) -> (&str, &str) {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    warehouse.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or((DEFAULT_CATALOG, warehouse))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        Config::load(file.path())
    }

    #[test]
    fn a_path_with_an_equals_sign_is_not_a_name() {
        assert_eq!(split_name("lake=s3://b/w"), ("lake", "s3://b/w"));
        assert_eq!(split_name("/data/env=prod"), (DEFAULT_CATALOG, "/data/env=prod"));
    }

    #[test]
    fn a_file_gives_catalogs_and_hides_secrets() {
        let text = "[catalogs.Lake]\nwarehouse = '/w'\nquiet_period = '5 min'\n\
                    [catalogs.Lake.storage]\naws_secret_access_key = 'hunter2'\naws_allow_http = true\n";
        let config = load(text).unwrap();
        let lake = &config.catalogs["Lake"];
        assert_eq!(lake.quiet_period, Some(Duration::from_secs(300)));
        assert_eq!(lake.storage["aws_allow_http"].0, "true");
        assert!(!format!("{config:?}").contains("hunter2"));
    }

    #[test]
    fn a_mistake_beside_a_secret_does_not_show_it() {
        for (text, place) in [
            ("[catalogs.lake.storage]\naws_secret_access_key = hunter2\n", "line 2"),
            ("[server.tokens]\nflink = 'hunter2'\n", "server.tokens.flink"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.message.contains(place) && !error.message.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_misspelt_key_is_named() {
        let error = load("[catalogs.lake]\nwarehose = '/w'\n").unwrap_err();
        assert!(error.message.contains("warehose"), "{error}");
    }
}
