//! All settings as their keys are written, and where they are read from.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{CatalogConfig, Limits, LogConfig, ScheduleConfig, ServerConfig};
use crate::{Error, Result};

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

/// Lays the `LAKESIDE__*` variables over a TOML file, if there is one, and has `parse` take the keys.
pub(super) fn read<T>(file: Option<&Path>, parse: fn(config::Value) -> Result<T, config::ConfigError>) -> Result<T> {
    let layered = |toml: &str| {
        config::Config::builder()
            .add_source(config::File::from_str(toml, config::FileFormat::Toml))
            .add_source(config::Environment::with_prefix("LAKESIDE").separator("__"))
            .build()
            .and_then(|keys| parse(keys.cache))
            .map_err(|error| Error::invalid(without_values(&error.to_string())).point_at_no_break_space(toml))
    };
    let Some(file) = file else { return layered("").map_err(|error| error.at("LAKESIDE__* variables")) };
    let text = std::fs::read_to_string(file).map_err(|error| Error::invalid(format!("cannot read it: {error}")));
    text.and_then(|text| layered(&text)).map_err(|error| error.at(file.display()))
}

impl Config {
    /// Reads a TOML file and lays the `LAKESIDE__*` variables over it.
    pub fn load(file: &Path) -> Result<Self> {
        read(Some(file), Self::deserialize)
    }

    /// The `LAKESIDE__*` variables alone.
    pub fn from_environment() -> Result<Self> {
        read(None, Self::deserialize)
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
        assert_eq!(lake.quiet_period, Some(std::time::Duration::from_secs(300)));
        assert_eq!(lake.storage["aws_allow_http"].0, "true");
        assert!(!format!("{config:?}").contains("hunter2"));
    }

    #[test]
    fn a_mistake_beside_a_secret_does_not_show_it() {
        for (text, place) in [
            ("[catalogs.lake.storage]\naws_secret_access_key = hunter2\n", "line 2"),
            ("[catalogs.lake]\npassword =\u{a0}'hunter2'\n", "Line 2 has a no-break space"),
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
