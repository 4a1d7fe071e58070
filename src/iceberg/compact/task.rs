//! A compaction's task: reads a group of files through their deletes, and writes the rows as files of the target size.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow::{array::RecordBatch, compute::partition};
use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::{
    options::Sizes,
    order::{Keys, Order},
    sorter::sorted,
    transform::value_at,
};
use crate::{
    Error, ErrorKind, Result,
    byte_progress::ByteProgress,
    iceberg::{
        data::{BATCH_BYTES, FileWriter, HiddenRows, WriteSettings, decoded_ahead, stored_schema},
        manifest::{ContentFile, Partition, Spec},
        rewrite::{Kind, Made, Performer, Task, Tolerance, Workers, reading_cost},
        scan::ScanFile,
        staging::Staging,
    },
    invocation::Control,
    memory::MEGABYTE,
    report::Batches,
};

/// Such a file is read with one request.
const WHOLE_UP_TO: u64 = 8 * MEGABYTE;
const FILES_AHEAD_IN_A_CLOUD: u64 = 32;
/// A guess at how much larger rows are in memory. If it is too low, a sort spills sooner.
const EXPANSION: u64 = 10;
const KEY_BYTES: u64 = 96;

pub(super) struct Compactor {
    pub rules: u64,
    pub hidden: Arc<HiddenRows>,
    pub settings: WriteSettings,
    pub sizes: Sizes,
    pub order: Order,
    pub keeps_sequence_number: bool,
    pub skips_failures: bool,
    /// `None` in a dry run.
    pub staging: Option<Staging>,
    pub workers: Workers,
}

/// How a task spends its memory.
struct Memory {
    files_ahead: u64,
    sort: u64,
    all: u64,
}

#[async_trait]
impl Performer for Compactor {
    fn rules(&self) -> u64 {
        self.rules
    }

    fn cost(&self, task: &Task) -> u64 {
        let sorts = self.keys(task).is_ok_and(|(_, keys)| !keys.is_empty());
        if self.staging.is_some() { self.memory(task, sorts).all } else { 0 }
    }

    async fn perform(&self, task: &Task) -> Result<Made> {
        let (spec, keys) = self.keys(task)?;
        // A delete of the old partition would not reach the new one.
        let tolerates = match self.keeps_sequence_number && stays(task, &spec) {
            true => Tolerance::EqualityDeletes,
            false => Tolerance::Nothing,
        };
        let Some(staging) = &self.staging else {
            return Ok(Made { added: self.estimate(task), tolerates, ..Made::default() });
        };
        match self.compact(task, &spec, Arc::new(keys), staging).await {
            Ok(added) => {
                tracing::info!(
                    files = task.files.len(),
                    bytes = bytes(task),
                    new_files = added.len(),
                    "rewrote a group"
                );
                Ok(Made { added, tolerates, ..Made::default() })
            }
            Err(error) if self.skips_failures && error.kind != ErrorKind::Cancelled => {
                Ok(Made { failure: Some(Arc::new(error)), tolerates: Tolerance::AllDeletes, ..Made::default() })
            }
            Err(error) => Err(error),
        }
    }
}

fn stays(task: &Task, spec: &Spec) -> bool {
    let mut partitions = task.files.iter().map(|file| &file.file().partition);
    partitions
        .next()
        .is_some_and(|first| first.spec_id == spec.declared.spec_id() && partitions.all(|other| other == first))
}

fn bytes(task: &Task) -> u64 {
    task.files.iter().map(|file| file.file().size).fold(0, u64::saturating_add)
}

fn stored_rows(task: &Task) -> u64 {
    task.files.iter().map(|file| file.file().rows).fold(0, u64::saturating_add)
}

impl Compactor {
    fn keys(&self, task: &Task) -> Result<(Spec, Keys)> {
        let Kind::Compact { spec_id } = task.kind else {
            return Err(Error::internal("a compaction was given another procedure's task"));
        };
        let (spec, columns) = (Spec::of(&self.hidden.reader.table.metadata, spec_id)?, &self.settings.columns);
        let moves_to = Some(&spec).filter(|spec| !stays(task, spec) && !spec.is_unpartitioned());
        let keys = self.order.keys(columns, moves_to, &RecordBatch::new_empty(stored_schema(columns)?))?;
        Ok((spec, keys))
    }

