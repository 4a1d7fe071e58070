//! From a catalog's settings to the client of its kind.

use std::sync::Arc;

use super::{pointer::PointerRegistry, registry::Registry, rest::Rest, sql::Sql};
use crate::{Result, config::CatalogKind, storage::Storage};

/// The registry of a catalog that has one. Nothing is contacted yet.
pub(crate) fn registry(kind: &CatalogKind, storage: &Storage) -> Result<Option<Arc<dyn Registry>>> {
    Ok(Some(match kind {
        CatalogKind::Warehouse => return Ok(None),
        CatalogKind::Rest(settings) => Arc::new(Rest::new(settings)?),
        CatalogKind::Sql(settings) => {
            Arc::new(PointerRegistry { pointer: Sql::new(settings)?, storage: storage.clone() })
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::CatalogConfig;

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
            let storage = Storage::new(&config, &[]).unwrap();
            let error = CatalogKind::of("lake", &config).and_then(|kind| registry(&kind, &storage)).unwrap_err();
            assert!(error.message.contains(named) && !error.message.contains("hunter2"), "{settings}: {error}");
        }
    }
}
