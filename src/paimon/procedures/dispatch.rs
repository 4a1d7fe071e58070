//! Hands a request to its procedure.

use super::{
    arguments::given, clear_consumers, create_tag, create_tag_from_timestamp, create_tag_from_watermark, delete_tag,
    expire_changelogs, expire_partitions, expire_snapshots, expire_tags, purge_files, remove_orphan_files, rename_tag,
    replace_tag, replanning::replanning, reset_consumer, rollback_to, rollback_to_as_latest, undo_rollback, verify,
};
use crate::{
    Error, Result,
    api::Procedure,
    invocation::Invocation,
    paimon::{Table, gate},
    report::Report,
};

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    gate::check_maintainable(&table)?;
    let table = table.in_zone(&call.zone)?;
    replanning(|| dispatch(table.clone(), procedure, call)).await
}

pub(super) async fn dispatch(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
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
