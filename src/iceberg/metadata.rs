//! One version of a table's metadata, and the next version after a change.
//!
//! Changes are made to the JSON itself. Passing it through the crate's types would drop the fields that they
//! do not know, among them every tag and branch of a version 1 table.

mod json;
mod properties;
mod reading;
mod schema;
mod snapshots;
mod transforms;

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    io::{Read, Write},
    ops::Deref,
    sync::Arc,
};

use ::iceberg::{
    TableRequirement, TableUpdate,
    spec::{
        FormatVersion, NestedFieldRef, PartitionSpecRef, Schema, SchemaRef, Snapshot, SnapshotReference, TableMetadata,
    },
};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde_json::{Map, Value, json};

use self::{reading::Remainder, snapshots::Statistics};
pub(crate) use self::{
    reading::identity,
    schema::{Opaque, with_inner},
};
use super::Change;
use crate::{Error, Result};

pub const MAIN_BRANCH: &str = "main";

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, Clone)]
pub struct Metadata {
    /// Where this version is stored.
    pub file: String,
    /// Every branch and tag, `main` included.
    pub refs: BTreeMap<String, SnapshotReference>,
    parsed: Arc<TableMetadata>,
    remainder: Arc<Remainder>,
    document: Arc<Map<String, Value>>,
}

impl Deref for Metadata {
    type Target = TableMetadata;

    fn deref(&self) -> &TableMetadata {
        &self.parsed
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && self.document == other.document
    }
}

impl Metadata {
    /// Reads a metadata file, gzipped or plain.
    pub fn parse(file: String, bytes: &[u8]) -> Result<Self> {
        let unreadable = |error: &dyn std::fmt::Display| Error::corrupt(format!("cannot read {file}: {error}"));
        let text = unzipped(bytes).map_err(|error| unreadable(&error))?;
        let document =
            serde_json::from_slice(&text).map_err(|error| match error.to_string().starts_with("recursion") {
                true => Error::unsupported(format!("{file} nests its types more than 40 levels deep"))
                    .advise("Maintain this table with Spark"),
                false => unreadable(&error),
            })?;
        Self::from_json(file, document)
    }

    pub fn from_json(file: String, json: Value) -> Result<Self> {
        let version = json.get("format-version").and_then(Value::as_i64).unwrap_or(1);
        if version > 3 {
            return Err(Error::unsupported(format!("{file} has format version {version}; 1 to 3 are supported")));
        }
        let (parsed, refs, remainder) = reading::read(&json).map_err(|error| {
            error.at(format!("cannot read {file} as Iceberg metadata")).advise("Repair the file, or restore it")
        })?;
        let Value::Object(document) = json else {
            return Err(Error::corrupt(format!("{file} holds no JSON object")));
        };
        Ok(Self { file, refs, parsed: parsed.into(), remainder: remainder.into(), document: document.into() })
    }

    /// A copy in which `head` is the only snapshot and `branch` the only ref. It must never be committed to.
    pub(super) fn with_only(&self, head: Option<i64>, branch: &str) -> Result<Self> {
        const HISTORY: [&str; 7] = [
            "snapshots",
            "snapshot-log",
            "metadata-log",
            "refs",
            "current-snapshot-id",
            "statistics",
            "partition-statistics",
        ];
        let kept = self.document.iter().filter(|(key, _)| !HISTORY.contains(&key.as_str()));
        let mut document = Value::Object(kept.map(|(key, value)| (key.clone(), value.clone())).collect());
        if let Some(id) = head {
            let listed = self.document.get("snapshots").and_then(Value::as_array).into_iter().flatten();
            document["snapshots"] = listed.filter(|snapshot| snapshot["snapshot-id"] == id).cloned().collect();
            document["refs"] = json!({ branch: {"snapshot-id": id, "type": "branch"} });
            if branch == MAIN_BRANCH {
                document["current-snapshot-id"] = id.into();
            }
        }
        Self::from_json(self.file.clone(), document)
    }

