//! Iceberg on Hive: a parameter of the table names its metadata file, and a lock guards a change.

use async_trait::async_trait;

use super::{
    Hive,
    entry::{Entry, METADATA_LOCATION},
    lock::HiveLock,
    tables::was_overtaken,
};
use crate::{
    Error, Result,
    catalog::{
        TableName,
        pointer::{Pointer, Swap},
        registry::no_lake_table,
    },
    config::TableFormat,
    iceberg::Metadata,
    invocation::Control,
    paimon::HeldLock,
};

/// What the metastore's database can hold in one parameter.
const LONGEST_PARAMETER: usize = 32_672;

/// Sets what Java's Hive catalog derives from the current snapshot.
fn describe(entry: &mut Entry, metadata: &Metadata) {
    let current = metadata.current_snapshot();
    let summary = current.map(|snapshot| &snapshot.summary().additional_properties);
    let total = |key: &str| summary.and_then(|summary| summary.get(key)).cloned();
    let parameters = [
        ("current-snapshot-id", current.map(|snapshot| snapshot.snapshot_id().to_string())),
        ("current-snapshot-timestamp-ms", current.map(|snapshot| snapshot.timestamp_ms().to_string())),
        (
            "current-snapshot-summary",
            summary
                .and_then(|summary| serde_json::to_string(summary).ok())
                .filter(|json| json.len() <= LONGEST_PARAMETER),
        ),
        ("snapshot-count", Some(metadata.snapshots().count().to_string())),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
        ("COLUMN_STATS_ACCURATE", None),
    ];
    parameters.iter().for_each(|(key, value)| entry.set_parameter(key, value.as_deref()));
}

impl Hive {
    async fn swap_under(&self, lock: Option<&HiveLock>, name: &TableName, from: &str, to: &Metadata) -> Result<Swap> {
        let entry = self.entry(&name.database, &name.table).await?;
        let Some(mut entry) = entry.filter(|entry| entry.parameter(METADATA_LOCATION) == Some(from)) else {
            return Ok(Swap::Lost);
        };
        describe(&mut entry, to);
        let heartbeat =
            || async { futures::future::OptionFuture::from(lock.map(HiveLock::confirm)).await.unwrap_or(Ok(())) };
        heartbeat().await?;
        match self.repoint(entry, from, &to.file).await {
            // Without the lock, a writer that read before our alter may still replace it.
            Ok(()) => Ok(heartbeat().await.map_or_else(Swap::Unknown, |()| Swap::Landed)),
            Err(failure) if was_overtaken(&failure) => Ok(Swap::Lost),
            // An exception may come from a listener, after the change.
            Err(failure) if failure.was_sent => Ok(Swap::Unknown(failure.error)),
            Err(failure) => Err(failure.error),
        }
    }
}

#[async_trait]
impl Pointer for Hive {
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>> {
        self.each_table(database, |format, entry| {
            (format == Some(TableFormat::Iceberg)).then(|| entry.listed_name())?
        })
        .await
    }

    async fn get(&self, name: &TableName) -> Result<Option<String>> {
        let Some(entry) = self.entry_of(name, TableFormat::Iceberg).await? else { return Ok(None) };
        if entry.parameter("encryption.key-id").is_some() {
            return Err(Error::unsupported("the table is encrypted (`encryption.key-id`); maintain it with Spark"));
        }
        entry.parameter(METADATA_LOCATION).map(|file| Some(file.to_owned())).ok_or_else(|| no_lake_table(name))
    }

    async fn swap(&self, name: &TableName, from: &str, to: &Metadata) -> Result<Swap> {
        let lock = HiveLock::take(&self.client, name, std::slice::from_ref(&name.table), &Control::default()).await?;
        let outcome = self.swap_under(lock.as_ref(), name, from, to).await;
        if let Some(lock) = lock
            && let Err(error) = Box::new(lock).release().await
        {
            tracing::warn!(%error, "the lock of {name} stays until the metastore lets it lapse");
        }
        outcome
    }
}
