//! The settings in the form that catalogs are built from: each catalog is of one kind, and has that kind's keys.
//!
//! [`Config`] and [`CatalogConfig`] have only public fields, so they cannot gain a key or a kind. These types can.

use std::{collections::BTreeMap, path::Path};

use super::{CatalogConfig, Config, Metastore, Secret, TableFormat, load};
use crate::{Error, Result};

const ALLOWED_HOSTS: &str = "allowed_hosts";

#[derive(Debug)]
pub(crate) struct ConfigFile {
    /// The keys that [`Config`] has a field for.
    pub common: Config,
    /// By catalog.
    allowed_hosts: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone)]
pub(crate) struct CatalogEntry {
    pub name: String,
    pub kind: CatalogKind,
    /// For what every kind has: the warehouse, storage, rights and limits.
    pub common: CatalogConfig,
}

/// Who says which tables exist, and where.
#[derive(Debug, Clone)]
pub(crate) enum CatalogKind {
    /// The directories of the warehouse.
    Warehouse,
    Rest(RestSettings),
    Sql(SqlSettings),
}

#[derive(Debug, Clone)]
pub(crate) struct RestSettings {
    pub uri: Secret,
    /// As the server knows it. Empty: its only one.
    pub warehouse: String,
    pub login: Login,
    pub headers: BTreeMap<String, Secret>,
    /// Where, beside the host of `uri`, the server may direct our requests.
    pub allowed_hosts: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Login {
    Anonymous,
    Token(Secret),
    OAuth { credential: Secret, server: Option<String>, scope: Option<String> },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SqlSettings {
    pub uri: Secret,
    /// The value of the column `catalog_name`.
    pub catalog_name: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
}

impl From<Config> for ConfigFile {
    fn from(common: Config) -> Self {
        Self { common, allowed_hosts: BTreeMap::new() }
    }
}

impl ConfigFile {
    /// Like [`Config::load`], or without a file [`Config::from_environment`].
    pub(crate) fn load(file: Option<&Path>) -> Result<Self> {
        load::read(file, |mut keys| {
            let mut allowed_hosts = BTreeMap::new();
            let catalogs = table(&mut keys).and_then(|keys| table(keys.get_mut("catalogs")?));
            for (name, catalog) in catalogs.into_iter().flatten() {
                if let Some(hosts) = table(catalog).and_then(|keys| keys.remove(ALLOWED_HOSTS)) {
                    let unfit = |_| format!("`catalogs.{name}.{ALLOWED_HOSTS}` must be a list of hosts");
                    allowed_hosts.insert(
                        name.clone(),
                        hosts.try_deserialize().map_err(unfit).map_err(config::ConfigError::Message)?,
                    );
                }
            }
            Ok(Self { common: keys.try_deserialize()?, allowed_hosts })
        })
    }

    /// Refuses every key that its catalog's kind would ignore.
    pub(crate) fn catalogs(&self) -> Result<Vec<CatalogEntry>> {
        let kind = |name: &str, common| match (CatalogKind::of(name, common)?, self.allowed_hosts.get(name).cloned()) {
            (kind, None) => Ok(kind),
            (CatalogKind::Rest(rest), Some(allowed_hosts)) => {
                Ok(CatalogKind::Rest(RestSettings { allowed_hosts, ..rest }))
            }
            _ => Err(Error::invalid(format!("`{ALLOWED_HOSTS}` needs metastore = \"rest\" and a `uri`"))),
        };
        let entries = self.common.catalogs.iter().map(|(name, common)| {
            let kind = kind(name, common).map_err(|error| error.at(format!("catalog {name}")))?;
            Ok(CatalogEntry { name: name.clone(), kind, common: common.clone() })
        });
        entries.collect()
    }
}

fn table(value: &mut config::Value) -> Option<&mut config::Map<String, config::Value>> {
    if let config::ValueKind::Table(keys) = &mut value.kind { Some(keys) } else { None }
}

impl CatalogKind {
    pub(crate) fn of(name: &str, config: &CatalogConfig) -> Result<Self> {
        let settings = [
            ("token", config.token.is_some(), Metastore::Rest),
            ("credential", config.credential.is_some(), Metastore::Rest),
            ("oauth2_server_uri", config.oauth2_server_uri.is_some(), Metastore::Rest),
            ("scope", config.scope.is_some(), Metastore::Rest),
            ("headers", !config.headers.is_empty(), Metastore::Rest),
            ("catalog_name", config.catalog_name.is_some(), Metastore::Jdbc),
            ("user", config.user.is_some(), Metastore::Jdbc),
            ("password", config.password.is_some(), Metastore::Jdbc),
        ];
        for (key, is_set, metastore) in settings {
            if is_set && (config.metastore != metastore || config.uri.is_none()) {
                return Err(Error::invalid(format!("`{key}` needs metastore = \"{}\" and a `uri`", metastore.name())));
            }
        }

        let Some(uri) = config.uri.clone() else { return Ok(Self::Warehouse) };
        match config.metastore {
            _ if config.format == Some(TableFormat::Paimon) => {
                Err(Error::invalid("`uri` is for Iceberg catalogs; Paimon tables are found in their `warehouse`"))
            }
            Metastore::Rest => Ok(Self::Rest(RestSettings {
                uri,
                warehouse: config.warehouse.clone(),
                login: Login::of(config)?,
                headers: config.headers.clone(),
                allowed_hosts: Vec::new(),
            })),
            Metastore::Jdbc => Ok(Self::Sql(SqlSettings {
                uri,
                catalog_name: config.catalog_name.clone().unwrap_or_else(|| name.to_owned()),
                user: config.user.clone(),
                password: config.password.clone(),
            })),
            Metastore::Hive => Err(Error::unsupported("Hive metastores are not supported")),
            Metastore::Filesystem => Err(Error::invalid("`uri` needs metastore = \"rest\" or metastore = \"jdbc\"")),
        }
    }
}

impl Login {
    fn of(config: &CatalogConfig) -> Result<Self> {
        let (server, scope) = (config.oauth2_server_uri.clone(), config.scope.clone());
        match (config.token.clone(), config.credential.clone()) {
            (Some(_), Some(_)) => Err(Error::invalid("give either `token` or `credential`")),
            (None, Some(credential)) => Ok(Self::OAuth { credential, server, scope }),
            _ if scope.is_some() || server.is_some() => {
                Err(Error::invalid("`scope` and `oauth2_server_uri` need a `credential`"))
            }
            (Some(token), None) if token.0.trim().is_empty() => Err(Error::invalid("`token` is empty")),
            (Some(token), None) => Ok(Self::Token(token)),
            (None, None) => Ok(Self::Anonymous),
        }
    }
}
