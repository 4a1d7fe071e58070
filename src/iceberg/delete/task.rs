//! A delete's task: finds the matching rows of one file and, for copy-on-write, writes the file without them.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;

use super::{
    Action, Affected, RowFilter,
    filter::{evaluate, matching_rows},
};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        data::{BATCH_BYTES, HiddenRows, Positions, Reader, Splice, WriteSettings, decoded_ahead, write_file},
        manifest::{ContentFile, Entry},
        rewrite::{Found, Kind, Made, Performer, Task, Tolerance, Uncover, reading_cost},
        scan::ScanFile,
        staging::Staging,
    },
    invocation::Control,
    memory::MEGABYTE,
};

/// In a cloud, one request for such a file is sooner answered than those for its footer and its columns.
const WHOLE_IN_A_CLOUD: u64 = 8 * MEGABYTE;

pub(super) struct Deleter {
    pub rules: u64,
    pub hidden: HiddenRows,
    pub filter: Arc<dyn RowFilter>,
    pub erase: bool,
    pub masks: bool,
    /// `None` in a dry run, for merge-on-read, and for a table that we cannot write, which fails if a copy is needed.
    pub copies: Option<(WriteSettings, Staging)>,
    pub control: Control,
}

#[async_trait]
impl Performer for Deleter {
    fn rules(&self) -> u64 {
        self.rules
    }

    fn cost(&self, task: &Task) -> u64 {
        // The writer buffers a row group, copies it once to upload it, and may be a batch behind.
        let buffered = self.copies.as_ref().map_or(0, |(settings, _)| settings.row_group_bytes as u64);
        let writing = |size: u64| 2 * size.min(buffered) + size.min(buffered).min(BATCH_BYTES);
        task.files.iter().map(|file| reading_cost(file.file()) + writing(file.file().size)).sum()
    }

    async fn perform(&self, task: &Task) -> Result<Made> {
        let (Kind::Delete { searches, uncover }, [file]) = (task.kind, task.files.as_slice()) else {
            return Err(Error::internal("a delete was given another procedure's task"));
        };
        let made = self.delete_from(file, searches, uncover).await;
        self.control.advance(1);
        made
    }
}

impl Deleter {
    async fn delete_from(&self, file: &Arc<ScanFile>, searches: bool, uncover: Uncover) -> Result<Made> {
        let mut reader = self.hidden.reader.clone();
        if searches && !file.wholly_matches {
            let is_far = reader.table.has_remote_data();
            reader =
                reader.holding(file.file(), if is_far && self.copies.is_some() { WHOLE_IN_A_CLOUD } else { 0 }).await?;
        }
        let matching = if searches { self.find(&reader, file).await? } else { Positions::new() };
        if matching.is_empty() && uncover == Uncover::default() {
            return Ok(Made { tolerates: Tolerance::AllDeletes, ..Made::default() });
        }
        let found = Found::new(matching, self.hidden.read_with(&reader, file).await?);
        let affected = Affected::of(file, &found, uncover, self.erase, self.masks);
        let mut added = Vec::new();
        if let Some(affected) = affected.filter(|affected| affected.action == Action::Rewrite)
            && let Some((settings, staging)) = &self.copies
        {
            let path = staging.data_path(Some(&file.file().path), ".parquet")?;
            let gone = affected.matched | affected.hidden.all;
            added = vec![self.copy(&reader, settings, &file.data.entry, gone, path).await?];
        }
        Ok(Made { added, found: Some(found), tolerates: Tolerance::EqualityDeletes, failure: None })
    }

    async fn find(&self, reader: &Reader, file: &ScanFile) -> Result<Positions> {
        match matching_rows(reader, &*self.filter, file).await {
            // The filter may have failed on a row that was deleted long ago.
            Err(error)
                if error.kind == ErrorKind::InvalidArgument && !self.erase && file.deletes().next().is_some() =>
            {
                evaluate(reader, &*self.filter, file.file(), &self.hidden.read_with(reader, file).await?.all).await
            }
            outcome => outcome,
        }
    }

    /// The copy keeps the file's partition, under the spec that it was written with, and the order of its rows.
    async fn copy(
        &self,
        reader: &Reader,
        settings: &WriteSettings,
        entry: &Entry,
        gone: Positions,
        path: String,
    ) -> Result<ContentFile> {
        let (old, control) = (&entry.file, self.control.clone());
        let new = match Splice::new(reader, settings, entry, &gone).await? {
            Some(splice) => splice.write(path, &control).await?,
            None => {
                let rows = reader.survivors(entry, &settings.columns, 0..old.rows, gone.clone());
                let rows = decoded_ahead(rows.map(move |batch| control.checkpoint().and(batch)).boxed());
                write_file(&reader.table.storage, settings, path, rows).await?
            }
        };
        let expected = old.rows - gone.len();
        if new.rows != expected {
            return Err(Error::internal(format!("the copy of {} has {} rows, not {expected}", old.path, new.rows)));
        }
        Ok(ContentFile { partition: old.partition.clone(), sort_order_id: old.sort_order_id, ..new })
    }
}
