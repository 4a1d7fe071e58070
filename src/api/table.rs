//! The one table of procedures. A new one needs its proto, a row here, and the file that serves it.
//!
//! Its name, arguments and help come from the proto. The RPC, its client and the dispatch are made from the row.

/// What a procedure does to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing, so it needs no right to write, no turn and no record.
    Reads,
    /// It only enforces a retention rule, so running it again finishes its work and can do no harm.
    Repeatable,
    /// Running it again could undo newer work, so a request id is recorded before it starts.
    Once,
}

/// Passes the rows to another macro, each as `Variant(Request) name [Effect]`.
macro_rules! procedure_table {
    ($expand:ident) => {
        $expand! {
            ExpireSnapshots(ExpireSnapshotsRequest) expire_snapshots [Repeatable]
            ExpireChangelogs(ExpireChangelogsRequest) expire_changelogs [Repeatable]
            ExpirePartitions(ExpirePartitionsRequest) expire_partitions [Repeatable]
            RollbackTo(RollbackToRequest) rollback_to [Once]
            RollbackToTimestamp(RollbackToTimestampRequest) rollback_to_timestamp [Once]
            RollbackToWatermark(RollbackToWatermarkRequest) rollback_to_watermark [Once]
            RollbackToAsLatest(RollbackToAsLatestRequest) rollback_to_as_latest [Once]
            UndoRollback(UndoRollbackRequest) undo_rollback [Once]
            PurgeFiles(PurgeFilesRequest) purge_files [Once]
            RemoveOrphanFiles(RemoveOrphanFilesRequest) remove_orphan_files [Repeatable]
            CreateTag(CreateTagRequest) create_tag [Once]
            CreateTagFromTimestamp(CreateTagFromTimestampRequest) create_tag_from_timestamp [Once]
            CreateTagFromWatermark(CreateTagFromWatermarkRequest) create_tag_from_watermark [Once]
            ReplaceTag(ReplaceTagRequest) replace_tag [Once]
            RenameTag(RenameTagRequest) rename_tag [Once]
            DeleteTag(DeleteTagRequest) delete_tag [Once]
            ExpireTags(ExpireTagsRequest) expire_tags [Once]
            DeleteFromDataset(DeleteFromDatasetRequest) delete_from_dataset [Once]
            Maintain(MaintainRequest) maintain [Repeatable]
            Verify(VerifyRequest) verify [Reads]
            ResetConsumer(ResetConsumerRequest) reset_consumer [Once]
            ClearConsumers(ClearConsumersRequest) clear_consumers [Once]
        }
    };
}

pub(crate) use procedure_table;