    /// The file's content, gzipped if the table asks for that.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let text = serde_json::to_vec(&self.document).map_err(|error| Error::internal(error.to_string()))?;
        if !self.is_gzipped() {
            return Ok(text);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&text).and_then(|()| encoder.finish()).map_err(|error| Error::internal(error.to_string()))
    }

    pub fn is_gzipped(&self) -> bool {
        self.text_property("write.metadata.compression-codec").is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"))
    }

    /// A field as the current schema has it or, if it was dropped, as the newest schema that had it.
    pub fn field(&self, id: i32) -> Option<&NestedFieldRef> {
        self.schema_with(id)?.field_by_id(id)
    }

    /// The true type of that field, if its `binary` is only a stand-in.
    pub(crate) fn opaque_type(&self, field_id: i32) -> Option<&Opaque> {
        self.opaque_type_in(self.schema_with(field_id)?, field_id)
    }

    pub(crate) fn opaque_type_in(&self, schema: &Schema, field_id: i32) -> Option<&Opaque> {
        self.remainder.opaque.get(&schema.schema_id())?.get(&field_id)
    }

    /// Refuses to read or write a column whose values we might change.
    pub(crate) fn check_known_types(&self, columns: &[NestedFieldRef]) -> Result<()> {
        for field in with_inner(columns) {
            if let Some(Opaque::Other(kind)) = self.opaque_type(field.id) {
                let message = format!("the column {} has the type {kind}, which is not supported", field.name);
                return Err(Error::unsupported(message).advise(
                    "Leave it out of the filter and set write.delete.mode to merge-on-read, or delete with Spark",
                ));
            }
        }
        Ok(())
    }

    fn schema_with(&self, field_id: i32) -> Option<&SchemaRef> {
        let has_it = |schema: &&SchemaRef| schema.field_by_id(field_id).is_some();
        let newest = || self.schemas_iter().filter(has_it).max_by_key(|schema| schema.schema_id());
        Some(self.current_schema()).filter(has_it).or_else(newest)
    }

    /// As its writer spelt it. The crate panics on writing some default values that it can read.
    pub fn schema_json(&self, schema: &Schema) -> Value {
        let listed = self.document.get("schemas").and_then(Value::as_array).into_iter().flatten();
        let is_same = |written: &&Value| written["schema-id"].as_i64().unwrap_or(0) == i64::from(schema.schema_id());
        listed.chain(self.document.get("schema")).find(is_same).cloned().unwrap_or_else(|| json!(schema))
    }

    // The next four hide the crate's methods, which answer for the plainer copy that it was given.

    pub(crate) fn format_version(&self) -> FormatVersion {
        self.remainder.version
    }

    pub(crate) fn next_sequence_number(&self) -> i64 {
        if self.format_version() == FormatVersion::V1 { 0 } else { self.parsed.next_sequence_number() }
    }

    pub(crate) fn partition_spec_by_id(&self, id: i32) -> Option<&PartitionSpecRef> {
        self.remainder.specs.get(&id).map(|read| &read.spec)
    }

    pub(crate) fn partition_specs_iter(&self) -> impl ExactSizeIterator<Item = &PartitionSpecRef> {
        self.remainder.specs.values().map(|read| &read.spec)
    }

    /// The fields of a spec as their writer spelt them, unknown transforms included.
    pub(crate) fn spec_json(&self, id: i32) -> Option<&Value> {
        self.remainder.specs.get(&id).map(|read| &read.fields)
    }

    /// The manifests of an early snapshot that has no manifest list. Its `manifest_list()` is empty.
    pub(crate) fn embedded_manifests(&self, snapshot: &Snapshot) -> Option<&[String]> {
        self.remainder.snapshots.manifests.get(&snapshot.snapshot_id()).map(Vec::as_slice)
    }

    /// As Java shows it, and empty for a snapshot without a summary.
    pub(crate) fn operation<'a>(&'a self, snapshot: &'a Snapshot) -> &'a str {
        let odd = self.remainder.snapshots.operations.get(&snapshot.snapshot_id());
        odd.map_or(snapshot.summary().operation.as_str(), String::as_str)
    }

    /// Every file of table statistics and of partition statistics.
    pub(crate) fn statistics_files(&self) -> &[Statistics] {
        &self.remainder.statistics
    }

    /// That a change lands on no other table. A catalog cannot check that of a table without a UUID.
    pub(crate) fn same_table(&self) -> Option<TableRequirement> {
        let uuid = uuid::Uuid::try_parse(self.document.get("table-uuid")?.as_str()?).ok()?;
        Some(TableRequirement::UuidMatch { uuid })
    }

    pub fn satisfies(&self, requirements: &[TableRequirement]) -> bool {
        requirements.iter().all(|requirement| match requirement {
            TableRequirement::RefSnapshotIdMatch { r#ref, snapshot_id } => {
                self.refs.get(r#ref).map(|reference| reference.snapshot_id) == *snapshot_id
            }
            other => other.check(Some(&self.parsed)).is_ok(),
        })
    }

    /// The version after a change, to be stored as `file`. For catalogs that keep no metadata of their own.
    pub fn apply(&self, change: &Change, file: String) -> Result<Self> {
        let at = change.at.max(self.last_updated_ms());
        let mut next = Draft { document: Map::clone(&self.document), version: self.format_version(), at };
        // Early tables list no refs. Once there are some, Java would expire a current snapshot that none of them names.
        if let Some(main) = self.refs.get(MAIN_BRANCH) {
            next.edit_map("refs", |refs| _ = refs.entry(MAIN_BRANCH).or_insert(json!(main)));
        }
        for update in &change.updates {
            next.apply(update)?;
        }
        let kept = self.count("write.metadata.previous-versions-max")?.unwrap_or(100).max(1);
        next.edit_list("metadata-log", |log| {
            log.push(json!({"timestamp-ms": self.last_updated_ms(), "metadata-file": self.file}));
            log.drain(..log.len().saturating_sub(kept));
        });
        next.set("last-updated-ms", at);
        Self::from_json(file, Value::Object(next.document))
    }
}

