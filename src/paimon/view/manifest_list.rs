//! Iceberg manifest lists, in the layout that Java Paimon writes and reads back.

use apache_avro::types::Value;
use serde_json::json;

use super::{
    metadata::file_name,
    records::{self, field, integer, text},
    settings::Settings,
};
use crate::{
    Result,
    avro::write::{FileWriter, nullable, optional, record, record_type, required},
};

const COUNT_NAMES: [&str; 3] = ["added_files_count", "existing_files_count", "deleted_files_count"];
/// What Iceberg called them up to 1.4, and some engines still do.
const LEGACY_COUNT_NAMES: [&str; 3] =
    ["added_data_files_count", "existing_data_files_count", "deleted_data_files_count"];
const ROW_NAMES: [&str; 3] = ["added_rows_count", "existing_rows_count", "deleted_rows_count"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub files: i64,
    pub rows: i64,
}

impl Count {
    pub(crate) fn add_file(&mut self, rows: i64) {
        *self = self.plus(Self { files: 1, rows });
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { files: self.files.saturating_add(other.files), rows: self.rows.saturating_add(other.rows) }
    }
}

/// The range of one partition field in a manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Range {
    pub contains_null: bool,
    pub contains_nan: bool,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ListEntry {
    pub path: String,
    pub length: i64,
    /// It lists deletion vectors, not data files.
    pub deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub added: Count,
    pub existing: Count,
    pub deleted: Count,
    pub partitions: Vec<Range>,
    pub first_row_id: Option<i64>,
}

impl ListEntry {
    pub(crate) fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub(crate) fn live(&self) -> Count {
        self.added.plus(self.existing)
    }
}

/// The live data files of a list, or its deletion vectors.
pub(crate) fn live_total(entries: &[ListEntry], deletes: bool) -> Count {
    entries.iter().filter(|entry| entry.deletes == deletes).map(ListEntry::live).fold(Count::default(), Count::plus)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Vec<ListEntry>> {
    records::open(bytes)?.map(|entry| decode_entry(&entry.map_err(records::undecodable)?)).collect()
}

fn decode_entry(entry: &Value) -> Result<ListEntry> {
    let [added, existing, deleted] = [0, 1, 2].map(|status| -> Result<Count> {
        let files = integer(entry, COUNT_NAMES[status]).or_else(|_| integer(entry, LEGACY_COUNT_NAMES[status]))?;
        Ok(Count { files, rows: integer(entry, ROW_NAMES[status])? })
    });
    let Some(Value::Array(ranges)) = field(entry, "partitions") else {
        return Err(records::lacks("partitions"));
    };
    let range = |range: &Value| {
        let flag = |name| field(range, name) != Some(&Value::Boolean(false));
        let bound = |name| if let Some(Value::Bytes(bytes)) = field(range, name) { Some(bytes.clone()) } else { None };
        let (lower, upper) = (bound("lower_bound"), bound("upper_bound"));
        Range { contains_null: flag("contains_null"), contains_nan: flag("contains_nan"), lower, upper }
    };
    Ok(ListEntry {
        path: text(entry, "manifest_path")?.to_owned(),
        length: integer(entry, "manifest_length")?,
        deletes: integer(entry, "content")? != 0,
        sequence_number: integer(entry, "sequence_number")?,
        min_sequence_number: integer(entry, "min_sequence_number")?,
        added_snapshot_id: integer(entry, "added_snapshot_id")?,
        added: added?,
        existing: existing?,
        deleted: deleted?,
        partitions: ranges.iter().map(range).collect(),
        first_row_id: integer(entry, "first_row_id").ok(),
    })
}

pub(crate) fn encode(entries: &[ListEntry], settings: &Settings) -> Result<Vec<u8>> {
    let count_names = if settings.legacy_manifest_lists { LEGACY_COUNT_NAMES } else { COUNT_NAMES };
    let range = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        optional(503, "added_snapshot_id", "long"),
    ];
    fields.extend((504..).zip(count_names).map(|(id, name)| required(id, name, "int")));
    fields.extend((512..).zip(ROW_NAMES).map(|(id, name)| required(id, name, "long")));
    let ranges = json!({"type": "array", "items": record_type("r508", range), "element-id": 508});
    fields.push(optional(507, "partitions", ranges));
    fields.extend(settings.has_row_ids().then(|| optional(520, "first_row_id", "long")));

    let encode_entry = |entry: &ListEntry| {
        let counts = [entry.added, entry.existing, entry.deleted];
        let mut fields = vec![
            ("manifest_path", Value::String(entry.path.clone())),
            ("manifest_length", Value::Long(entry.length)),
            ("partition_spec_id", Value::Int(0)),
            ("content", Value::Int(entry.deletes.into())),
            ("sequence_number", Value::Long(entry.sequence_number)),
            ("min_sequence_number", Value::Long(entry.min_sequence_number)),
            ("added_snapshot_id", nullable(Some(Value::Long(entry.added_snapshot_id)))),
        ];
        let files = counts.map(|count| Value::Int(count.files.try_into().unwrap_or(i32::MAX)));
        fields.extend(count_names.into_iter().zip(files));
        fields.extend(ROW_NAMES.into_iter().zip(counts.map(|count| Value::Long(count.rows))));
        fields.push(("partitions", nullable(Some(Value::Array(entry.partitions.iter().map(encode_range).collect())))));
        fields.extend(settings.has_row_ids().then(|| ("first_row_id", nullable(entry.first_row_id.map(Value::Long)))));
        Ok(record(fields))
    };
    let writer = FileWriter::new(&record_type("manifest_file", fields), settings.codec)?;
    writer.write(&[("format-version", settings.format_version.to_string())], entries.iter().map(encode_entry))
}

fn encode_range(range: &Range) -> Value {
    record([
        ("contains_null", Value::Boolean(range.contains_null)),
        ("contains_nan", nullable(Some(Value::Boolean(range.contains_nan)))),
        ("lower_bound", nullable(range.lower.clone().map(Value::Bytes))),
        ("upper_bound", nullable(range.upper.clone().map(Value::Bytes))),
    ])
}
