//! Reads the metadata directory, and the Paimon roots that it should describe.

use std::{collections::HashMap, time::Duration};

use backon::Retryable;

use super::{
    View,
    manifest_list::{self, ListEntry},
    metadata::Metadata,
};
use crate::{
    Error, ErrorKind, Result,
    error::reason,
    paimon::roots::Root,
    storage::{FileInfo, Location},
};

pub(crate) const VERSION_HINT: &str = "version-hint.text";
/// Java's rollback leaves this file, to make its next commit look for abandoned versions.
pub(crate) const RETIRE_PENDING: &str = "retire-pending";
/// A writer may still be publishing, or cleaning up after, a commit that is younger than this.
pub(crate) const BUSY_MILLIS: i64 = 60_000;
const WAITS_MILLIS: [u64; 8] = [10, 20, 50, 100, 200, 400, 800, 1600];

pub(crate) struct State {
    /// The directory by name, listed before the Paimon snapshots: a version above those is not just newer.
    pub files: HashMap<String, FileInfo>,
    pub versions: Vec<i64>,
    /// The metadata of the latest Paimon snapshot, or else the newest.
    pub base: Option<Metadata>,
    /// The id of every snapshot that Paimon's readers see.
    pub snapshot_ids: Vec<i64>,
    /// Those from the start of the Iceberg history on, and the latest.
    pub snapshots: Vec<Root>,
    pub tags: Vec<Root>,
}

impl State {
    /// A writer publishes the view just after its Paimon snapshot, and only then reads the metadata to build on.
    fn awaits_writer(&self, now: i64) -> bool {
        let (Some(base), Some(latest)) = (&self.base, self.snapshots.last()) else { return false };
        base.current_snapshot_id < latest.id() && now.saturating_sub(latest.snapshot.time_millis) < BUSY_MILLIS
    }
}

impl View {
    pub(super) fn file(&self, name: &str) -> Result<Location> {
        self.settings.directory.child(name).map_err(|error| Error::corrupt(error.message))
    }

    pub(super) fn version_file(&self, version: i64) -> Result<Location> {
        self.file(&format!("v{version}.metadata.json"))
    }

    /// Given the time, it waits a little for a writer that is in the middle of a commit.
    pub(super) async fn state(&self, now: Option<i64>) -> Result<State> {
        // An `Err` is a reading that is worth another try. The last one has to do.
        let read = || async move {
            match self.try_state().await {
                Ok(Some(state)) if now.is_none_or(|now| !state.awaits_writer(now)) => Ok(Ok(state)),
                Ok(unsettled) => Err(unsettled),
                Err(error) => Ok(Err(error)),
            }
        };
        let settled = read.retry(WAITS_MILLIS.map(Duration::from_millis).into_iter()).await;
        settled.unwrap_or_else(|last| last.ok_or_else(kept_changing))
    }

    /// `None` if something that was listed went before it was read.
    async fn try_state(&self) -> Result<Option<State>> {
        let files = self.list_files().await?;
        let version = |name: &String| name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok();
        let mut versions: Vec<i64> = files.keys().filter_map(version).collect();
        versions.sort_unstable();

        let series = self.table.snapshots().await?;
        let Some(latest_id) = series.latest() else {
            // Whatever the directory holds is of a table that was dropped, and goes with the first commit.
            let (snapshot_ids, snapshots, tags) = Default::default();
            return Ok(Some(State { files, versions, base: None, snapshot_ids, snapshots, tags }));
        };
        let Some(latest) = self.table.load(&series, |id| id == latest_id).await?.pop() else { return Ok(None) };
        let mut base = self.read_version(latest_id).await?;
        let is_current = base.as_ref().and_then(Metadata::head).is_some_and(|head| head.is_of(&latest.snapshot));
        if let Some(newest) = versions.last().filter(|newest| **newest > latest_id || base.is_none()) {
            let Some(newest) = self.read_version(*newest).await? else { return Ok(None) };
            match base.as_mut().filter(|_| is_current) {
                // Row ids that readers have seen are never handed out again.
                Some(base) => base.next_row_id = base.next_row_id.map(|next| next.max(newest.next_row_id.unwrap_or(0))),
                None => base = Some(newest),
            }
        }

        let snapshot_ids: Vec<i64> = series.ids().filter(|id| Some(*id) >= series.earliest()).collect();
        let listed = base.iter().flat_map(|base| &base.snapshots).map(|listed| listed.snapshot_id);
        let first = listed.fold(latest_id, i64::min).max(series.earliest().unwrap_or(latest_id));
        let snapshots = self.table.load(&series, |id| id >= first).await?;
        // Tags come last, because a commit can pass from an expiring snapshot to a new tag.
        let tag_files = self.table.tag_files(&self.table.branch).await?;
        let tag_count = tag_files.len();
        let tags = self.table.load_tags(&self.table.branch, tag_files).await?;
        let is_whole = tags.len() == tag_count && snapshots.last().is_some_and(|last| last.is_same(&latest));
        Ok(is_whole.then_some(State { files, versions, base, snapshot_ids, snapshots, tags }))
    }

    pub(super) async fn list_files(&self) -> Result<HashMap<String, FileInfo>> {
        let listed = self.table.storage.list(&self.settings.directory).await?.files;
        Ok(listed.into_iter().map(|file| (file.location.name().to_owned(), file)).collect())
    }

    async fn read_version(&self, version: i64) -> Result<Option<Metadata>> {
        let parse = |bytes: bytes::Bytes| match Metadata::parse(&bytes)? {
            metadata if metadata.current_snapshot_id == version => Ok(metadata),
            _ => Err(Error::corrupt("Paimon did not write it: its current snapshot is not its version")),
        };
        let read = self.table.read_settled(&self.version_file(version)?, parse).await;
        Ok(read.map_err(unreadable)?.map(|(metadata, _)| metadata))
    }

    pub(super) async fn read_list(&self, name: &str) -> Result<Option<Vec<ListEntry>>> {
        let file = self.file(name)?;
        let bytes = self.table.storage.read(&file).await?;
        bytes.map(|bytes| manifest_list::decode(&bytes).map_err(|error| unreadable(error.at(&file)))).transpose()
    }
}

/// Gives damage to Iceberg metadata its own reason and remedy.
pub(crate) fn unreadable(error: Error) -> Error {
    if error.kind != ErrorKind::DataLoss {
        return error;
    }
    Error { reason: reason::UNREADABLE_ICEBERG_METADATA, ..error }
        .at("cannot read the table's Iceberg metadata")
        .advise(
            "It was left as it is. Restore it, or delete the v*.metadata.json files beside it so that the next commit \
         rebuilds the Iceberg metadata",
        )
}

pub(crate) fn kept_changing() -> Error {
    Error::conflict("the table's Iceberg metadata kept changing while it was being updated; send the call again")
}
