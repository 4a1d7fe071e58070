//! Streams rows into a new Parquet file.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    WriteSettings,
    encode::Encoder,
    metrics::NanCounts,
    parquet_failure,
    stored::{as_stored, stored_schema},
    tuning::{SAMPLED, tuned},
};
use crate::{
    Result,
    iceberg::manifest::ContentFile,
    report::Batches,
    storage::{Location, Storage, Upload},
};

/// Returns the file as an unpartitioned data file, for the caller to place.
pub async fn write_file(
    storage: &Storage,
    settings: &WriteSettings,
    path: String,
    rows: Batches,
) -> Result<ContentFile> {
    let location = Location::parse(&path)?;
    let mut output = storage.upload(&location)?;
    let file = encode(settings, rows, &mut output, &location).await;
    Ok(ContentFile { path, ..output.end(file).await? })
}

async fn encode(
    settings: &WriteSettings,
    rows: Batches,
    output: &mut Upload,
    location: &Location,
) -> Result<ContentFile> {
    let failed = |error| parquet_failure(error, "write", location);
    let schema = stored_schema(&settings.columns)?;
    let (mut rows, mut sample) = (rows.map(|batch| as_stored(&batch?, &schema)).fuse(), Vec::new());
    while sample.iter().map(RecordBatch::num_rows).sum::<usize>() < SAMPLED
        && let Some(batch) = rows.try_next().await?
    {
        sample.push(batch);
    }
    // In a file that ends with its sample, trying two levels would cost more than it saves.
    let may_hurry = settings.may_hurry && !rows.is_done();
    let properties = tuned(settings.properties.clone(), &settings.stored, &sample, may_hurry).await.map_err(failed)?;
    let mut encoder = Encoder::new(&settings.stored, schema.clone(), properties.build()).map_err(failed)?;

    let (mut nans, mut size) = (NanCounts::default(), 0);
    let mut upload = async |bytes: Bytes| {
        size += bytes.len() as u64;
        output.write(bytes).await
    };
    let mut rows = stream::iter(sample).map(Ok).chain(rows);
    while let Some(batch) = rows.try_next().await? {
        nans.add(&settings.columns, batch.columns(), None);
        encoder.write(&batch).await.map_err(failed)?;
        if encoder.open_bytes() >= settings.row_group_bytes {
            upload(encoder.end_row_group().await.map_err(failed)?).await?;
        }
    }
    upload(encoder.end_row_group().await.map_err(failed)?).await?;
    let (end, footer) = encoder.finish().map_err(failed)?;
    upload(end).await?;

    let first_chunks = footer.row_groups().iter().filter_map(|group| group.columns().first());
    Ok(ContentFile {
        format: "PARQUET".to_owned(),
        rows: footer.file_metadata().num_rows().unsigned_abs(),
        size,
        metrics: settings.metrics.metrics(&footer, &nans),
        split_offsets: first_chunks.map(|chunk| chunk.byte_range().0 as i64).collect(),
        ..ContentFile::default()
    })
}