    fn memory(&self, task: &Task, sorts: bool) -> Memory {
        let (limit, table) = (self.workers.memory_bytes, &self.hidden.reader.table);
        let per_file = task.files.iter().map(|file| reading_cost(file.file())).max().unwrap_or(0).max(1);
        let most_ahead = if table.has_remote_data() { FILES_AHEAD_IN_A_CLOUD } else { self.workers.at_once as u64 };
        let files_ahead = (limit / 4 / per_file).min(most_ahead).min(task.files.len() as u64).max(1);
        let decoded = bytes(task).saturating_mul(EXPANSION);
        // The writer buffers a row group, and copies it once to upload it.
        let writing = 2 * bytes(task).min(self.settings.row_group_bytes as u64) + decoded.min(5 * BATCH_BYTES);
        let (reading, sort) =
            (files_ahead * per_file, decoded.saturating_add(stored_rows(task).saturating_mul(KEY_BYTES)));
        let sort = sort.max(16 * MEGABYTE).min(limit / 2);
        Memory { files_ahead, sort, all: if sorts { sort + reading.max(writing) } else { reading + writing } }
    }

    /// Stand-ins for the files that a real run would write, at the size of the files that it reads.
    fn estimate(&self, task: &Task) -> Vec<ContentFile> {
        let count = self.sizes.file_count(bytes(task));
        let partition = task.files.first().map(|file| file.file().partition.clone()).unwrap_or_default();
        let file = ContentFile {
            partition,
            size: bytes(task) / count,
            rows: stored_rows(task) / count,
            ..ContentFile::default()
        };
        vec![file; count.min(stored_rows(task).max(1)).min(1 << 16) as usize]
    }

    async fn compact(&self, task: &Task, spec: &Spec, keys: Arc<Keys>, staging: &Staging) -> Result<Vec<ContentFile>> {
        let (table, control, memory) =
            (&self.hidden.reader.table, &self.workers.control, self.memory(task, !keys.is_empty()));
        let visible = Arc::new(AtomicU64::new(0));
        let mut rows = self.read(task, memory.files_ahead as usize, &visible);
        if !keys.is_empty() {
            rows = decoded_ahead(sorted(rows, keys.clone(), memory.sort, control).await?);
        }
        let first = task.files.first().map(|file| file.file()).filter(|_| stays(task, spec));
        let unsplit = first.map_or_else(
            || Partition { spec_id: spec.declared.spec_id(), values: vec![None; spec.fields.len()] },
            |first| first.partition.clone(),
        );
        let split =
            move |batch: RecordBatch| std::future::ready(by_partition(&batch, &keys, &unsplit).map(stream::iter));
        let mut rest = rows.and_then(split).try_flatten().map(|part| control.checkpoint().and(part)).boxed().peekable();

        let mut added = Vec::new();
        while let Some(next) = Pin::new(&mut rest).peek().await {
            let partition = next.as_ref().map(|(partition, _)| partition.clone()).unwrap_or_default();
            let wanted = partition.clone();
            let own = stream::poll_fn(|context| {
                let is_own =
                    |next: &Result<(Partition, RecordBatch)>| next.as_ref().map_or(true, |(of, _)| *of == wanted);
                std::pin::pin!(Pin::new(&mut rest).next_if(is_own))
                    .poll(context)
                    .map(|next| next.map(|part| part.map(|(_, batch)| batch)))
            });
            let size_of = |written: u64, bytes_per_row: Option<f64>| {
                let bytes_per_row = bytes_per_row.unwrap_or(bytes(task) as f64 / stored_rows(task).max(1) as f64);
                self.sizes.next_file((stored_rows(task).saturating_sub(written) as f64 * bytes_per_row) as u64)
            };
            let mut writer = FileWriter::new(&table.storage, &self.settings, own).await?;
            while writer.has_rows().await? {
                let path = match first {
                    Some(sibling) => staging.data_path(Some(&sibling.path), ".parquet")?,
                    // In that layout tables share a data directory.
                    None if table.metadata.flag("write.object-storage.enabled") == Some(true) => {
                        staging.data_path(None, ".parquet")?
                    }
                    None => staging.data_path_in(&spec.directories(&partition), ".parquet"),
                };
                let file = writer.write(path, &size_of).await?;
                added.push(ContentFile { partition: partition.clone(), sort_order_id: Some(self.order.id), ..file });
            }
        }
        let (written, expected) = (added.iter().map(|file| file.rows).sum::<u64>(), visible.load(Ordering::SeqCst));
        if written != expected {
            let first = task.basis.files.first().map_or("", |(path, _)| path);
            return Err(Error::internal(format!(
                "the group of {first} has {expected} rows, but {written} were written"
            )));
        }
        Ok(added)
    }

