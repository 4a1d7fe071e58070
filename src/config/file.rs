//! The settings in the form that catalogs are built from: each catalog is of one kind, and has that kind's keys.
//!
//! [`Config`] and [`CatalogConfig`] have only public fields, so they cannot gain a key or a kind. These types can.

use std::collections::BTreeMap;

use super::{CatalogConfig, Config, Metastore, Secret, TableFormat};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct ConfigFile {
    default_catalog: Option<String>,
    catalogs: Vec<CatalogEntry>,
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

impl ConfigFile {
    pub(crate) fn default_catalog(&self) -> Option<&String> {
        self.default_catalog.as_ref()
    }

    pub(crate) fn catalogs(&self) -> &[CatalogEntry] {
        &self.catalogs
    }

    /// Refuses every key that its catalog's kind would ignore.
    pub(crate) fn from_config(config: &Config) -> Result<Self> {
        let entry = |(name, common): (&String, &CatalogConfig)| {
            let kind = CatalogKind::of(name, common).map_err(|error| error.at(format!("catalog {name}")))?;
            Ok(CatalogEntry { name: name.clone(), kind, common: common.clone() })
        };
        let catalogs = config.catalogs.iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { default_catalog: config.default_catalog.clone(), catalogs })
    }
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
