//! Iceberg manifests: writing new ones, and rewriting those that lose files.

use std::collections::HashSet;

use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use super::{
    literal::{self, Literal},
    manifest_list::{Count, ListEntry},
    metadata::FIRST_PARTITION_FIELD_ID,
    records::{self, field, field_mut, integer, text},
    settings::Settings,
};
use crate::{
    Result,
    avro::{
        Container,
        write::{FileWriter, nullable, optional, record, record_type, required},
    },
};

const EXISTING: i32 = 0;
const ADDED: i32 = 1;
const DELETED: i32 = 2;

/// A data file or a deletion vector, as Iceberg describes it.
#[derive(Debug, Clone, Default)]
pub(crate) struct NewFile {
    pub path: String,
    pub format: String,
    pub partition: Vec<Option<Literal>>,
    pub rows: i64,
    pub size: i64,
    pub columns: Vec<ColumnStats>,
    pub vector: Option<Vector>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnStats {
    pub id: i32,
    pub nulls: Option<i64>,
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Debug, Clone)]
pub(crate) struct Vector {
    pub data_path: String,
    pub offset: i64,
    pub length: i64,
}

/// What all new manifests of one snapshot share.
#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub snapshot_id: i64,
    /// The name and Avro type of each partition field.
    pub partition: Vec<(String, Json)>,
    /// The Iceberg schema and the fields of the partition spec, which some readers want in the header.
    pub schema: Json,
    pub spec: Json,
}

/// Identifies a data file however a writer spells the table's location: its bucket directory and name.
pub(crate) fn file_key(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).and_then(|(at, _)| path.get(at + 1..)).unwrap_or(path)
}

/// A manifest that adds these files, which are all data or all vectors, and its list entry without a path.
pub(crate) fn encode(files: &[NewFile], shape: &Shape, settings: &Settings) -> Result<(ListEntry, Vec<u8>)> {
    let deletes = files.iter().any(|file| file.vector.is_some());
    let header = [
        ("schema", shape.schema.to_string()),
        ("partition-spec", shape.spec.to_string()),
        ("partition-spec-id", "0".to_owned()),
        ("format-version", settings.format_version.to_string()),
        ("content", if deletes { "deletes" } else { "data" }.to_owned()),
    ];
    let entries = files.iter().map(|file| Ok(entry(file, shape, settings)));
    let bytes = FileWriter::new(&entry_type(shape, settings), settings.codec)?.write(&header, entries)?;

    let mut added = Count::default();
    files.iter().for_each(|file| added.add_file(file.rows));
    let range = |at| literal::range(files.iter().map(|file| file.partition.get(at).and_then(Option::as_ref)));
    let listed = ListEntry {
        deletes,
        sequence_number: shape.snapshot_id,
        min_sequence_number: shape.snapshot_id,
        added_snapshot_id: shape.snapshot_id,
        added,
        partitions: (0..shape.partition.len()).map(range).collect(),
        ..ListEntry::default()
    };
    Ok((listed, bytes))
}

fn entry_type(shape: &Shape, settings: &Settings) -> Json {
    let by_column = |id, name, key_id: i64, value_type: &str| {
        let pair = vec![required(key_id, "key", "int"), required(key_id + 1, "value", value_type)];
        let pair = record_type(&format!("k{key_id}_v{}", key_id + 1), pair);
        optional(id, name, json!({"type": "array", "logicalType": "map", "items": pair}))
    };
    let partition = (FIRST_PARTITION_FIELD_ID..).zip(&shape.partition);
    let partition = partition.map(|(id, (name, avro_type))| optional(id, name, avro_type.clone())).collect();
    let mut file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record_type("r102", partition)),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        by_column(110, "null_value_counts", 121, "long"),
        by_column(125, "lower_bounds", 126, "bytes"),
        by_column(128, "upper_bounds", 129, "bytes"),
        optional(143, "referenced_data_file", "string"),
        optional(144, "content_offset", "long"),
        optional(145, "content_size_in_bytes", "long"),
    ];
    file.extend(settings.has_row_ids().then(|| optional(142, "first_row_id", "long")));
    let entry = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record_type("r2", file)),
    ];
    record_type("manifest_entry", entry)
}

