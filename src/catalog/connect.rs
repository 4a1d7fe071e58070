//! From a catalog's settings to the client of its kind.

use std::sync::Arc;

use super::{pointer::PointerRegistry, registry::Registry, rest::Rest, sql::Sql};
use crate::{
    Error, Result,
    config::{CatalogConfig, Metastore, TableFormat},
    storage::Storage,
};

/// The registry that a catalog's `uri` names, if it has one. Nothing is contacted yet.
pub(crate) fn configured(name: &str, config: &CatalogConfig, storage: &Storage) -> Result<Option<Arc<dyn Registry>>> {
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
    let Some(uri) = &config.uri else { return Ok(None) };
    Ok(Some(match config.metastore {
        _ if config.format == Some(TableFormat::Paimon) => {
            return Err(Error::invalid("`uri` is for Iceberg catalogs; Paimon tables are found in their `warehouse`"));
        }
        Metastore::Rest => Arc::new(Rest::new(&uri.0, config)?),
        Metastore::Jdbc => {
            Arc::new(PointerRegistry { pointer: Sql::new(name, &uri.0, config)?, storage: storage.clone() })
        }
        Metastore::Hive => return Err(Error::unsupported("Hive metastores are not supported")),
        Metastore::Filesystem => {
            return Err(Error::invalid("`uri` needs metastore = \"rest\" or metastore = \"jdbc\""));
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_would_be_ignored_are_refused_without_showing_a_secret() {
        let rest = r#""metastore": "rest", "uri": "http://127.0.0.1:1""#;
        for (settings, named) in [
            (r#""uri": "http://127.0.0.1:1""#.to_owned(), "metastore"),
            (r#""metastore": "rest", "token": "hunter2""#.to_owned(), "uri"),
            (format!(r#"{rest}, "password": "hunter2""#), "jdbc"),
            (format!(r#"{rest}, "format": "paimon""#), "Iceberg"),
            (format!(r#"{rest}, "token": "hunter2", "credential": "a:hunter2""#), "either"),
            (format!(r#"{rest}, "token": "hunter2\nx""#), "token"),
            (format!(r#"{rest}, "scope": "all""#), "credential"),
            (r#""metastore": "rest", "uri": "http://a:hunter2@127.0.0.1:1""#.to_owned(), "user"),
            (r#""metastore": "sql", "uri": "mysql://a:hunter2@127.0.0.1:1/x""#.to_owned(), "PostgreSQL"),
        ] {
            let config: CatalogConfig = serde_json::from_str(&format!("{{{settings}}}")).unwrap();
            let error = configured("lake", &config, &Storage::new(&config, &[]).unwrap()).unwrap_err();
            assert!(error.message.contains(named) && !error.message.contains("hunter2"), "{settings}: {error}");
        }
    }
}
