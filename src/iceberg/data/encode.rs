//! Encodes batches as Parquet, each top-level column on a task of its own, so that one file can use every core.

use std::mem;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use bytes::Bytes;
use futures::future::try_join_all;
use parquet::{
    arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
    basic::LogicalType,
    errors::{ParquetError, Result},
    file::{
        metadata::ParquetMetaData,
        properties::WriterProperties,
        statistics::{Statistics, ValueStatistics},
        writer::SerializedFileWriter,
    },
    schema::types::SchemaDescriptor,
};

use crate::iceberg::uuid_order::shared_bounds;

pub(crate) struct Encoder {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// The open row group: for each top-level column, the writers of its leaves. Empty between row groups.
    open: Vec<Vec<ArrowColumnWriter>>,
}

impl Encoder {
    pub(crate) fn new(stored: &SchemaDescriptor, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        let file = SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), properties.into())?;
        Ok(Self { factory: ArrowRowGroupWriterFactory::new(&file, schema.clone()), file, schema, open: Vec::new() })
    }

    pub(crate) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_columns() != self.schema.fields().len() {
            return Err(ParquetError::General("the rows do not have the file's columns".to_owned()));
        }
        if self.open.is_empty() {
            self.open = self.new_row_group()?;
        }
        let columns = self.schema.fields().iter().cloned().zip(batch.columns().iter().cloned());
        let jobs = mem::take(&mut self.open).into_iter().zip(columns).map(|(mut writers, (field, array))| {
            move || {
                let leaves = compute_leaves(&field, &array)?;
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
                Ok(writers)
            }
        });
        self.open = in_parallel(jobs.collect()).await?;
        Ok(())
    }

    fn new_row_group(&self) -> Result<Vec<Vec<ArrowColumnWriter>>> {
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        let mut columns: Vec<Vec<_>> = self.schema.fields().iter().map(|_| Vec::new()).collect();
        for (leaf, writer) in writers.into_iter().enumerate() {
            columns[self.file.schema_descr().get_column_root_idx(leaf)].push(writer);
        }
        Ok(columns)
    }

    /// About what the open row group will take in the file.
    pub(crate) fn open_bytes(&self) -> usize {
        self.open.iter().flatten().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    /// Ends the open row group, if there is one, and returns the file's next bytes.
    pub(crate) async fn end_row_group(&mut self) -> Result<Bytes> {
        let jobs = mem::take(&mut self.open)
            .into_iter()
            .flatten()
            .map(|writer| move || with_shared_uuid_bounds(writer.close()?));
        let chunks = in_parallel(jobs.collect()).await?;
        if !chunks.is_empty() {
            self.file.inner_mut().reserve(chunks.iter().map(|chunk| chunk.close().bytes_written as usize).sum());
            let mut group = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(mem::take(self.file.inner_mut()).into())
    }

    /// The file's last bytes, and its footer. The last row group must have ended.
    pub(crate) fn finish(mut self) -> Result<(Bytes, ParquetMetaData)> {
        let footer = self.file.finish()?;
        Ok((mem::take(self.file.inner_mut()).into(), footer))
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
    let tasks = jobs.into_iter().map(|job| crate::task::spawn(async { job() }));
    try_join_all(tasks).await.map_err(|error| ParquetError::External(error.into()))?.into_iter().collect()
}
