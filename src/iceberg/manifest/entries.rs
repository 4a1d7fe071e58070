//! A manifest's bytes and its entries. The numbers are the field ids of the Iceberg specification.

use ::iceberg::spec::{FormatVersion, UNASSIGNED_SEQUENCE_NUMBER};
use apache_avro::types::Value;
use serde_json::json;

use super::{
    ByField, ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, ManifestStatus, Metrics,
    Partition, Spec,
    avro::{self, Column, FromAvro, List, Record},
    stored::{StoredField, read_entries},
};
use crate::{Error, Result, iceberg::Metadata};

pub fn decode_manifest(bytes: &[u8], manifest: &ManifestFile, spec: &Spec) -> Result<Vec<Entry>> {
    decode(bytes, manifest, Some(spec))
}

/// The entries without their partition values and statistics.
pub(super) fn decode_paths(bytes: &[u8], manifest: &ManifestFile) -> Result<Vec<Entry>> {
    decode(bytes, manifest, None)
}

fn decode(bytes: &[u8], manifest: &ManifestFile, spec: Option<&Spec>) -> Result<Vec<Entry>> {
    let mut next_row_id = manifest.first_row_id.filter(|_| manifest.content == ManifestContentType::Data);
    let (entries, _) = read_entries(bytes, Some(manifest), |mut record, stored| {
        let status = ManifestStatus::try_from(record.required::<i32>(0)?)?;
        let inherited = Some(manifest.sequence_number).filter(|number| status == ManifestStatus::Added || *number == 0);
        let sequence_number = match record.optional(3)?.or(inherited) {
            Some(number) => number,
            None if status == ManifestStatus::Deleted || spec.is_none() => UNASSIGNED_SEQUENCE_NUMBER,
            None => return Err(Error::corrupt("an existing file has no sequence number")),
        };
        let mut file = match spec {
            Some(spec) => decode_file(record.record(2)?, spec, stored)?,
            None => decode_path(&mut record.record(2)?, manifest.partition_spec_id)?,
        };
        match &mut next_row_id {
            Some(next) if status != ManifestStatus::Deleted && file.first_row_id.is_none() => {
                file.first_row_id = i64::try_from(*next).ok();
                *next = next.saturating_add(file.rows);
            }
            Some(_) => {}
            None => file.first_row_id = None,
        }
        Ok(Entry {
            status,
            snapshot_id: record.optional(1)?.unwrap_or(manifest.added_snapshot_id),
            sequence_number,
            file_sequence_number: record.optional(4)?.or(inherited),
            file,
        })
    })?;
    // A file that ends between two blocks is sound Avro, and only the list can tell that entries are missing.
    let live = entries.iter().filter(|entry| entry.is_live()).count() as u64;
    let listed = manifest.added_files_count.zip(manifest.existing_files_count);
    if listed.is_some_and(|(added, existing)| live < u64::from(added) + u64::from(existing)) {
        return Err(Error::corrupt("the manifest has fewer entries than its manifest list counts"));
    }
    Ok(entries)
}

/// The bounds of each file in a manifest that no list describes. A manifest list has none.
pub(crate) fn decode_bounds(bytes: &[u8]) -> Result<Vec<Metrics>> {
    let read = read_entries(bytes, None, |mut record, _| {
        if !record.has(2) {
            return Ok(Metrics::default());
        }
        let mut file = record.record(2)?;
        let (lower_bounds, upper_bounds) = (decode_map(&mut file, 125, 126)?, decode_map(&mut file, 128, 129)?);
        Ok(Metrics { lower_bounds, upper_bounds, ..Metrics::default() })
    });
    Ok(read?.0)
}

fn decode_path(record: &mut Record<'_>, spec_id: i32) -> Result<ContentFile> {
    Ok(ContentFile {
        content: DataContentType::try_from(record.optional::<i32>(134)?.unwrap_or(0))?,
        path: record.required(100)?,
        format: record.required::<String>(101)?.to_ascii_uppercase(),
        partition: Partition { spec_id, values: Vec::new() },
        // Early imports of Avro files counted -1 rows.
        rows: record.required::<i64>(103)?.try_into().unwrap_or(0),
        size: record.required(104)?,
        ..ContentFile::default()
    })
}

