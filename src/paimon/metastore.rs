//! What a metastore has of a Paimon table beside its name: a lock, a list of partitions, and the pointer of its view.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use super::format::{options::Options, snapshot::Snapshot};
use crate::{Result, invocation::Invocation, storage::Location};

/// A metastore that we can reach, as it speaks for one table.
#[async_trait]
pub(crate) trait TableMetastore: Debug + Send + Sync {
    /// Whether Java's writers cannot replace our commit, on any store.
    fn excludes_writers(&self) -> bool;

    /// Takes the lock under which Java commits, if there is one.
    async fn lock(&self, _branch: &str, _call: &Invocation) -> Result<Option<Box<dyn HeldLock>>> {
        Ok(None)
    }

    fn partitions(&self) -> Option<&dyn PartitionList> {
        None
    }

    fn history(&self) -> Option<&dyn ServedHistory> {
        None
    }
}

/// A catalog whose tables lie anywhere, so that the warehouse does not show them all.
#[async_trait]
pub(crate) trait ListedTables: Debug + Send + Sync {
    /// The directories of its Paimon tables.
    async fn directories(&self) -> Result<Vec<Location>>;
}

#[async_trait]
pub(crate) trait HeldLock: Send + Sync {
    /// Fails if it has lapsed.
    async fn confirm(&self) -> Result<()>;

    async fn release(self: Box<Self>) -> Result<()>;
}

/// Java locks the name that the writer typed, and a bare name may lead to a branch.
pub(crate) fn lock_names(table: &str, branch: &str) -> Vec<String> {
    vec![table.to_owned(), format!("{table}$branch_{branch}")]
}

/// The partitions that a metastore lists. Each is given by its values.
#[async_trait]
pub(crate) trait PartitionList: Send + Sync {
    /// The keys, in lower case, and the partitions.
    async fn list(&self) -> Result<(Vec<String>, BTreeSet<Vec<String>>)>;

    /// Each comes with its path below the table's directory.
    async fn add(&self, partitions: &[(Vec<String>, String)]) -> Result<()>;

    /// Deletes no file.
    async fn remove(&self, partition: &[String]) -> Result<()>;
}

/// A server that commits and rolls back itself. Readers believe it, and not the files.
#[async_trait]
pub(crate) trait ServedHistory: Send + Sync {
    /// The id and the options of the main branch's schema, as they were when the table was opened.
    fn schema(&self) -> (i64, &Options);

    async fn latest(&self, branch: &str) -> Result<Option<Snapshot>>;

    async fn branches(&self) -> Result<Vec<String>>;

    async fn tags(&self, branch: &str) -> Result<Vec<String>>;

    async fn drop_branch(&self, branch: &str) -> Result<()>;
}

/// A Hive metastore of our configuration, to which a table may publish its Iceberg view.
#[async_trait]
pub(crate) trait ViewCatalog: Debug + Send + Sync {
    /// Whether a table's `metadata.iceberg.uri` means this one.
    fn is_at(&self, uri: &str) -> bool;

    /// The metadata file that a table's entry names.
    async fn pointer(&self, database: &str, table: &str) -> Result<Option<String>>;

    /// Does nothing if the entry no longer names `from`.
    async fn move_pointer(&self, database: &str, table: &str, from: &str, to: &str) -> Result<()>;
}

/// The same for an Iceberg REST catalog.
#[async_trait]
pub(crate) trait ViewServer: Debug + Send + Sync {
    fn is_at(&self, uri: &str, warehouse: &str) -> bool;

    /// A table's metadata.
    async fn load(&self, database: &str, table: &str) -> Result<Option<Value>>;

    /// Does nothing if a requirement of the commit fails.
    async fn update(&self, database: &str, table: &str, commit: Value) -> Result<()>;
}

#[derive(Debug, Default)]
pub(crate) struct ViewCatalogs {
    pub hive: Vec<Arc<dyn ViewCatalog>>,
    pub rest: Vec<Arc<dyn ViewServer>>,
}
