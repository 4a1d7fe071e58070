//! What a Paimon table asks of its catalog. Schemas, tags, consumers and manifests are files under any catalog.

use std::{collections::BTreeMap, fmt::Debug};

use async_trait::async_trait;
use serde::Serialize;

use super::format::snapshot::Snapshot;
use crate::{
    Error, Result,
    storage::{FileInfo, Location},
};

/// The catalog's part in one table.
#[async_trait]
pub(crate) trait PaimonCatalog: Debug + Send + Sync {
    /// The id and the file of the snapshot that the branch's readers take for the latest.
    async fn latest(&self, branch: &str) -> Result<Option<(i64, FileInfo)>>;

    /// Makes a snapshot the latest, unless its id is taken. After an `Err` it is certain that it did not land.
    async fn commit(&self, branch: &str, new: NewSnapshot<'_>) -> Result<Commit>;

    /// Makes an earlier snapshot the latest. If it fails, the same call again finishes it.
    async fn roll_back(&self, branch: &str, to: RollbackTarget<'_>) -> Result<()>;

    /// The directories of the catalog's other tables, which may keep files where this one does.
    async fn neighbours(&self) -> Result<Vec<Location>>;
}

pub(crate) struct NewSnapshot<'a> {
    pub snapshot: &'a Snapshot,
    pub parent: Option<&'a Snapshot>,
    /// Worked out only for a server that keeps the history.
    pub statistics: Vec<PartitionStatistics>,
}

/// What a commit adds to a partition. The numbers are negative where it takes away.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartitionStatistics {
    pub spec: BTreeMap<String, String>,
    pub record_count: i64,
    pub file_size_in_bytes: i64,
    pub file_count: i64,
    pub last_file_creation_time: i64,
    pub total_buckets: i64,
}

#[must_use]
pub(crate) enum Commit {
    /// With the failure, if any, of a step that followed and that readers can do without.
    Landed(Option<Error>),
    Lost,
    /// It may have landed, or may yet.
    Unknown(Error),
}

pub(crate) struct RollbackTarget<'a> {
    pub snapshot: &'a Snapshot,
    /// The tag that the caller named, if any.
    pub tag: Option<&'a str>,
    /// It comes from a tag: its file is absent or holds another commit.
    pub is_new: bool,
    /// Nothing below it is known to be its ancestor.
    pub becomes_earliest: bool,
    /// The snapshots that go, in that order. One has the target's id if the target replaces it.
    pub withdrawn: Vec<&'a Snapshot>,
}