fn decode_file(mut record: Record<'_>, spec: &Spec, stored: &[StoredField]) -> Result<ContentFile> {
    let is_uncounted = record.is_negative(103);
    let file = decode_path(&mut record, spec.declared.spec_id())?;
    if is_uncounted {
        let message = format!("{} was imported without a count of its rows", file.path);
        return Err(Error::unsupported(message).advise("Rewrite it with Spark's rewrite_data_files"));
    }
    Ok(ContentFile {
        partition: spec.read(&mut record, stored)?,
        metrics: Metrics {
            column_sizes: decode_map(&mut record, 108, 117)?,
            value_counts: decode_map(&mut record, 109, 119)?,
            null_counts: decode_map(&mut record, 110, 121)?,
            nan_counts: decode_map(&mut record, 137, 138)?,
            lower_bounds: decode_map(&mut record, 125, 126)?,
            upper_bounds: decode_map(&mut record, 128, 129)?,
        },
        key_metadata: record.optional(131)?,
        split_offsets: record.optional(132)?.map_or_else(Vec::new, |List(offsets)| offsets),
        equality_ids: record.optional(135)?.map_or_else(Vec::new, |List(ids)| ids),
        sort_order_id: record.optional(140)?,
        first_row_id: record.optional(142)?,
        referenced_data_file: record.optional(143)?,
        content_offset: record.optional(144)?,
        content_size: record.optional(145)?,
        ..file
    })
}

/// A map's value has the id after its key's.
fn decode_map<T: FromAvro>(record: &mut Record<'_>, id: i32, key_id: i32) -> Result<ByField<T>> {
    let pairs = record.records(id)?.unwrap_or_default().into_iter();
    pairs.map(|mut pair| Ok((pair.required(key_id)?, pair.required(key_id + 1)?))).collect()
}

/// The bytes of a manifest of the table's next snapshot, and its row in that snapshot's list.
///
/// The entries are all of one spec, and all data or all deletes. Added ones inherit their sequence number.
pub fn encode_manifest(
    metadata: &Metadata,
    spec: &Spec,
    snapshot_id: i64,
    path: String,
    entries: &[Entry],
) -> Result<(Vec<u8>, ManifestFile)> {
    let version = metadata.format_version();
    let content = match entries.first().map(|entry| entry.file.content) {
        None | Some(DataContentType::Data) => ManifestContentType::Data,
        Some(_) => ManifestContentType::Deletes,
    };
    entries
        .iter()
        .try_for_each(|entry| spec.check(&entry.file.partition).map_err(|error| error.at(&entry.file.path)))?;
    let fields = metadata.spec_json(spec.declared.spec_id()).cloned().unwrap_or_else(|| json!(spec.declared.fields()));
    // Readers bind the spec to this schema, so it must be one that still has the spec's source columns.
    let fits = |schema: &&::iceberg::spec::SchemaRef| {
        spec.declared.fields().iter().all(|field| {
            schema
                .field_by_id(field.source_id)
                .is_some_and(|source| field.transform.result_type(&source.field_type).is_ok())
        })
    };
    let older = || metadata.schemas_iter().filter(fits).max_by_key(|schema| schema.schema_id());
    let schema = Some(metadata.current_schema()).filter(fits).or_else(older).unwrap_or(metadata.current_schema());
    let properties = vec![
        ("schema", metadata.schema_json(schema).to_string()),
        ("schema-id", schema.schema_id().to_string()),
        ("partition-spec", fields.to_string()),
        ("partition-spec-id", spec.declared.spec_id().to_string()),
        ("format-version", (version as u8).to_string()),
        ("content", content.to_string()),
    ];
    let bytes = avro::write("manifest_entry", &entry_columns(version, spec), entries, properties)?;

    let with = |status| entries.iter().filter(move |entry| entry.status == status);
    let files = |status| u32::try_from(with(status).count()).ok();
    let rows = |status| Some(with(status).map(|entry| entry.file.rows).sum());
    let sequence_number = metadata.next_sequence_number();
    let oldest = with(ManifestStatus::Existing).map(|entry| entry.sequence_number).min();
    let listed = ManifestFile {
        manifest_path: path,
        manifest_length: bytes.len() as i64,
        partition_spec_id: spec.declared.spec_id(),
        content,
        sequence_number,
        min_sequence_number: oldest.unwrap_or(sequence_number),
        added_snapshot_id: snapshot_id,
        added_files_count: files(ManifestStatus::Added),
        existing_files_count: files(ManifestStatus::Existing),
        deleted_files_count: files(ManifestStatus::Deleted),
        added_rows_count: rows(ManifestStatus::Added),
        existing_rows_count: rows(ManifestStatus::Existing),
        deleted_rows_count: rows(ManifestStatus::Deleted),
        partitions: Some(spec.summarize(entries.iter().map(|entry| &entry.file.partition))),
        key_metadata: None,
        first_row_id: None,
    };
    Ok((bytes, listed))
}

