//! Iceberg catalogs that say themselves which tables exist and where: a REST server or an SQL database.

use std::{fmt::Debug, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{TableName, paimon_view};
use crate::{
    Error, ErrorKind, Result,
    config::TableFormat,
    error::reason,
    iceberg::{Change, CommitOutcome, Metadata, TableCatalog},
    storage::{Location, Storage},
};

#[async_trait]
pub(crate) trait Registry: Debug + Send + Sync {
    /// The tables of one database, which must exist, or of all.
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>>;

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>>;

    /// Fails if the catalog takes no commits at all.
    async fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    /// As [`TableCatalog::commit`].
    async fn commit(&self, name: &TableName, base: &Metadata, change: &Change) -> Result<CommitOutcome>;
}

/// Loads each table for its location. One that cannot be read is left out, with a warning in the log.
pub(crate) async fn tables(
    registry: &dyn Registry,
    database: Option<&str>,
) -> Result<Vec<(TableName, TableFormat, Location)>> {
    const AT_ONCE: usize = 8;
    let locate = |name: TableName| async move {
        let located =
            registry.load(&name).await.and_then(|found| found.map(|it| Location::parse(&it.directory())).transpose());
        match located {
            Ok(location) => Ok(location.map(|location| (name, TableFormat::Iceberg, location))),
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated) => Err(error),
            Err(error) => {
                tracing::warn!("{name} is left out, because it cannot be read ({})", error.reason);
                Ok(None)
            }
        }
    };
    let found = stream::iter(registry.names(database).await?).map(locate).buffered(AT_ONCE);
    Ok(found.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

/// A listed table's name, unless no call could spell it.
pub(crate) fn listed_name(database: &str, table: &str) -> Option<TableName> {
    let name = TableName::new(database, table).ok().filter(|name| name.branch.is_none());
    if name.is_none() {
        tracing::warn!("table {table:?} of {database:?} is left out, because no call could name it");
    }
    name
}

pub(crate) fn no_such_database(database: &str) -> Error {
    Error::not_found(reason::DATABASE_NOT_FOUND, format!("the catalog has no database {database}"))
}

pub(crate) fn unreachable(catalog: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, reason::CATALOG_UNAVAILABLE, format!("cannot reach {catalog}: {cause}"))
}

/// Escapes all but the characters that mean the same in every part of a URL.
pub(crate) fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Debug)]
pub(crate) struct RegisteredTable {
    pub registry: Arc<dyn Registry>,
    pub name: TableName,
    pub storage: Storage,
}

#[async_trait]
impl TableCatalog for RegisteredTable {
    async fn load(&self) -> Result<Metadata> {
        let gone = || Error::not_found(reason::TABLE_NOT_FOUND, "the table was dropped or renamed during the call");
        self.registry.load(&self.name).await?.ok_or_else(gone)
    }

    async fn check_writable(&self, current: &Metadata) -> Result<()> {
        self.registry.check_writable().await?;
        paimon_view::refuse(&self.storage, current).await
    }

    async fn commit(&self, base: &Metadata, change: &Change) -> Result<CommitOutcome> {
        self.registry.commit(&self.name, base, change).await
    }
}
