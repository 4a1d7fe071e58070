//! Finding a table's snapshots: by id, by tag, and along a branch.

use ::iceberg::spec::SnapshotRef;

use super::Metadata;
use crate::{
    Error, Result,
    error::{did_you_mean, reason},
};

impl Metadata {
    /// A snapshot and its ancestors, newest first, as far as they are listed.
    pub fn ancestors(&self, id: i64) -> impl Iterator<Item = &SnapshotRef> {
        let parent = |snapshot: &&SnapshotRef| self.snapshot_by_id(snapshot.parent_snapshot_id()?);
        // Damaged metadata can hold a cycle.
        std::iter::successors(self.snapshot_by_id(id), parent).take(self.snapshots().len())
    }

    pub fn oldest_first(&self) -> Vec<&SnapshotRef> {
        let mut snapshots: Vec<_> = self.snapshots().collect();
        snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms(), snapshot.snapshot_id()));
        snapshots
    }

    pub fn named_snapshot(&self, id: i64) -> Result<&SnapshotRef> {
        self.snapshot_by_id(id).ok_or_else(|| {
            let message = format!("there is no snapshot {id}; `lakeside list snapshots` shows those that exist");
            Error::not_found(reason::SNAPSHOT_NOT_FOUND, message)
        })
    }

    pub fn tagged_snapshot(&self, tag: &str) -> Result<&SnapshotRef> {
        match self.refs.get(tag) {
            Some(reference) if reference.is_branch() => Err(Error::invalid(format!("{tag:?} is a branch, not a tag"))),
            Some(reference) => self.named_snapshot(reference.snapshot_id),
            None => {
                let tags = self.refs.iter().filter(|(_, to)| !to.is_branch()).map(|(name, _)| name.as_str());
                Err(Error::not_found(
                    reason::TAG_NOT_FOUND,
                    format!("there is no tag {tag:?}{}", did_you_mean(tag, tags)),
                ))
            }
        }
    }
}
