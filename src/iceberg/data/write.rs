//! Streams rows into a new Parquet file, with the table's compression and sizes.

use ::iceberg::spec::NestedFieldRef;
use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::{
    basic::{Compression, GzipLevel, ZstdLevel},
    file::properties::{WriterProperties, WriterPropertiesBuilder},
};

use super::{
    encode::Encoder,
    metrics::{MetricsPlan, NanCounts},
    parquet_failure,
    parquet_schema::parquet_schema,
    stored::{as_stored, stored_schema},
    tuning::{SAMPLED, USUAL_ZSTD_LEVEL, tuned},
};
use crate::{
    Error, Result,
    error::reason,
    iceberg::{
        Metadata,
        manifest::{ContentFile, DataContentType},
    },
    report::Batches,
    storage::{Location, Storage, Upload},
};

/// Long enough for any path, which the bounds of a position delete file must hold in full.
const LONGEST_FOOTER_BOUND: usize = 4096;
const DATA_PREFIXES: &[&str] = &["write.parquet"];
const DELETE_PREFIXES: &[&str] = &["write.delete.parquet", "write.parquet"];

#[derive(Debug, Clone)]
pub struct WriteSettings {
    pub columns: Vec<NestedFieldRef>,
    /// The most that a writer buffers.
    pub row_group_bytes: usize,
    properties: WriterPropertiesBuilder,
    /// The table asks for zstd and leaves its level open.
    may_hurry: bool,
    metrics: MetricsPlan,
}

impl WriteSettings {
    pub fn for_data(metadata: &Metadata, columns: Vec<NestedFieldRef>) -> Result<Self> {
        let metrics = MetricsPlan::for_data(metadata, &columns)?;
        Self::new(metadata, DATA_PREFIXES, columns, metrics)
    }

    pub(super) fn for_deletes(metadata: &Metadata, columns: Vec<NestedFieldRef>) -> Result<Self> {
        let metrics = MetricsPlan::full(&columns);
        Self::new(metadata, DELETE_PREFIXES, columns, metrics)
    }

    fn new(metadata: &Metadata, prefixes: &[&str], columns: Vec<NestedFieldRef>, metrics: MetricsPlan) -> Result<Self> {
        let key = |name: &str| {
            let mut keys = prefixes.iter().map(|prefix| format!("{prefix}.{name}"));
            keys.find(|key| metadata.text_property(key).is_some()).unwrap_or_default()
        };
        let size = |name, default: usize| Ok::<_, Error>(metadata.property(&key(name))?.unwrap_or(default).max(1));
        let codec = metadata.property::<String>(&key("compression-codec"))?.as_deref().unwrap_or("gzip").to_lowercase();
        let level = metadata.property(&key("compression-level"))?;
        let row_group_bytes = size("row-group-size-bytes", 128 << 20)?;
        let builder = WriterProperties::builder()
            .set_compression(compression(&codec, level)?)
            .set_data_page_size_limit(size("page-size-bytes", 1 << 20)?)
            .set_data_page_row_count_limit(size("page-row-limit", 20_000)?)
            .set_dictionary_page_size_limit(size("dict-size-bytes", 2 << 20)?)
            .set_statistics_truncate_length(Some(LONGEST_FOOTER_BOUND));
        let properties = with_bloom_filters(builder, metadata, &columns)?;
        Ok(Self { columns, row_group_bytes, properties, may_hurry: codec == "zstd" && level.is_none(), metrics })
    }
}

/// Whether the table asks for Brotli, which its data files, or its position delete files, do not get.
pub(crate) fn asks_for_brotli(metadata: &Metadata, content: DataContentType) -> bool {
    let prefixes = if content == DataContentType::Data { DATA_PREFIXES } else { DELETE_PREFIXES };
    let codec = prefixes.iter().find_map(|prefix| metadata.text_property(&format!("{prefix}.compression-codec")));
    codec.is_some_and(|codec| codec.trim().eq_ignore_ascii_case("brotli"))
}

fn compression(codec: &str, level: Option<i32>) -> Result<Compression> {
    match codec {
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        "snappy" => Ok(Compression::SNAPPY),
        // Hadoop's LZ4 cannot decompress a page of over 256 KiB in one block, and one value can be longer than that.
        "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
        "zstd" => ZstdLevel::try_new(level.unwrap_or(USUAL_ZSTD_LEVEL)).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.map_or(6, i32::unsigned_abs)).map(Compression::GZIP),
        // Neither Spark nor Flink comes with Brotli.
        "brotli" => ZstdLevel::try_new(USUAL_ZSTD_LEVEL).map(Compression::ZSTD),
        other => return Err(Error::unsupported(format!("the table's Parquet compression {other:?} is not supported"))),
    }
    .map_err(|error| Error::precondition(reason::BAD_PROPERTY, format!("the table's compression level: {error}")))
}

fn with_bloom_filters(
    mut builder: WriterPropertiesBuilder,
    metadata: &Metadata,
    columns: &[NestedFieldRef],
) -> Result<WriterPropertiesBuilder> {
    let schema =
        parquet_schema(columns).map_err(|error| Error::unsupported(format!("cannot write the table: {error}")))?;
    for column in schema.columns() {
        let Some(name) = metadata.current_schema().name_by_field_id(column.self_type().get_basic_info().id()) else {
            continue;
        };
        if metadata.property(&format!("write.parquet.bloom-filter-enabled.column.{name}"))? == Some(true) {
            let rate: Option<f64> = metadata.property(&format!("write.parquet.bloom-filter-fpp.column.{name}"))?;
            let rate = rate.filter(|rate| *rate > 0.0 && *rate < 1.0).unwrap_or(0.01);
            builder = builder.set_column_bloom_filter_fpp(column.path().clone(), rate);
        }
    }
    Ok(builder)
}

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
    let stored = parquet_schema(&settings.columns).map_err(failed)?;
    // In a file that ends with its sample, trying two levels would cost more than it saves.
    let may_hurry = settings.may_hurry && !rows.is_done();
    let properties = tuned(settings.properties.clone(), &stored, &sample, may_hurry).await.map_err(failed)?;
    let mut encoder = Encoder::new(&stored, schema.clone(), properties.build()).map_err(failed)?;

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
