//! From entries to a manifest's bytes. The numbers are the field ids of the Iceberg specification.

use std::collections::BTreeSet;

use ::iceberg::spec::{FormatVersion, UNASSIGNED_SEQUENCE_NUMBER};
use serde_json::json;

use super::{
    ByField, ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, ManifestStatus, Metrics,
    Partition, Spec,
    columns::{self, Column, Raw, ToAvro},
};
use crate::{Result, avro::write::Deflated, iceberg::Metadata};

/// The sequence number of an added file that takes its commit's.
pub(crate) const INHERITED: i64 = UNASSIGNED_SEQUENCE_NUMBER;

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
    let mut writer = ManifestWriter::new(metadata, spec);
    for entry in entries {
        let sequence_number = if entry.status == ManifestStatus::Added { INHERITED } else { entry.sequence_number };
        writer.add(Entry { sequence_number, ..entry.clone() })?;
    }
    writer.finish(snapshot_id, path)
}

/// [`encode_manifest`], one entry at a time. An added entry keeps its sequence number unless that is [`INHERITED`].
pub(crate) struct ManifestWriter<'a> {
    metadata: &'a Metadata,
    spec: &'a Spec,
    columns: Vec<Column<Entry>>,
    blocks: Deflated,
    content: ManifestContentType,
    /// The files and the rows of each status.
    counts: [(u64, u64); 3],
    /// Java's next commit drops every delete file that is older than the oldest live entry.
    oldest: Option<i64>,
    partitions: BTreeSet<Partition>,
}

impl<'a> ManifestWriter<'a> {
    pub(crate) fn new(metadata: &'a Metadata, spec: &'a Spec) -> Self {
        Self {
            metadata,
            spec,
            columns: entry_columns(metadata.format_version(), spec),
            blocks: Deflated::new(),
            content: ManifestContentType::Data,
            counts: Default::default(),
            oldest: None,
            partitions: BTreeSet::new(),
        }
    }

    pub(crate) fn add(&mut self, entry: Entry) -> Result<()> {
        self.spec.check(&entry.file.partition).map_err(|error| error.at(&entry.file.path))?;
        self.blocks.add(|out| columns::put_record(&self.columns, &entry, out))?;
        if entry.file.content != DataContentType::Data {
            self.content = ManifestContentType::Deletes;
        }
        let (files, rows) = &mut self.counts[entry.status as usize];
        (*files, *rows) = (*files + 1, rows.saturating_add(entry.file.rows));
        self.oldest = self.oldest.into_iter().chain(own_sequence_number(&entry).filter(|_| entry.is_live())).min();
        self.partitions.insert(entry.file.partition);
        Ok(())
    }

    pub(crate) fn finish(self, snapshot_id: i64, path: String) -> Result<(Vec<u8>, ManifestFile)> {
        let Self { metadata, spec, content, counts, .. } = self;
        let schema = columns::record_schema("manifest_entry", &self.columns);
        let bytes = self.blocks.finish(&schema, &properties(metadata, spec, content))?;
        let files = |status| u32::try_from(counts[status as usize].0).ok();
        let rows = |status| Some(counts[status as usize].1);
        let sequence_number = metadata.next_sequence_number();
        let listed = ManifestFile {
            manifest_path: path,
            manifest_length: bytes.len() as i64,
            partition_spec_id: spec.declared.spec_id(),
            content,
            sequence_number,
            min_sequence_number: self.oldest.unwrap_or(sequence_number),
            added_snapshot_id: snapshot_id,
            added_files_count: files(ManifestStatus::Added),
            existing_files_count: files(ManifestStatus::Existing),
            deleted_files_count: files(ManifestStatus::Deleted),
            added_rows_count: rows(ManifestStatus::Added),
            existing_rows_count: rows(ManifestStatus::Existing),
            deleted_rows_count: rows(ManifestStatus::Deleted),
            partitions: Some(spec.summarize(self.partitions.iter())),
            key_metadata: None,
            first_row_id: None,
        };
        Ok((bytes, listed))
    }
}

/// Those of a manifest's header.
fn properties(metadata: &Metadata, spec: &Spec, content: ManifestContentType) -> [(&'static str, String); 6] {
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
    [
        ("schema", metadata.schema_json(schema).to_string()),
        ("schema-id", schema.schema_id().to_string()),
        ("partition-spec", fields.to_string()),
        ("partition-spec-id", spec.declared.spec_id().to_string()),
        ("format-version", (metadata.format_version() as u8).to_string()),
        ("content", content.to_string()),
    ]
}

fn own_sequence_number(entry: &Entry) -> Option<i64> {
    Some(entry.sequence_number).filter(|number| *number != INHERITED || entry.status != ManifestStatus::Added)
}

fn entry_columns(version: FormatVersion, spec: &Spec) -> Vec<Column<Entry>> {
    let mut columns = vec![Column::required(0, "status", "int", |entry: &Entry| entry.status as i32)];
    if version == FormatVersion::V1 {
        columns.push(Column::required(1, "snapshot_id", "long", |entry: &Entry| entry.snapshot_id));
    } else {
        let kept = |entry: &Entry| entry.status != ManifestStatus::Added;
        columns.extend([
            Column::optional(1, "snapshot_id", "long", |entry: &Entry| Some(entry.snapshot_id)),
            Column::optional(3, "sequence_number", "long", own_sequence_number),
            Column::optional(4, "file_sequence_number", "long", move |entry: &Entry| {
                entry.file_sequence_number.filter(|_| kept(entry))
            }),
        ]);
    }
    columns.push(Column::nested(2, "data_file", "r2", file_columns(version, spec), |entry: &Entry| &entry.file));
    columns
}

fn file_columns(version: FormatVersion, spec: &Spec) -> Vec<Column<ContentFile>> {
    type C = Column<ContentFile>;
    const UNUSED_BLOCK_SIZE: i64 = 64 << 20;
    let list = |items: &str, id: i32| json!({"type": "array", "items": items, "element-id": id});
    let (every, first, second, third) = (1..=3, 1..=1, 2..=3, 3..=3);
    let columns = [
        (&second, C::required(134, "content", "int", |file| file.content as i32)),
        (&every, C::required(100, "file_path", "string", |file| file.path.clone())),
        (&every, C::required(101, "file_format", "string", |file| file.format.clone())),
        (&every, C::nested(102, "partition", "r102", spec.columns(), |file| &file.partition)),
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

fn array<T: ToAvro>(items: &[T]) -> Option<Raw> {
    (!items.is_empty()).then(|| columns::array(items, T::put))
}

fn map_column<T: Clone + ToAvro + 'static>(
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
    let items = columns::record_schema(&format!("k{key_id}_v{}", key_id + 1), &pair);
    let schema = json!({"type": "array", "logicalType": "map", "items": items});
    Column::optional(id, name, schema, move |file: &ContentFile| {
        let pairs = get(&file.metrics);
        (!pairs.is_empty()).then(|| columns::array(pairs, |figure, out| columns::put_record(&pair, figure, out)))
    })
}