    /// `visible` ends as the rows that the manifests count, less those that deletes hide.
    fn read(&self, task: &Task, ahead: usize, visible: &Arc<AtomicU64>) -> Batches {
        // Counted down from all, so that a file that was never opened shows as missing rows.
        visible.store(stored_rows(task), Ordering::SeqCst);
        let (hidden, columns, visible, control) =
            (self.hidden.clone(), self.settings.columns.clone(), visible.clone(), self.workers.control.clone());
        let decode = move |file: Arc<ScanFile>| {
            let (hidden, columns, visible, control) =
                (hidden.clone(), columns.clone(), visible.clone(), control.clone());
            let open = async move {
                control.checkpoint()?;
                let reader = hidden.reader.holding(file.file(), WHOLE_UP_TO).await?;
                let gone = hidden.read_with(&reader, &file).await?.all;
                visible.fetch_sub(gone.len(), Ordering::SeqCst);
                let count = file.file().rows.saturating_sub(gone.len());
                let rows = reader.survivors(&file.data.entry, &columns, 0..file.file().rows, gone);
                Ok::<_, Error>(with_progress(rows, count, file.file().size, control))
            };
            std::future::ready(decoded_ahead(open.try_flatten_stream().boxed()))
        };
        stream::iter(task.files.clone()).map(decode).buffered(ahead).flatten().boxed()
    }
}

/// Counts a file's bytes in step with its `count` rows, and the file itself with the last of them. Without
/// any, nothing is read.
fn with_progress(rows: Batches, mut count: u64, mut size: u64, control: Control) -> Batches {
    let (bytes, mut has_ended) = (ByteProgress::current(), false);
    let mut advance = move |read: u64| {
        let share = if read < count { (size as f64 * read as f64 / count as f64) as u64 } else { size }.min(size);
        control.advance(usize::from(read >= count && !std::mem::replace(&mut has_ended, true)));
        bytes.advance(share);
        (count, size) = (count.saturating_sub(read), size - share);
        control.checkpoint()
    };
    if count == 0 {
        return stream::iter(advance(0).err().map(Err)).boxed();
    }
    rows.map(move |batch| batch.and_then(|batch| advance(batch.num_rows() as u64).map(|()| batch))).boxed()
}

/// For rows that are ordered by their partitions. `unsplit` is theirs if the keys have none.
fn by_partition(rows: &RecordBatch, keys: &Keys, unsplit: &Partition) -> Result<Vec<Result<(Partition, RecordBatch)>>> {
    let columns = keys.partitions(rows)?;
    if columns.is_empty() {
        return Ok(vec![Ok((unsplit.clone(), rows.clone()))]);
    }
    let part = |range: std::ops::Range<usize>| {
        let values = columns.iter().map(|column| value_at(column, range.start)).collect::<Result<_>>()?;
        Ok((Partition { spec_id: unsplit.spec_id, values }, rows.slice(range.start, range.len())))
    };
    Ok(partition(&columns)?.ranges().into_iter().map(part).collect())
}
