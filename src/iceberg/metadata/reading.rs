//! Reads whatever Java's `TableMetadataParser` reads.
//!
//! The crate's parser is stricter, so it is given a plainer copy of the document. That copy is never stored.

use std::collections::{BTreeMap, HashMap};

use ::iceberg::spec::{EncryptedKey, FormatVersion, SnapshotReference, StatisticsFile, TableMetadata};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    json::{each, missing, optional, present, required, strings, time},
    schema::{self, OpaqueTypes, ReadSchema},
    snapshots::{self, Oddities, Statistics},
    transforms::{ReadSpec, sort_order},
};
use crate::{Error, Result};

const NO_SNAPSHOT: i64 = -1;

/// What the crate's metadata cannot hold.
#[derive(Debug, Clone)]
pub(super) struct Remainder {
    pub version: FormatVersion,
    /// By schema id.
    pub opaque: HashMap<i32, OpaqueTypes>,
    pub specs: BTreeMap<i32, ReadSpec>,
    pub snapshots: Oddities,
    pub statistics: Vec<Statistics>,
}

pub(super) type Refs = BTreeMap<String, SnapshotReference>;

pub(super) fn read(document: &Value) -> Result<(TableMetadata, Refs, Remainder)> {
    let version = match required::<i32>(document, "format-version")? {
        1 => FormatVersion::V1,
        2 => FormatVersion::V2,
        3 => FormatVersion::V3,
        other => return Err(Error::corrupt(format!("there is no format version {other}"))),
    };
    let (schemas, current_schema_id) = schemas(document)?;
    let current_schema = schemas.get(&current_schema_id).map(|read| &read.schema);
    let current_schema = current_schema
        .ok_or_else(|| Error::corrupt(format!("`schemas` lacks the current schema, {current_schema_id}")))?;
    let (specs, default_spec_id) = specs(document)?;
    let restated_specs = specs.iter().map(|(id, read)| match *id == default_spec_id {
        true => read.restated_for(current_schema),
        false => json!(*read.spec),
    });
    let highest_partition_id = specs.values().filter_map(|read| read.spec.highest_field_id()).max().unwrap_or(999);
    let sort_orders = each(document, "sort-orders", sort_order)?;
    let sort_order_id = optional::<i32>(document, "default-sort-order-id")?;
    let sort_order_id = sort_order_id.filter(|id| sort_orders.iter().any(|order| order["order-id"] == *id));

    let is_numbered = version > FormatVersion::V1;
    let (snapshots, oddities) = snapshots::restate(document, is_numbered)?;
    let current = optional::<i64>(document, "current-snapshot-id")?.filter(|id| *id != NO_SNAPSHOT);
    let refs = snapshots::refs(document, current)?;
    let last_sequence_number: i64 = if is_numbered { required(document, "last-sequence-number")? } else { 0 };
    if last_sequence_number == i64::MAX {
        return Err(Error::corrupt("no number can follow `last-sequence-number`"));
    }
    let statistics = snapshots::statistics(document, "statistics")?;
    let by_partition = snapshots::statistics(document, "partition-statistics")?;
    let restated_by_partition = by_partition.iter().map(|file| {
        let size = i64::try_from(file.size).unwrap_or(0);
        json!({"snapshot-id": file.snapshot_id, "statistics-path": file.path, "file-size-in-bytes": size})
    });
    // Java reads the types of version 3 in any table, and the crate only in one that it takes for version 3.
    let claimed = if current_schema.check_format_compatibility(version).is_ok() { version } else { FormatVersion::V3 };

    let mut restated = json!({
        "format-version": claimed as u8,
        "table-uuid": identity(optional(document, "table-uuid")?).to_string(),
        "location": required::<&str>(document, "location")?,
        "last-sequence-number": last_sequence_number,
        "last-updated-ms": time(document, "last-updated-ms")?,
        "last-column-id": required::<i32>(document, "last-column-id")?,
        "schemas": schemas.values().map(|read| &read.restated).collect::<Vec<_>>(),
        "current-schema-id": current_schema_id,
        "partition-specs": restated_specs.collect::<Vec<_>>(),
        "default-spec-id": default_spec_id,
        "last-partition-id": optional(document, "last-partition-id")?.unwrap_or(highest_partition_id),
        "sort-orders": sort_orders,
        "default-sort-order-id": sort_order_id.unwrap_or(0),
        "properties": strings(document, "properties")?,
        "current-snapshot-id": current,
        "refs": refs,
        "snapshot-log": each(document, "snapshot-log", |entry| {
            let id: i64 = required(entry, "snapshot-id")?;
            Ok(json!({"timestamp-ms": time(entry, "timestamp-ms")?, "snapshot-id": id}))
        })?,
        "metadata-log": each(document, "metadata-log", |entry| {
            let file: &str = required(entry, "metadata-file")?;
            Ok(json!({"timestamp-ms": time(entry, "timestamp-ms")?, "metadata-file": file}))
        })?,
        "statistics": those_that_parse::<StatisticsFile>(&document["statistics"]),
        "partition-statistics": restated_by_partition.collect::<Vec<_>>(),
        "encryption-keys": those_that_parse::<EncryptedKey>(&document["encryption-keys"]),
        "next-row-id": if version == FormatVersion::V3 { required::<u64>(document, "next-row-id")? } else { 0 },
    });
    restated["snapshots"] = Value::Array(snapshots);
    let parsed = TableMetadata::deserialize(&restated).map_err(|error| {
        let message = error.to_string();
        Error::corrupt(message.split_once(" => ").map_or(message.as_str(), |(_kind, cause)| cause))
    })?;
    if let Some((name, _)) = refs.iter().find(|(_, to)| parsed.snapshot_by_id(to.snapshot_id).is_none()) {
        return Err(Error::corrupt(format!("{name:?} refers to a snapshot that is not listed")));
    }
    let opaque = schemas.into_iter().map(|(id, read)| (id, read.opaque)).collect();
    let statistics = [statistics, by_partition].concat();
    Ok((parsed, refs, Remainder { version, opaque, specs, snapshots: oddities, statistics }))
}