fn entry(file: &NewFile, shape: &Shape, settings: &Settings) -> Value {
    // Java Paimon fails on a null map, and on a sequence number that is left to be inherited.
    let by_column = |value: &dyn Fn(&ColumnStats) -> Option<Value>| {
        let pair = |column: &ColumnStats| Some(record([("key", Value::Int(column.id)), ("value", value(column)?)]));
        nullable(Some(Value::Array(file.columns.iter().filter_map(pair).collect())))
    };
    let id = || nullable(Some(Value::Long(shape.snapshot_id)));
    let partition = shape.partition.iter().zip(&file.partition);
    let partition = partition.map(|((name, _), value)| (name.as_str(), nullable(value.as_ref().map(Literal::to_avro))));
    let vector = file.vector.as_ref();
    let mut fields = vec![
        ("content", Value::Int(vector.is_some().into())),
        ("file_path", Value::String(file.path.clone())),
        ("file_format", Value::String(file.format.clone())),
        ("partition", record(partition)),
        ("record_count", Value::Long(file.rows)),
        ("file_size_in_bytes", Value::Long(file.size)),
        ("null_value_counts", by_column(&|column| column.nulls.map(Value::Long))),
        ("lower_bounds", by_column(&|column| Some(Value::Bytes(column.bounds.as_ref()?.0.clone())))),
        ("upper_bounds", by_column(&|column| Some(Value::Bytes(column.bounds.as_ref()?.1.clone())))),
        ("referenced_data_file", nullable(vector.map(|vector| Value::String(vector.data_path.clone())))),
        ("content_offset", nullable(vector.map(|vector| Value::Long(vector.offset)))),
        ("content_size_in_bytes", nullable(vector.map(|vector| Value::Long(vector.length)))),
    ];
    fields.extend(settings.has_row_ids().then(|| ("first_row_id", nullable(None))));
    record([
        ("status", Value::Int(ADDED)),
        ("snapshot_id", id()),
        ("sequence_number", id()),
        ("file_sequence_number", id()),
        ("data_file", record(fields)),
    ])
}

/// The files that a commit takes out of the view and puts into it, by [`file_key`].
#[derive(Debug, Default)]
pub(crate) struct Change {
    pub removed: HashSet<String>,
    pub added: HashSet<String>,
}

/// What a change does to one manifest.
#[derive(Debug, Default)]
pub(crate) struct Effect {
    /// Files to add that it lists already, as after a change of level.
    pub present: Vec<String>,
    pub removed_bytes: i64,
    /// Its successor and that one's list entry, if it loses files.
    pub rewritten: Option<(ListEntry, Vec<u8>)>,
}

pub(crate) fn apply(bytes: &[u8], listed: &ListEntry, change: &Change, id: i64, settings: &Settings) -> Result<Effect> {
    let mut effect = Effect::default();
    let mut loses_files = false;
    for entry in live_entries(bytes)? {
        let entry = entry?;
        let file = data_file(&entry)?;
        let key = file_key(text(file, "file_path")?);
        if change.removed.contains(key) {
            loses_files = true;
            effect.removed_bytes = effect.removed_bytes.saturating_add(integer(file, "file_size_in_bytes")?);
        } else if change.added.contains(key) {
            effect.present.push(key.to_owned());
        }
    }
    if loses_files {
        effect.rewritten = Some(rewrite(bytes, listed, &change.removed, id, settings)?);
    }
    Ok(effect)
}

/// Keeps the manifest's own schema, so that fields we do not know survive.
fn rewrite(
    bytes: &[u8],
    old: &ListEntry,
    removed: &HashSet<String>,
    id: i64,
    settings: &Settings,
) -> Result<(ListEntry, Vec<u8>)> {
    let mut new = ListEntry {
        sequence_number: id,
        min_sequence_number: old.min_sequence_number,
        added_snapshot_id: id,
        partitions: old.partitions.clone(),
        ..ListEntry::default()
    };
    let mut next_row_id = old.first_row_id;
    let entries = live_entries(bytes)?.map(|entry| {
        let mut entry = entry?;
        let file = data_file(&entry)?;
        let (rows, goes) = (integer(file, "record_count")?, removed.contains(file_key(text(file, "file_path")?)));
        // A row id inherited from the old manifest must be spelled out, or the rows would get new ones.
        if let Some(first) = next_row_id.filter(|_| field(file, "first_row_id").is_none()) {
            next_row_id = Some(first.saturating_add(rows));
            if let Some(slot) = field_mut(&mut entry, "data_file").and_then(|file| field_mut(file, "first_row_id")) {
                *slot = nullable(Some(Value::Long(first)));
            }
        }
        let mut set = |name, value| field_mut(&mut entry, name).map(|slot| *slot = value).ok_or(records::lacks(name));
        if goes {
            new.deleted.add_file(rows);
            set("status", Value::Int(DELETED))?;
            set("snapshot_id", nullable(Some(Value::Long(id))))?;
        } else {
            new.existing.add_file(rows);
            set("status", Value::Int(EXISTING))?;
        }
        Ok(entry)
    });
    let original = records::open(bytes)?;
    let header: Vec<_> = original.user_metadata().iter().map(|(key, value)| (key.as_str(), value)).collect();
    let writer = FileWriter::for_copies(&Container::open(bytes)?.encoding.schema_json, settings.codec)?;
    let bytes = writer.write(&header, entries)?;
    Ok((new, bytes))
}

fn live_entries(bytes: &[u8]) -> Result<impl Iterator<Item = Result<Value>>> {
    let entries = records::open(bytes)?.map(|entry| entry.map_err(records::undecodable));
    Ok(entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| field(entry, "status") == Some(&Value::Int(DELETED)))))
}

fn data_file(entry: &Value) -> Result<&Value> {
    field(entry, "data_file").ok_or_else(|| records::lacks("data_file"))
}
