//! Paimon's JDBC catalog: a row of `paimon_tables` says that a table exists, in its usual place in the warehouse.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::tz::TimeZone;

use super::{
    connection::{Db, text},
    lock,
};
use crate::{
    Result,
    catalog::{
        TableName,
        registry::{PaimonEntry, PaimonRegistry, listed_name, no_such_database},
    },
    config::SqlSettings,
    invocation::Invocation,
    paimon::{FileCatalog, HeldLock, TableMetastore, lock_names},
    storage::{Location, Storage},
};

const ALL_TABLES: &str = "SELECT database_name, table_name FROM paimon_tables WHERE catalog_key = $1";
const ONE_TABLE: &str = "SELECT database_name, table_name FROM paimon_tables WHERE catalog_key = $1 AND database_name = $2 AND table_name = $3";
const ONE_DATABASE: &str =
    "SELECT database_name FROM paimon_database_properties WHERE catalog_key = $1 AND database_name = $2";
const CATALOGS: &str =
    "SELECT catalog_key AS name FROM paimon_tables UNION SELECT catalog_key FROM paimon_database_properties";

#[derive(Debug)]
pub(crate) struct PaimonSql {
    db: Arc<Db>,
    warehouse: Location,
    lock: Option<Duration>,
    lock_zone: Option<TimeZone>,
}

impl PaimonSql {
    pub(crate) fn new(settings: &SqlSettings, warehouse: &Location) -> Result<Self> {
        Ok(Self {
            db: Db::new(settings, "paimon_tables")?.into(),
            warehouse: warehouse.clone(),
            lock: settings.lock,
            lock_zone: settings.lock_zone.clone(),
        })
    }

    async fn names(&self, statement: &str, values: &[&str]) -> Result<Vec<TableName>> {
        let name = |row| listed_name(&text(row, "database_name")?, &text(row, "table_name")?);
        let rows = self.db.select(statement, values).await?;
        if rows.is_empty() {
            self.db.check_catalog_name(CATALOGS).await?;
        }
        Ok(rows.iter().filter_map(name).collect())
    }

    fn directory(&self, name: &TableName) -> Result<Location> {
        self.warehouse.child(&format!("{}.db", name.database))?.child(&name.table)
    }
}

#[async_trait]
impl PaimonRegistry for PaimonSql {
    async fn list(&self, database: Option<&str>) -> Result<Vec<(TableName, Option<Location>)>> {
        let mut names = self.names(ALL_TABLES, &[&self.db.catalog]).await?;
        names.retain(|name| database.is_none_or(|database| name.database == database));
        if let Some(database) = database.filter(|_| names.is_empty())
            && self.db.select(ONE_DATABASE, &[&self.db.catalog, database]).await?.is_empty()
        {
            return Err(no_such_database(database));
        }
        Ok(names.into_iter().map(|name| (name.clone(), self.directory(&name).ok())).collect())
    }

    async fn find(&self, name: &TableName, _: Option<&Location>, own: &Storage) -> Result<Option<PaimonEntry>> {
        // MySQL also finds a name in another case, whose directory is another.
        let found = self.names(ONE_TABLE, &[&self.db.catalog, &name.database, &name.table]).await?;
        let Some(name) = found.into_iter().find(|found| found.qualified() == name.qualified()) else { return Ok(None) };
        let location = self.directory(&name)?;
        let catalog =
            FileCatalog { storage: own.clone(), warehouse: Some(self.warehouse.clone()), table: location.clone() };
        let patience = if self.lock.is_some() && lock::is_used(&self.db).await? { self.lock } else { None };
        let metastore = Arc::new(SqlTable { db: self.db.clone(), name, patience, zone: self.lock_zone.clone() });
        Ok(Some(PaimonEntry { location, storage: own.clone(), catalog: Arc::new(catalog), metastore }))
    }
}

#[derive(Debug)]
struct SqlTable {
    db: Arc<Db>,
    name: TableName,
    /// Unset if no lock is taken.
    patience: Option<Duration>,
    zone: Option<TimeZone>,
}

#[async_trait]
impl TableMetastore for SqlTable {
    fn excludes_writers(&self) -> bool {
        self.patience.is_some()
    }

    async fn lock(&self, branch: &str, call: &Invocation) -> Result<Option<Box<dyn HeldLock>>> {
        let Some(patience) = self.patience else { return Ok(None) };
        let prefix = format!("{}.{}", self.db.catalog, self.name.database);
        let ids = lock_names(&self.name.table, branch).into_iter().map(|table| format!("{prefix}.{table}"));
        let call = &Invocation { zone: self.zone.as_ref().unwrap_or(&call.zone).clone(), ..call.clone() };
        Ok(Some(Box::new(lock::take(&self.db, &self.name, ids.collect(), patience, call).await?)))
    }
}
