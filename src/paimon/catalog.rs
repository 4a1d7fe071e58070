//! What a Paimon table asks of its catalog. Schemas, tags, consumers and manifests are files under any catalog.

use std::fmt::Debug;

use async_trait::async_trait;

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

    /// Makes `snapshot` the latest, unless its id is taken. After an `Err` it is certain that it did not land.
    async fn commit(&self, branch: &str, snapshot: &Snapshot) -> Result<Commit>;

    /// Makes an earlier snapshot the latest. If it fails, the same call again finishes it.
    async fn roll_back(&self, branch: &str, to: RollbackTarget<'_>) -> Result<()>;

    /// Hears that a commit dropped these partitions, each given as the text of its values.
    async fn drop_partitions(&self, branch: &str, partitions: &[&[String]]) -> Result<()>;

    /// The directories of the catalog's other tables, which may keep files where this one does.
    async fn neighbours(&self) -> Result<Vec<Location>>;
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
    /// It comes from a tag: its file is absent or holds another commit.
    pub is_new: bool,
    /// Nothing below it is known to be its ancestor.
    pub becomes_earliest: bool,
    /// The snapshots that go, in that order. One has the target's id if the target replaces it.
    pub withdrawn: Vec<&'a Snapshot>,
}
