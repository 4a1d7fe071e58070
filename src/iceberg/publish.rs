//! Commits a change to a table's refs or list of snapshots, deciding it again after each conflict.

use std::time::Duration;

use ::iceberg::{TableRequirement, TableUpdate};
use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Change, CommitOutcome, Metadata, Table};
use crate::{Error, Result, invocation::Invocation};

const DEFAULT_RETRIES: usize = 10;

#[must_use]
pub(super) enum Attempt {
    Landed,
    /// Someone else committed first, and this is the table now.
    Lost(Table),
}

impl Table {
    /// A change that lands only on this table, and only while the named refs are where they are now.
    pub(super) fn change<'a>(
        &self,
        steady_refs: impl IntoIterator<Item = &'a str>,
        updates: Vec<TableUpdate>,
        at: i64,
    ) -> Change {
        let steady = |name: &str| TableRequirement::RefSnapshotIdMatch {
            r#ref: name.to_owned(),
            snapshot_id: self.metadata.refs.get(name).map(|reference| reference.snapshot_id),
        };
        let same_table = TableRequirement::UuidMatch { uuid: self.metadata.uuid() };
        Change {
            requirements: [same_table].into_iter().chain(steady_refs.into_iter().map(steady)).collect(),
            updates,
            at,
        }
    }

    /// Commits once. Unless the catalog confirms it, this waits and looks for the change in the table.
    ///
    /// After any error but one of the kind `Unknown`, the change has not landed and never will.
    pub(super) async fn attempt(&self, change: &Change, wait: Duration) -> Result<Attempt> {
        let doubt = match self.commit(change).await? {
            CommitOutcome::Landed(_) => return Ok(Attempt::Landed),
            CommitOutcome::Conflict => None,
            CommitOutcome::Unknown(cause) => Some(cause),
        };
        tokio::time::sleep(wait).await;
        // A client or proxy that resends can make a commit lose to its own first attempt, so even a conflict is checked.
        match (self.reload().await, doubt, added_snapshot(change)) {
            (Ok(now), ..) if has_landed(change, &now.metadata) => Ok(Attempt::Landed),
            (Ok(now), None, _) => Ok(Attempt::Lost(now)),
            (_, Some(cause), added) | (Err(cause), None, added) => {
                let what = added.map_or("the change".to_owned(), |id| format!("snapshot {id}"));
                Err(Error::commit_unknown(what, &cause))
            }
        }
    }
}

/// Returns what `decide` gave beside the change that landed. A dry run only decides.
///
/// After any error but one of the kind `Unknown`, the change has not landed and never will.
pub(crate) async fn publish<T>(
    mut table: Table,
    call: &Invocation,
    decide: impl Fn(&Table) -> Result<(Change, T)>,
) -> Result<T> {
    let retries = table.metadata.property("commit.retry.num-retries")?.unwrap_or(DEFAULT_RETRIES);
    let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_jitter();
    for wait in waits.with_max_delay(Duration::from_secs(1)).with_max_times(retries.saturating_add(1)).build() {
        call.check_latest(table.head_id()?)?;
        let (change, decision) = decide(&table)?;
        if call.dry_run || change.updates.is_empty() {
            return Ok(decision);
        }
        call.control.checkpoint()?;
        match table.attempt(&change, wait).await? {
            Attempt::Landed => return Ok(decision),
            Attempt::Lost(now) => table = now,
        }
    }
    Err(Error::conflict("other writers kept committing first, and nothing was changed")
        .advise("Send the call again, or raise commit.retry.num-retries"))
}

fn added_snapshot(change: &Change) -> Option<i64> {
    change.updates.iter().find_map(|update| match update {
        TableUpdate::AddSnapshot { snapshot } => Some(snapshot.snapshot_id()),
        _ => None,
    })
}

/// A new snapshot is proof by itself, since its branch may have moved on already.
fn has_landed(change: &Change, metadata: &Metadata) -> bool {
    match added_snapshot(change) {
        Some(id) => metadata.snapshot_by_id(id).is_some(),
        None => change.updates.iter().all(|update| shows(metadata, update)),
    }
}

fn shows(metadata: &Metadata, update: &TableUpdate) -> bool {
    let is_gone = |id: &i64| metadata.snapshot_by_id(*id).is_none();
    match update {
        TableUpdate::SetSnapshotRef { ref_name, reference } => metadata.refs.get(ref_name) == Some(reference),
        TableUpdate::RemoveSnapshotRef { ref_name } => !metadata.refs.contains_key(ref_name),
        TableUpdate::RemoveSnapshots { snapshot_ids } => snapshot_ids.iter().all(is_gone),
        TableUpdate::RemoveStatistics { snapshot_id } | TableUpdate::RemovePartitionStatistics { snapshot_id } => {
            is_gone(snapshot_id)
        }
        _ => false,
    }
}
