//! Paimon on Hive: the metastore gives a location and a lock, and may list partitions and point at the Iceberg view.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use thrift::protocol::TType;

use super::{
    Hive,
    client::{addresses, unless_thrown},
    entry::{Entry, METADATA_LOCATION},
    lock::HiveLock,
    tables::was_overtaken,
    wire::{Value, record, text, texts},
};
use crate::{
    Error, Result,
    catalog::{
        TableName,
        registry::{PaimonEntry, PaimonRegistry},
    },
    clock::{Clock, SystemClock},
    config::TableFormat,
    error::reason,
    invocation::Invocation,
    paimon::{FileCatalog, HeldLock, PartitionList, TableMetastore, ViewCatalog, lock_names, partition_values},
    storage::{Location, Storage},
};

/// Partitions in one request.
const BATCH: usize = 200;

#[async_trait]
impl PaimonRegistry for Hive {
    async fn list(&self, database: Option<&str>) -> Result<Vec<(TableName, Option<Location>)>> {
        self.each_table(database, |format, entry| {
            (format == Some(TableFormat::Paimon)).then(|| Some((entry.listed_name()?, entry.location().ok())))?
        })
        .await
    }

    async fn find(&self, name: &TableName, listed: Option<&Location>, own: &Storage) -> Result<Option<PaimonEntry>> {
        let location = match listed {
            Some(location) => location.clone(),
            None => match self.entry_of(name, TableFormat::Paimon).await? {
                Some(entry) => entry.location()?,
                None => return Ok(None),
            },
        };
        let catalog = Arc::new(FileCatalog { storage: own.clone(), warehouse: None, table: location.clone() });
        let metastore = Arc::new(HiveTable { hive: self.clone(), name: name.clone(), location: location.clone() });
        Ok(Some(PaimonEntry { location, storage: own.clone(), catalog, metastore }))
    }
}

#[derive(Debug)]
struct HiveTable {
    hive: Hive,
    name: TableName,
    location: Location,
}

impl HiveTable {
    async fn entry(&self) -> Result<Entry> {
        let entry = self.hive.entry(&self.name.database, &self.name.table).await?;
        entry.filter(|entry| entry.location().is_ok_and(|location| location == self.location)).ok_or_else(|| {
            Error::not_found(reason::TABLE_NOT_FOUND, "the table was dropped or renamed during the call")
        })
    }
}

#[async_trait]
impl TableMetastore for HiveTable {
    fn excludes_writers(&self) -> bool {
        self.hive.client.settings.lock.is_some()
    }

    async fn lock(&self, branch: &str, call: &Invocation) -> Result<Option<Box<dyn HeldLock>>> {
        let lock =
            HiveLock::take(&self.hive.client, &self.name, &lock_names(&self.name.table, branch), &call.control).await?;
        Ok(lock.map(|lock| Box::new(lock) as _))
    }

    fn partitions(&self) -> Option<&dyn PartitionList> {
        Some(self)
    }
}

#[async_trait]
impl PartitionList for HiveTable {
    async fn list(&self) -> Result<(Vec<String>, BTreeSet<Vec<String>>)> {
        let entry = self.entry().await?;
        let (database, table) = entry.name();
        let names = self
            .hive
            .client
            .ask("get_partition_names", [(1, text(database)), (2, text(table)), (3, Value::I16(-1))])
            .await?;
        Ok((
            entry.partition_keys(),
            names.items_at(&[]).iter().filter_map(|name| name.text_at(&[])).map(partition_values).collect(),
        ))
    }

    async fn add(&self, partitions: &[(Vec<String>, String)]) -> Result<()> {
        let seconds = i32::try_from(SystemClock.now() / 1000).unwrap_or(i32::MAX);
        for batch in partitions.chunks(BATCH) {
            let entry = self.entry().await?;
            let (database, table) = entry.name();
            let parts = Value::List(
                TType::Struct,
                batch.iter().map(|(values, path)| entry.partition(values, path, seconds)).collect(),
            );
            let (if_not_exists, need_result) = (Value::Bool(true), Value::Bool(false));
            let request =
                record([(1, text(database)), (2, text(table)), (3, parts), (4, if_not_exists), (5, need_result)]);
            self.hive.client.ask("add_partitions_req", [(1, request)]).await?;
        }
        Ok(())
    }

    async fn remove(&self, partition: &[String]) -> Result<()> {
        let delete_data = Value::Bool(false);
        let arguments =
            [(1, text(&self.name.database)), (2, text(&self.name.table)), (3, texts(partition)), (4, delete_data)];
        unless_thrown(self.hive.client.ask("drop_partition", arguments).await, 1).map(drop)
    }
}

#[async_trait]
impl ViewCatalog for Hive {
    fn is_at(&self, uri: &str) -> bool {
        addresses(uri).is_some_and(|named| named.iter().any(|address| self.client.addresses.contains(address)))
    }

    async fn pointer(&self, database: &str, table: &str) -> Result<Option<String>> {
        Ok(self.entry(database, table).await?.and_then(|entry| entry.parameter(METADATA_LOCATION).map(str::to_owned)))
    }

    /// Java takes no lock for this either.
    async fn move_pointer(&self, database: &str, table: &str, from: &str, to: &str) -> Result<()> {
        let entry = self.entry(database, table).await?;
        let Some(entry) = entry.filter(|entry| entry.parameter(METADATA_LOCATION) == Some(from)) else { return Ok(()) };
        self.repoint(entry, from, to)
            .await
            .or_else(|failure| if was_overtaken(&failure) { Ok(()) } else { Err(failure.error) })
    }
}
