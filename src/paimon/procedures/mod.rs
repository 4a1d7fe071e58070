//! Paimon's procedures, one to a file. Each reads top down: arguments, plan, apply, report.

mod clear_consumers;
mod create_tag;
mod create_tag_from_timestamp;
mod create_tag_from_watermark;
mod delete_tag;
mod due;
mod expire_changelogs;
mod expire_partitions;
mod expire_snapshots;
mod expire_tags;
mod limits;
mod partition_age;
mod purge_files;
mod remove_orphan_files;
mod rename_tag;
mod replace_tag;
mod reset_consumer;
mod rollback_to;
mod rollback_to_as_latest;
mod tags;
mod target;
mod undo_rollback;
mod verify;

pub use due::due;

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::{Table, collector::STALE_PLAN, gate};
use crate::{Error, Result, api::Procedure, invocation::Invocation, report::Report};

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    gate::check_maintainable(&table)?;
    let table = table.in_zone(&call.zone)?;
    replanning(|| dispatch(table.clone(), procedure, call)).await
}

/// Starts `work` again while the table changes under its plan before anything is written.
async fn replanning<T, F: Future<Output = Result<T>>>(work: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(7).with_jitter();
    let outcome = work.retry(backoff).when(|error| error.reason == STALE_PLAN).await;
    outcome.map_err(|error| if error.reason == STALE_PLAN { Error::conflict(error.message) } else { error })
}

async fn dispatch(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    call.control.checkpoint()?;
    let for_iceberg = |argument| Err(Error::invalid(format!("{argument} is for Iceberg tables; leave it out")));
    match procedure {
        Procedure::ExpireSnapshots(request) if given(&request.snapshot_ids).is_some() => for_iceberg("snapshot_ids"),
        Procedure::RemoveOrphanFiles(request) if given(&request.location).is_some() => for_iceberg("location"),
        Procedure::ExpireSnapshots(request) => expire_snapshots::run(table, request, call).await,
        Procedure::ExpireChangelogs(request) => expire_changelogs::run(table, request, call).await,
        Procedure::ExpirePartitions(request) => expire_partitions::run(table, request, call).await,
        Procedure::RollbackTo(request) => rollback_to::by_name(table, request, call).await,
        Procedure::RollbackToTimestamp(request) => rollback_to::by_timestamp(table, request, call).await,
        Procedure::RollbackToWatermark(request) => rollback_to::by_watermark(table, request, call).await,
        Procedure::RollbackToAsLatest(request) => rollback_to_as_latest::run(table, request, call).await,
        Procedure::UndoRollback(_) => undo_rollback::run(table, call).await,
        Procedure::PurgeFiles(_) => purge_files::run(table, call).await,
        Procedure::RemoveOrphanFiles(request) => remove_orphan_files::run(table, request, call).await,
        Procedure::CreateTag(request) => create_tag::run(table, request, call).await,
        Procedure::CreateTagFromTimestamp(request) => create_tag_from_timestamp::run(table, request, call).await,
        Procedure::CreateTagFromWatermark(request) => create_tag_from_watermark::run(table, request, call).await,
        Procedure::ReplaceTag(request) => replace_tag::run(table, request, call).await,
        Procedure::RenameTag(request) => rename_tag::run(table, request, call).await,
        Procedure::DeleteTag(request) => delete_tag::run(table, request, call).await,
        Procedure::ExpireTags(request) => expire_tags::run(table, request, call).await,
        Procedure::ResetConsumer(request) => reset_consumer::run(table, request, call).await,
        Procedure::ClearConsumers(request) => clear_consumers::run(table, request, call).await,
        Procedure::Verify(_) => verify::run(table, call).await,
        other => Err(Error::unsupported(format!("{} is not available on Paimon tables", other.envelope().procedure))),
    }
}

/// Flink users write an empty string for an argument that they mean to leave out.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.trim().is_empty())
}
