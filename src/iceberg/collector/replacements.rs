//! Checks that the files which replaced those of an expiry exist. If one is lost, the old files are its only copy.
//!
//! A file was removed by a child of the last snapshot that held it. Only what those commits added is asked for.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::candidates::Candidates;
use crate::{
    Result,
    iceberg::{Metadata, Table, manifest::Entry},
    invocation::Control,
    replacements::{cannot_check, lost_among, refuse_if_any, regardless},
    report::FileKind,
    storage::Location,
};

/// The commits that followed some snapshots.
#[derive(Default)]
struct Successors {
    ids: HashSet<i64>,
    /// One of the snapshots has no child left. Any expired commit after this sequence number may have been that child.
    expired_after: Option<i64>,
}

impl Successors {
    fn of(snapshots: &HashSet<i64>, metadata: &Metadata) -> Self {
        let mut found = Self::default();
        let mut childless: HashSet<i64> = snapshots.clone();
        for child in metadata.snapshots() {
            if let Some(parent) = child.parent_snapshot_id().filter(|parent| snapshots.contains(parent)) {
                found.ids.insert(child.snapshot_id());
                childless.remove(&parent);
            }
        }
        let childless = childless.iter().filter_map(|id| metadata.snapshot_by_id(*id));
        if let Some(oldest) = childless.min_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms())) {
            found.expired_after = Some(oldest.sequence_number());
            // `REPLACE TABLE` removes every file with a snapshot that has no parent.
            let fresh_starts = metadata.snapshots().filter(|one| one.parent_snapshot_id().is_none());
            let later = fresh_starts.filter(|one| one.timestamp_ms() > oldest.timestamp_ms());
            found.ids.extend(later.map(|one| one.snapshot_id()));
        }
        found
    }

    fn include(&self, commit: Commit) -> bool {
        // Format version 1 numbers every commit 0, so there any of them may be the later one.
        let is_later = |after: i64| commit.sequence_number > after || after == 0;
        self.ids.contains(&commit.snapshot_id) || (commit.is_expired && self.expired_after.is_some_and(is_later))
    }
}

/// What added a file.
#[derive(Clone, Copy)]
struct Commit {
    snapshot_id: i64,
    sequence_number: i64,
    /// By an earlier call.
    is_expired: bool,
}

/// The live files that may have replaced what an expiry deletes, gathered while their manifests are read anyway.
pub(super) struct Replacements {
    before: Arc<Metadata>,
    successors: Successors,
    /// By path, with the size that was written.
    files: HashMap<String, (Commit, u64)>,
}

impl Replacements {
    /// `before` still lists the snapshots that expire.
    pub(super) fn new(before: &Table, removed: impl IntoIterator<Item = i64>) -> Self {
        let successors = Successors::of(&removed.into_iter().collect(), &before.metadata);
        Self { before: before.metadata.clone(), successors, files: HashMap::default() }
    }

    pub(super) fn note(&mut self, live: &Entry) {
        let commit = Commit {
            snapshot_id: live.snapshot_id,
            sequence_number: live.file_sequence_number.unwrap_or(live.sequence_number),
            is_expired: self.before.snapshot_by_id(live.snapshot_id).is_none(),
        };
        if self.successors.include(commit) {
            self.files.insert(live.file.path.clone(), (commit, live.file.size));
        }
    }

    /// Costs one request for each replacement, and none if `to_delete` holds only metadata.
    pub(super) async fn check(self, table: &Table, to_delete: &Candidates, control: &Control) -> Result<()> {
        let content = to_delete.files.values().filter(|file| matches!(file.kind, FileKind::Data | FileKind::Delete));
        let removers = Successors::of(&content.filter_map(|file| file.snapshot_id).collect(), &self.before);
        let files = self.files.into_iter().filter(|(_, (commit, _))| removers.include(*commit));
        let files = files.map(|(path, (_, size))| Ok((Location::parse(&path)?, Some(size))));
        let files = files.collect::<Result<Vec<_>>>().map_err(cannot_check)?;
        refuse_if_any(lost_among(&table.storage, files, control).await?, &regardless())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Snapshots as ids and parents. Each has its id for a time and a sequence number.
    fn history(snapshots: &[(i64, Option<i64>)]) -> Metadata {
        let snapshot = |(id, parent): &(i64, Option<i64>)| {
            json!({"snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": id, "timestamp-ms": id,
                "manifest-list": "/t/l", "summary": {"operation": "overwrite"}})
        };
        let document = json!({
            "format-version": 2, "table-uuid": uuid::Uuid::nil().to_string(), "location": "/t", "last-updated-ms": 99,
            "last-sequence-number": 99, "last-column-id": 0, "last-partition-id": 999, "current-schema-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": []}], "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": []}], "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}], "snapshots": snapshots.iter().map(snapshot).collect::<Vec<_>>(),
        });
        Metadata::from_json("/t/v1".into(), document).unwrap()
    }

    fn successors(of: i64, metadata: &Metadata) -> Vec<i64> {
        let found = Successors::of(&[of].into_iter().collect(), metadata);
        let commit =
            |id| Commit { snapshot_id: id, sequence_number: id, is_expired: metadata.snapshot_by_id(id).is_none() };
        (1..=6).filter(|id| found.include(commit(*id))).collect()
    }

    #[test]
    fn the_children_of_a_snapshot_are_asked_and_no_later_commit() {
        let forked = history(&[(2, Some(1)), (3, Some(2)), (4, Some(2)), (5, Some(3)), (6, Some(5))]);
        assert_eq!(successors(2, &forked), [3, 4]);
    }

    #[test]
    fn a_snapshot_that_a_tag_kept_is_followed_by_the_commits_that_expired_since() {
        assert_eq!(successors(2, &history(&[(2, Some(1)), (5, Some(4)), (6, Some(5))])), [3, 4]);
    }

    #[test]
    fn without_sequence_numbers_every_expired_commit_may_have_followed() {
        let found = Successors { ids: HashSet::default(), expired_after: Some(0) };
        let commit = |is_expired| Commit { snapshot_id: 3, sequence_number: 0, is_expired };
        assert!(found.include(commit(true)) && !found.include(commit(false)));
    }

    #[test]
    fn a_replaced_table_follows_its_last_snapshot() {
        let replaced = history(&[(1, None), (2, Some(1)), (3, None), (4, Some(3)), (5, Some(4)), (6, Some(5))]);
        assert_eq!(successors(2, &replaced), [3]);
    }
}
