//! Streams rows into new Parquet files.

use std::collections::VecDeque;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use parquet::{
    errors::ParquetError,
    file::{metadata::ParquetMetaData, properties::WriterProperties},
};

use super::{
    BATCH_BYTES, WriteSettings,
    encode::{Encoder, decoded_bytes},
    metrics::NanCounts,
    parquet_failure,
    stored::{as_stored, stored_schema},
    tuning::{SAMPLED, tuned},
};
use crate::{
    Error, Result,
    iceberg::manifest::ContentFile,
    report::Batches,
    storage::{Location, Storage, Upload},
};

/// Rows are added to a file in at least this many steps, so that it ends near its size.
const STEPS: u64 = 16;

/// Returns the file as an unpartitioned data file, for the caller to place.
pub async fn write_file(
    storage: &Storage,
    settings: &WriteSettings,
    path: String,
    rows: Batches,
) -> Result<ContentFile> {
    FileWriter::new(storage, settings, rows).await?.write(path, &|_, _| u64::MAX).await
}

/// The size at which a file ends, given the rows of earlier files and the bytes that a row takes, once that is known.
pub(crate) type SizeOf<'a> = &'a (dyn Fn(u64, Option<f64>) -> u64 + Sync);

/// Writes a stream of rows as one file after another.
pub(crate) struct FileWriter<'a> {
    storage: &'a Storage,
    settings: &'a WriteSettings,
    schema: SchemaRef,
    properties: WriterProperties,
    /// These come before the `rest`.
    ahead: VecDeque<RecordBatch>,
    rest: BoxStream<'a, Result<RecordBatch>>,
    /// Of the row groups so far.
    rows: u64,
    decoded_bytes: u64,
    encoded_bytes: u64,
}

impl<'a> FileWriter<'a> {
    pub(crate) async fn new(
        storage: &'a Storage,
        settings: &'a WriteSettings,
        rows: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
    ) -> Result<Self> {
        let schema = stored_schema(&settings.columns)?;
        let (stored, mut sample, mut sampled) = (schema.clone(), Vec::new(), (0, 0));
        let rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let mut rest = rows.map(move |batch| as_stored(&batch?, &stored)).boxed().fuse();
        while sampled.0 < SAMPLED
            && sampled.1 < BATCH_BYTES
            && let Some(batch) = rest.try_next().await?
        {
            sampled = (sampled.0 + batch.num_rows(), sampled.1 + decoded_bytes(&batch));
            sample.push(batch);
        }
        // In a file that ends with its sample, trying two levels would cost more than it saves.
        let may_hurry = settings.may_hurry && !rest.is_done();
        let properties = tuned(settings.properties.clone(), &settings.stored, &sample, may_hurry).await;
        let properties = properties.map_err(|error| Error::internal(error.to_string()))?.build();
        let (ahead, rest) = (sample.into(), rest.boxed());
        Ok(Self { storage, settings, schema, properties, ahead, rest, rows: 0, decoded_bytes: 0, encoded_bytes: 0 })
    }

    pub(crate) async fn has_rows(&mut self) -> Result<bool> {
        if self.ahead.is_empty() {
            self.ahead.extend(self.rest.try_next().await?);
        }
        Ok(!self.ahead.is_empty())
    }

    /// Writes the next file.
    pub(crate) async fn write(&mut self, path: String, size_of: SizeOf<'_>) -> Result<ContentFile> {
        let location = Location::parse(&path)?;
        let mut upload = self.storage.upload(&location)?;
        let file = self.encode(size_of, &mut upload).await.map_err(|error| parquet_failure(error, "write", &location));
        Ok(ContentFile { path, ..upload.end(file).await? })
    }

    async fn encode(&mut self, size_of: SizeOf<'_>, upload: &mut Upload) -> Result<ContentFile, ParquetError> {
        let mut encoder = Encoder::new(&self.settings.stored, self.schema.clone(), self.properties.clone())?;
        let (mut nans, earlier_rows) = (NanCounts::default(), self.rows);
        loop {
            let size = size_of(earlier_rows, (self.rows > 0).then(|| self.encoded_bytes as f64 / self.rows as f64));
            let start = encoder.bytes_written();
            if !encoder.is_empty() && start >= size - size / STEPS {
                break;
            }
            let (mut group, mut rows, mut decoded) = (encoder.row_group(|_| true)?, 0, 0);
            let most_behind = (size.min(self.settings.row_group_bytes as u64) / STEPS / 2).min(BATCH_BYTES);
            while let Some(batch) =
                self.next(size / STEPS).await.map_err(|error| ParquetError::External(error.into()))?
            {
                nans.add(&self.settings.columns, batch.columns(), None);
                group.write(&batch, most_behind).await?;
                (rows, decoded) = (rows + batch.num_rows() as u64, decoded + decoded_bytes(&batch));
                // The writer's own estimate is too high, and by far for a small file. Earlier row groups know better.
                let expected = match self.decoded_bytes {
                    0 => group.bytes(),
                    before => (decoded as f64 * self.encoded_bytes as f64 / before as f64) as u64,
                };
                if group.bytes() >= self.settings.row_group_bytes as u64 || start.saturating_add(expected) >= size {
                    break;
                }
            }
            if rows == 0 {
                break;
            }
            encoder.append(group.close().await?, upload).await?;
            self.rows += rows;
            self.decoded_bytes += decoded;
            self.encoded_bytes += encoder.bytes_written() - start;
        }
        let (size, footer) = encoder.finish(upload).await?;
        Ok(described(self.settings, size, &footer, &nans))
    }

    /// The next rows, which take about `bytes` at most.
    async fn next(&mut self, bytes: u64) -> Result<Option<RecordBatch>> {
        self.has_rows().await?;
        let Some(batch) = self.ahead.pop_front() else { return Ok(None) };
        let rows = batch.num_rows().div_ceil(decoded_bytes(&batch).div_ceil(bytes.max(1)) as usize);
        if rows < batch.num_rows() {
            self.ahead.push_front(batch.slice(rows, batch.num_rows() - rows));
        }
        Ok(Some(batch.slice(0, rows)))
    }
}

/// A file's entry, but for its path and its partition.
pub(super) fn described(
    settings: &WriteSettings,
    size: u64,
    footer: &ParquetMetaData,
    nans: &NanCounts,
) -> ContentFile {
    let first_chunks = footer.row_groups().iter().filter_map(|group| group.columns().first());
    ContentFile {
        format: "PARQUET".to_owned(),
        rows: footer.file_metadata().num_rows().unsigned_abs(),
        size,
        metrics: settings.metrics.metrics(footer, nans),
        split_offsets: first_chunks.map(|chunk| chunk.byte_range().0 as i64).collect(),
        ..ContentFile::default()
    }
}
