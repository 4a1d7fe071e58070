//! Encodes batches as Parquet, each top-level column on a task of its own, so that one file can use every core.

use std::{
    io::Write,
    mem,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::RecordBatch,
    datatypes::{FieldRef, SchemaRef},
};
use bytes::Bytes;
use futures::{
    FutureExt,
    future::{BoxFuture, ok, try_join_all},
};
use parquet::{
    arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
    basic::LogicalType,
    column::writer::ColumnCloseResult,
    errors::{ParquetError, Result},
    file::{
        metadata::ParquetMetaData,
        properties::WriterProperties,
        statistics::{Statistics, ValueStatistics},
        writer::SerializedFileWriter,
    },
    schema::types::SchemaDescriptor,
};

use super::fetched::Fetched;
use crate::{iceberg::uuid_order::shared_bounds, storage::Upload};

/// About what a waiting task and its array take, however few its rows.
const TASK_BYTES: u64 = 1 << 10;

/// The bytes that the file's writer has made and that are not yet uploaded.
#[derive(Clone, Default)]
struct Outbox(Arc<Mutex<Vec<u8>>>);

impl Outbox {
    fn with<T>(&self, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn send(&self, upload: &mut Upload) -> Result<()> {
        upload.write(Bytes::from(self.with(mem::take))).await.map_err(|error| ParquetError::External(error.into()))
    }
}

impl Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.with(|waiting| waiting.write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// One leaf column of a row group.
pub(super) enum Chunk {
    Encoded(ArrowColumnChunk),
    /// From the bytes at the offsets that its metadata gives.
    Copied(Fetched, ColumnCloseResult),
}

impl Chunk {
    pub(super) fn description(&mut self) -> &mut ColumnCloseResult {
        match self {
            Self::Encoded(chunk) => chunk.close_mut(),
            Self::Copied(_, description) => description,
        }
    }
}

pub(super) struct Encoder {
    file: SerializedFileWriter<Outbox>,
    outbox: Outbox,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
}

impl Encoder {
    pub(super) fn new(stored: &SchemaDescriptor, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        let outbox = Outbox::default();
        let file = SerializedFileWriter::new(outbox.clone(), stored.root_schema_ptr(), properties.into())?;
        Ok(Self { factory: ArrowRowGroupWriterFactory::new(&file, schema.clone()), file, outbox, schema })
    }

    /// The next row group, for the top-level columns whose positions are `wanted`.
    pub(super) fn row_group(&self, wanted: impl Fn(usize) -> bool) -> Result<RowGroup> {
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        let mut columns: Vec<_> = self.schema.fields().iter().map(|field| (field.clone(), Vec::new())).collect();
        for (leaf, writer) in writers.into_iter().enumerate() {
            columns[self.file.schema_descr().get_column_root_idx(leaf)].1.push(writer);
        }
        let columns = (0..).zip(columns).filter(|(position, _)| wanted(*position));
        Ok(RowGroup { columns: columns.map(|(_, column)| ok(column).boxed()).collect(), behind: 0, bytes: 0 })
    }

    /// Adds a row group. Each chunk is let go as soon as it is on its way.
    pub(super) async fn append(&mut self, chunks: Vec<Chunk>, upload: &mut Upload) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for mut chunk in chunks {
            self.outbox.with(|waiting| waiting.reserve(chunk.description().bytes_written as usize + (16 << 10)));
            match chunk {
                Chunk::Encoded(chunk) => chunk.append_to_row_group(&mut group)?,
                Chunk::Copied(bytes, description) => group.append_column(&bytes, description)?,
            }
            self.outbox.send(upload).await?;
        }
        group.close().map(drop)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.file.flushed_row_groups().is_empty()
    }

    pub(super) fn bytes_written(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    /// The file's size and its footer.
    pub(super) async fn finish(mut self, upload: &mut Upload) -> Result<(u64, ParquetMetaData)> {
        let footer = self.file.finish()?;
        self.outbox.send(upload).await?;
        Ok((self.bytes_written(), footer))
    }
}

/// What the rows take in memory, without the rest of any buffer that they are a slice of.
pub(crate) fn decoded_bytes(batch: &RecordBatch) -> u64 {
    let bytes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
    bytes.sum::<usize>().max(batch.num_rows()) as u64
}

/// A top-level column, and the writers of its leaves.
type Column = (FieldRef, Vec<ArrowColumnWriter>);

pub(super) struct RowGroup {
    /// Each is ready when it has encoded every batch so far.
    columns: Vec<BoxFuture<'static, Result<Column>>>,
    /// The bytes of the rows and tasks that were handed over since all were last ready.
    behind: u64,
    bytes: u64,
}

impl RowGroup {
    /// Waits for the columns only when they may be `most_behind` bytes behind. They fill their pages at different
    /// times, so waiting after each batch would leave cores idle.
    pub(super) async fn write(&mut self, batch: &RecordBatch, most_behind: u64) -> Result<()> {
        if batch.num_columns() != self.columns.len() {
            return Err(ParquetError::General("the rows do not have the file's columns".to_owned()));
        }
        let columns = mem::take(&mut self.columns).into_iter().zip(batch.columns().iter().cloned());
        let jobs = columns.map(|(earlier, array)| {
            on_own_task(async move {
                let (field, mut writers) = earlier.await?;
                let leaves = compute_leaves(&field, &array)?;
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
                Ok((field, writers))
            })
        });
        self.columns = jobs.collect();
        self.behind += decoded_bytes(batch) + TASK_BYTES * self.columns.len() as u64;
        if self.behind >= most_behind {
            let columns = try_join_all(mem::take(&mut self.columns)).await?;
            let writers = columns.iter().flat_map(|(_, writers)| writers);
            self.bytes = writers.map(|writer| writer.get_estimated_total_bytes() as u64).sum();
            (self.columns, self.behind) = (columns.into_iter().map(|column| ok(column).boxed()).collect(), 0);
        }
        Ok(())
    }

    /// About what it will take in the file, as of the last wait. Open pages count as they are before compression.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) async fn close(self) -> Result<Vec<Chunk>> {
        let writers = try_join_all(self.columns).await?.into_iter().flat_map(|(_, writers)| writers);
        in_parallel(
            writers.map(|writer| move || with_shared_uuid_bounds(writer.close()?).map(Chunk::Encoded)).collect(),
        )
        .await
    }
}

/// Parquet orders UUIDs by their bytes, but Java Iceberg skips row groups by its own order.
fn with_shared_uuid_bounds(mut chunk: ArrowColumnChunk) -> Result<ArrowColumnChunk> {
    let metadata = &mut chunk.close_mut().metadata;
    if metadata.column_descr().logical_type_ref() == Some(&LogicalType::Uuid)
        && let Some(exact) = metadata.statistics()
    {
        let bounds = exact.min_bytes_opt().zip(exact.max_bytes_opt());
        let bounds = bounds.and_then(|(lower, upper)| shared_bounds(lower, upper));
        let (lower, upper) = bounds.map(|(lower, upper)| (lower.into(), upper.into())).unzip();
        let shared = ValueStatistics::new(lower, upper, None, exact.null_count_opt(), false);
        let shared = Statistics::FixedLenByteArray(shared.with_min_is_exact(false).with_max_is_exact(false));
        *metadata = metadata.clone().into_builder().set_statistics(shared).build()?;
    }
    Ok(chunk)
}

pub(crate) async fn in_parallel<T: Send + 'static>(
    jobs: Vec<impl FnOnce() -> Result<T> + Send + 'static>,
) -> Result<Vec<T>> {
    try_join_all(jobs.into_iter().map(|job| on_own_task(async { job() }))).await
}