fn entry_columns(version: FormatVersion, spec: &Spec) -> Vec<Column<Entry>> {
    let mut columns = vec![Column::required(0, "status", "int", |entry: &Entry| entry.status as i32)];
    if version == FormatVersion::V1 {
        columns.push(Column::required(1, "snapshot_id", "long", |entry: &Entry| entry.snapshot_id));
    } else {
        let kept = |entry: &Entry| entry.status != ManifestStatus::Added;
        columns.extend([
            Column::optional(1, "snapshot_id", "long", |entry: &Entry| Some(entry.snapshot_id)),
            Column::optional(3, "sequence_number", "long", move |entry| kept(entry).then_some(entry.sequence_number)),
            Column::optional(4, "file_sequence_number", "long", move |entry: &Entry| {
                entry.file_sequence_number.filter(|_| kept(entry))
            }),
        ]);
    }
    let file = file_columns(version, spec);
    let schema = avro::record_schema("r2", &file);
    columns.push(Column::required(2, "data_file", schema, move |entry: &Entry| avro::record(&file, &entry.file)));
    columns
}

fn file_columns(version: FormatVersion, spec: &Spec) -> Vec<Column<ContentFile>> {
    type C = Column<ContentFile>;
    const UNUSED_BLOCK_SIZE: i64 = 64 << 20;
    let partition = spec.columns();
    let partition_schema = avro::record_schema("r102", &partition);
    let list = |items: &str, id: i32| json!({"type": "array", "items": items, "element-id": id});
    let (every, first, second, third) = (1..=3, 1..=1, 2..=3, 3..=3);
    let columns = [
        (&second, C::required(134, "content", "int", |file| file.content as i32)),
        (&every, C::required(100, "file_path", "string", |file| file.path.clone())),
        (&every, C::required(101, "file_format", "string", |file| file.format.clone())),
        (
            &every,
            C::required(102, "partition", partition_schema, move |file| avro::record(&partition, &file.partition)),
        ),
        (&every, C::required(103, "record_count", "long", |file| file.rows as i64)),
        (&every, C::required(104, "file_size_in_bytes", "long", |file| file.size as i64)),
        (&first, C::required(105, "block_size_in_bytes", "long", |_| UNUSED_BLOCK_SIZE)),
        (&every, map_column(108, "column_sizes", 117, "long", |metrics| &metrics.column_sizes)),
        (&every, map_column(109, "value_counts", 119, "long", |metrics| &metrics.value_counts)),
        (&every, map_column(110, "null_value_counts", 121, "long", |metrics| &metrics.null_counts)),
        (&every, map_column(137, "nan_value_counts", 138, "long", |metrics| &metrics.nan_counts)),
        (&every, map_column(125, "lower_bounds", 126, "bytes", |metrics| &metrics.lower_bounds)),
        (&every, map_column(128, "upper_bounds", 129, "bytes", |metrics| &metrics.upper_bounds)),
        (&every, C::optional(131, "key_metadata", "bytes", |file| file.key_metadata.clone())),
        (&every, C::optional(132, "split_offsets", list("long", 133), |file| array(&file.split_offsets))),
        (&second, C::optional(135, "equality_ids", list("int", 136), |file| array(&file.equality_ids))),
        (&every, C::optional(140, "sort_order_id", "int", |file| file.sort_order_id)),
        (&third, C::optional(142, "first_row_id", "long", |file| file.first_row_id)),
        (&second, C::optional(143, "referenced_data_file", "string", |file| file.referenced_data_file.clone())),
        (&third, C::optional(144, "content_offset", "long", |file| file.content_offset)),
        (&third, C::optional(145, "content_size_in_bytes", "long", |file| file.content_size)),
    ];
    columns.into_iter().filter(|(versions, _)| versions.contains(&(version as u8))).map(|(_, column)| column).collect()
}

fn array<T: Clone + Into<Value>>(items: &[T]) -> Option<Value> {
    (!items.is_empty()).then(|| Value::Array(items.iter().cloned().map(Into::into).collect()))
}

fn map_column<T: Clone + Into<Value> + 'static>(
    id: i32,
    name: &str,
    key_id: i32,
    kind: &str,
    get: fn(&Metrics) -> &ByField<T>,
) -> Column<ContentFile> {
    let pair = [
        Column::required(key_id, "key", "int", |(key, _): &(i32, T)| *key),
        Column::required(key_id + 1, "value", kind, |(_, value): &(i32, T)| value.clone()),
    ];
    let items = avro::record_schema(&format!("k{key_id}_v{}", key_id + 1), &pair);
    let schema = json!({"type": "array", "logicalType": "map", "items": items});
    Column::optional(id, name, schema, move |file: &ContentFile| {
        let pairs = get(&file.metrics);
        (!pairs.is_empty()).then(|| Value::Array(pairs.iter().map(|figure| avro::record(&pair, figure)).collect()))
    })
}