/// The text of a metadata file, gzipped or plain.
pub(super) fn unzipped(bytes: &[u8]) -> std::io::Result<Cow<'_, [u8]>> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes.into());
    }
    let mut text = Vec::new();
    MultiGzDecoder::new(bytes).read_to_end(&mut text)?;
    Ok(text.into())
}

struct Draft {
    document: Map<String, Value>,
    version: FormatVersion,
    at: i64,
}

impl Draft {
    fn apply(&mut self, update: &TableUpdate) -> Result<()> {
        match update {
            TableUpdate::AddSnapshot { snapshot } => self.add_snapshot(snapshot),
            TableUpdate::SetSnapshotRef { ref_name, reference } => {
                let (id, at) = (reference.snapshot_id, self.at);
                self.edit_map("refs", |refs| {
                    let moved = with_unknown_fields(json!(reference), refs.get(ref_name));
                    refs.insert(ref_name.clone(), moved);
                });
                if ref_name == MAIN_BRANCH && self.document.get("current-snapshot-id") != Some(&json!(id)) {
                    self.set("current-snapshot-id", id);
                    self.edit_list("snapshot-log", |log| log.push(json!({"timestamp-ms": at, "snapshot-id": id})));
                }
            }
            TableUpdate::RemoveSnapshotRef { ref_name } if ref_name != MAIN_BRANCH => {
                self.edit_map("refs", |refs| drop(refs.shift_remove(ref_name)));
            }
            TableUpdate::RemoveSnapshots { snapshot_ids } => {
                let ids = snapshot_ids.iter().copied().collect();
                for list in ["snapshots", "statistics", "partition-statistics"] {
                    self.remove_from(list, &ids);
                }
                self.edit_map("refs", |refs| refs.retain(|_, reference| !names_one_of(reference, &ids)));
                // A gap in the log would make time travel answer with the wrong snapshot, so all before it goes.
                self.edit_list("snapshot-log", |log| {
                    log.drain(..log.iter().rposition(|entry| names_one_of(entry, &ids)).map_or(0, |last| last + 1));
                });
            }
            TableUpdate::RemoveStatistics { snapshot_id } => self.remove_from("statistics", &[*snapshot_id].into()),
            TableUpdate::RemovePartitionStatistics { snapshot_id } => {
                self.remove_from("partition-statistics", &[*snapshot_id].into());
            }
            TableUpdate::RemoveSchemas { schema_ids } => self.remove_by_id("schemas", "schema-id", schema_ids),
            TableUpdate::RemovePartitionSpecs { spec_ids } => self.remove_by_id("partition-specs", "spec-id", spec_ids),
            other => return Err(Error::internal(format!("no procedure should make the update {other:?}"))),
        }
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &Snapshot) {
        let mut summary = Map::from_iter([("operation".to_owned(), json!(snapshot.summary().operation))]);
        let sorted: BTreeMap<_, _> = snapshot.summary().additional_properties.iter().collect();
        summary.extend(sorted.into_iter().map(|(key, value)| (key.clone(), json!(value))));
        let sequence_number = (self.version != FormatVersion::V1).then_some(snapshot.sequence_number());
        let fields = [
            ("sequence-number", json!(sequence_number)),
            ("snapshot-id", json!(snapshot.snapshot_id())),
            ("parent-snapshot-id", json!(snapshot.parent_snapshot_id())),
            ("timestamp-ms", json!(snapshot.timestamp_ms())),
            ("summary", Value::Object(summary)),
            ("manifest-list", json!(snapshot.manifest_list())),
            ("schema-id", json!(snapshot.schema_id())),
            ("first-row-id", json!(snapshot.first_row_id())),
            ("added-rows", json!(snapshot.added_rows_count())),
        ];
        let present = fields.into_iter().filter(|(_, value)| !value.is_null());
        let entry = present.map(|(key, value)| (key.to_owned(), value)).collect();
        self.edit_list("snapshots", |snapshots| snapshots.push(Value::Object(entry)));
        if let Some(number) = sequence_number {
            self.set("last-sequence-number", number);
        }
        if let Some((first, added)) = snapshot.row_range() {
            self.set("next-row-id", first.saturating_add(added));
        }
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.document.insert(key.to_owned(), value.into());
    }

