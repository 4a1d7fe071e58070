//! The released list of procedures. It cannot grow, and nothing in this crate reads it.

/// Passes the list of procedures, as `Variant(Request) name`, to another macro.
#[macro_export]
macro_rules! with_procedures {
    ($expand:ident) => {
        $expand! {
            ExpireSnapshots(ExpireSnapshotsRequest) expire_snapshots,
            ExpireChangelogs(ExpireChangelogsRequest) expire_changelogs,
            ExpirePartitions(ExpirePartitionsRequest) expire_partitions,
            RollbackTo(RollbackToRequest) rollback_to,
            RollbackToTimestamp(RollbackToTimestampRequest) rollback_to_timestamp,
            RollbackToWatermark(RollbackToWatermarkRequest) rollback_to_watermark,
            RollbackToAsLatest(RollbackToAsLatestRequest) rollback_to_as_latest,
            UndoRollback(UndoRollbackRequest) undo_rollback,
            PurgeFiles(PurgeFilesRequest) purge_files,
            RemoveOrphanFiles(RemoveOrphanFilesRequest) remove_orphan_files,
            CreateTag(CreateTagRequest) create_tag,
            CreateTagFromTimestamp(CreateTagFromTimestampRequest) create_tag_from_timestamp,
            CreateTagFromWatermark(CreateTagFromWatermarkRequest) create_tag_from_watermark,
            ReplaceTag(ReplaceTagRequest) replace_tag,
            RenameTag(RenameTagRequest) rename_tag,
            DeleteTag(DeleteTagRequest) delete_tag,
            ExpireTags(ExpireTagsRequest) expire_tags,
            DeleteFromDataset(DeleteFromDatasetRequest) delete_from_dataset,
            Maintain(MaintainRequest) maintain,
            Verify(VerifyRequest) verify,
            ResetConsumer(ResetConsumerRequest) reset_consumer,
            ClearConsumers(ClearConsumersRequest) clear_consumers,
        }
    };
}