/// What tells one table from another. The first tables had no UUID, and Java takes any text for one.
pub(crate) fn identity(table_uuid: Option<&str>) -> Uuid {
    let digest = |text| Sha256::digest(text).first_chunk().copied().map(Uuid::from_bytes);
    table_uuid.and_then(|text| Uuid::try_parse(text).ok().or_else(|| digest(text))).unwrap_or_default()
}

/// By id, and the id of the current one.
fn schemas(document: &Value) -> Result<(BTreeMap<i32, ReadSchema>, i32)> {
    let (schemas, current) = match (present(document, "schemas"), optional(document, "current-schema-id")?) {
        (Some(_), Some(current)) => (each(document, "schemas", schema::read)?, current),
        (listed, _) => {
            let lacking = if listed.is_some() { "current-schema-id" } else { "schemas" };
            let only = schema::read(present(document, "schema").ok_or_else(|| missing(lacking))?);
            let only = only.map_err(|error| error.at("schema"))?;
            let id = only.schema.schema_id();
            (vec![only], id)
        }
    };
    Ok((schemas.into_iter().map(|read| (read.schema.schema_id(), read)).collect(), current))
}

/// By id, and the id of the default one.
fn specs(document: &Value) -> Result<(BTreeMap<i32, ReadSpec>, i32)> {
    let mut specs =
        each(document, "partition-specs", |spec| ReadSpec::new(required(spec, "spec-id")?, spec, "fields"))?;
    if specs.is_empty() {
        let unpartitioned = json!({"partition-spec": []});
        let holder = if present(document, "partition-spec").is_some() { document } else { &unpartitioned };
        specs.push(ReadSpec::new(0, holder, "partition-spec")?);
    }
    let specs: BTreeMap<_, _> = specs.into_iter().map(|read| (read.spec.spec_id(), read)).collect();
    let newest = specs.keys().next_back().copied().unwrap_or(0);
    Ok((specs, optional(document, "default-spec-id")?.unwrap_or(newest)))
}

fn those_that_parse<'a, T: Deserialize<'a>>(list: &'a Value) -> Vec<&'a Value> {
    list.as_array().into_iter().flatten().filter(|item| T::deserialize(*item).is_ok()).collect()
}