    fn remove_from(&mut self, list: &str, ids: &HashSet<i64>) {
        self.edit_list(list, |entries| entries.retain(|entry| !names_one_of(entry, ids)));
    }

    fn remove_by_id(&mut self, list: &str, key: &str, ids: &[i32]) {
        self.edit_list(list, |entries| entries.retain(|entry| ids.iter().all(|id| entry[key] != *id)));
    }

    fn edit_list(&mut self, key: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut list = self.document.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        edit(&mut list);
        self.set(key, list);
    }

    fn edit_map(&mut self, key: &str, edit: impl FnOnce(&mut Map<String, Value>)) {
        let mut map = self.document.get_mut(key).and_then(Value::as_object_mut).map(std::mem::take).unwrap_or_default();
        edit(&mut map);
        self.set(key, map);
    }
}

fn with_unknown_fields(mut reference: Value, before: Option<&Value>) -> Value {
    const KNOWN: [&str; 5] = ["snapshot-id", "type", "min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"];
    let fields = before.and_then(Value::as_object).into_iter().flatten();
    for (key, value) in fields.filter(|(key, _)| !KNOWN.contains(&key.as_str())) {
        reference[key] = value.clone();
    }
    reference
}

fn names_one_of(entry: &Value, ids: &HashSet<i64>) -> bool {
    entry.get("snapshot-id").and_then(Value::as_i64).is_some_and(|id| ids.contains(&id))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_1() -> Metadata {
        let snapshot = |id: i64| json!({"snapshot-id": id, "timestamp-ms": id, "manifest-list": "/t/list"});
        let log = |id: i64| json!({"snapshot-id": id, "timestamp-ms": id});
        let document = json!({
            "format-version": 1, "location": "/t", "last-updated-ms": 3, "last-column-id": 0, "vendor-field": 7,
            "schema": {"type": "struct", "fields": []}, "partition-spec": [], "current-snapshot-id": 3,
            "refs": {"first": {"snapshot-id": 1, "type": "tag"}},
            "snapshots": [snapshot(1), snapshot(2), snapshot(3)], "snapshot-log": [log(1), log(2), log(3)],
        });
        Metadata::from_json("/t/v1".into(), document).unwrap()
    }

    #[test]
    fn a_change_keeps_tags_and_unknown_fields_and_leaves_no_gap_in_the_log() {
        let updates = vec![TableUpdate::RemoveSnapshots { snapshot_ids: vec![2] }];
        let next = version_1().apply(&Change { requirements: vec![], updates, at: 9 }, "/t/v2".into()).unwrap();
        let next = Metadata::parse(next.file.clone(), &next.encode().unwrap()).unwrap();
        assert_eq!(next.refs.keys().collect::<Vec<_>>(), ["first", "main"]);
        assert_eq!(next.document["vendor-field"], 7);
        assert_eq!(next.history().iter().map(|entry| entry.snapshot_id).collect::<Vec<_>>(), [3]);
        assert_eq!(next.metadata_log()[0].metadata_file, "/t/v1");
    }

    #[test]
    fn requirements_see_the_tags_of_a_version_1_table() {
        let tag_at = |snapshot_id| [TableRequirement::RefSnapshotIdMatch { r#ref: "first".into(), snapshot_id }];
        assert!(version_1().satisfies(&tag_at(Some(1))));
        assert!(!version_1().satisfies(&tag_at(None)));
    }
}
