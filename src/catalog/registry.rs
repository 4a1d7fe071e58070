//! Catalogs that say themselves which tables exist and where: a server or a database.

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
    paimon::{PaimonCatalog, TableMetastore},
    storage::{Location, Storage},
};

/// A table of any kind, by its directory.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    /// As "database.table", also where no call could name it.
    pub name: String,
    /// Unset for one that is neither Paimon's nor Iceberg's.
    pub format: Option<TableFormat>,
    pub location: Location,
}

/// For catalogs whose tables can lie inside each other's directories without a sign of it in the files.
#[async_trait]
pub(crate) trait Places: Debug + Send + Sync {
    async fn places(&self) -> Result<Vec<Place>>;
}

#[async_trait]
pub(crate) trait PaimonRegistry: Debug + Send + Sync {
    /// As [`Registry::names`], each with its directory if the listing gives that.
    async fn list(&self, database: Option<&str>) -> Result<Vec<(TableName, Option<Location>)>>;

    /// With the directory from a listing, the catalog need not be asked.
    async fn find(&self, name: &TableName, listed: Option<&Location>, own: &Storage) -> Result<Option<PaimonEntry>>;
}

pub(crate) struct PaimonEntry {
    pub location: Location,
    pub storage: Storage,
    pub catalog: Arc<dyn PaimonCatalog>,
    pub metastore: Arc<dyn TableMetastore>,
}

/// For Iceberg.
#[async_trait]
pub(crate) trait Registry: Debug + Send + Sync {
    /// The tables of one database, which must exist, or of all.
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>>;

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>>;

    /// With the credentials by which the table's files are reached.
    async fn storage(&self, _name: &TableName, _location: &Location, own: &Storage) -> Result<Storage> {
        Ok(own.clone())
    }

    /// Fails if the catalog takes no commits at all.
    async fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    /// As [`TableCatalog::commit`].
    async fn commit(&self, name: &TableName, base: &Metadata, change: &Change) -> Result<CommitOutcome>;
}

/// Finds each table's location. One that cannot be read is left out, with a warning in the log.
pub(crate) async fn located<F: Future<Output = Result<Option<Location>>>>(
    names: Vec<TableName>,
    locate: impl Fn(TableName) -> F,
) -> Result<Vec<(TableName, Location)>> {
    const AT_ONCE: usize = 8;
    let lookups: Vec<_> = names
        .into_iter()
        .map(|name| (locate(name.clone()), name))
        .map(|(lookup, name)| async move {
            match lookup.await {
                Ok(location) => Ok(location.map(|location| (name, location))),
                Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated) => Err(error),
                Err(error) => {
                    tracing::warn!("{name} is left out, because it cannot be read ({})", error.reason);
                    Ok(None)
                }
            }
        })
        .collect();
    Ok(stream::iter(lookups).buffered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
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

/// For a table of a metastore that holds other kinds too.
pub(crate) fn no_lake_table(name: &TableName) -> Error {
    Error::unsupported(format!("{} is in the catalog, but is neither a Paimon nor an Iceberg table", name.qualified()))
}

pub(crate) fn still_locked(name: &TableName, waited: std::time::Duration) -> Error {
    Error::conflict(format!("{} was still locked by another writer after {} s", name.qualified(), waited.as_secs()))
        .advise("Send the call again; the lock of a writer that died lapses by itself")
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