/// It starts at once.
fn on_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    crate::task::spawn(work).map(|joined| joined.map_err(|error| ParquetError::External(error.into()))?).boxed()
}

#[cfg(test)]
mod tests {
    use arrow::{
        array::{ArrayRef, Int64Array, StringArray},
        compute::concat_batches,
    };
    use parquet::arrow::{ArrowSchemaConverter, arrow_reader::ParquetRecordBatchReader};
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::storage::{Location, Storage};

    #[tokio::test(flavor = "multi_thread")]
    async fn columns_keep_their_order_and_fall_only_a_few_tiny_batches_behind() {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..3000));
        let names: ArrayRef = Arc::new(StringArray::from_iter_values((0..3000).map(|id| format!("user{id}"))));
        let rows = RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap();
        let stored = ArrowSchemaConverter::new().convert(&rows.schema()).unwrap();
        let mut encoder = Encoder::new(&stored, rows.schema(), WriterProperties::default()).unwrap();
        let (mut group, mut random) = (encoder.row_group(|_| true).unwrap(), StdRng::seed_from_u64(1));
        let (mut start, mut unawaited) = (0, 0);
        while start < rows.num_rows() {
            let count = random.random_range(1..4).min(rows.num_rows() - start);
            group.write(&rows.slice(start, count), 64 << 10).await.unwrap();
            (start, unawaited) = (start + count, if group.behind == 0 { 0 } else { unawaited + 1 });
            assert!(unawaited < 32);
        }

        let (folder, storage) = (tempfile::tempdir().unwrap(), Storage::new(&Default::default(), &[]).unwrap());
        let file = Location::parse(folder.path().join("f").to_str().unwrap()).unwrap();
        let mut upload = storage.upload(&file).unwrap();
        encoder.append(group.close().await.unwrap(), &mut upload).await.unwrap();
        encoder.finish(&mut upload).await.unwrap();
        upload.end(Ok(())).await.unwrap();
        let read = ParquetRecordBatchReader::try_new(storage.read(&file).await.unwrap().unwrap(), 1000).unwrap();
        let read: Vec<_> = read.map(Result::unwrap).collect();
        assert_eq!(concat_batches(&rows.schema(), &read).unwrap(), rows);
    }
}
