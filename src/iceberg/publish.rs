//! Commits a change to a table's refs or list of snapshots, deciding it again after each conflict.

use std::time::Duration;

use ::iceberg::{TableRequirement, TableUpdate};
use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Change, CommitOutcome, Metadata, Table};
use crate::{Error, ErrorKind, Result, invocation::Invocation};

const DEFAULT_RETRIES: usize = 10;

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
}

/// Returns what `decide` gave beside the change that landed. A dry run only decides.
///
/// After any error but one of the kind `Unknown`, the change has not landed and never will.
pub async fn publish<T>(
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
        let doubt = match table.commit(&change).await? {
            CommitOutcome::Landed(_) => return Ok(decision),
            CommitOutcome::Conflict => None,
            CommitOutcome::Unknown(cause) => Some(cause),
        };
        tokio::time::sleep(wait).await;
        // A proxy that resends can make a commit lose to its own first attempt, so even a conflict is checked.
        table = match (table.reload().await, doubt) {
            (Ok(now), _) if change.updates.iter().all(|update| shows(&now.metadata, update)) => return Ok(decision),
            (Ok(now), None) => now,
            (_, Some(cause)) | (Err(cause), None) => {
                let message = format!("it is not known whether the change was committed: {cause}");
                return Err(Error::new(ErrorKind::Unknown, "COMMIT_UNKNOWN", message).advise(
                    "No file was deleted. Look at the table's snapshots and tags before sending the call again",
                ));
            }
        };
    }
    Err(Error::conflict("other writers kept committing first, and nothing was changed")
        .advise("Send the call again, or raise commit.retry.num-retries"))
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
