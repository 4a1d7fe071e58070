//! Partition specs and sort orders, whose source columns may be gone and whose transforms may be unknown.

use ::iceberg::spec::{PartitionSpec, PartitionSpecRef, Schema, Transform};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::{each, missing, optional, present, required};
use crate::{Error, Result};

const FIRST_PARTITION_FIELD_ID: i32 = 1000;

#[derive(Debug, Clone)]
pub(super) struct ReadSpec {
    pub spec: PartitionSpecRef,
    /// As their writer spelt them.
    pub fields: Value,
}

impl ReadSpec {
    /// `fields` is the key of the list of fields in `written`.
    pub(super) fn new(id: i32, written: &Value, fields: &str) -> Result<Self> {
        let as_written = present(written, fields).ok_or_else(|| missing(fields))?.clone();
        // The first writers numbered the fields of each spec by their position.
        let mut next_id = FIRST_PARTITION_FIELD_ID..;
        let fields = each(written, fields, |field| {
            let (source, transform) = source_and_transform(field)?;
            let id = optional::<i32>(field, "field-id")?.or(next_id.next());
            let name: &str = required(field, "name")?;
            Ok(json!({"source-id": source, "field-id": id, "name": name, "transform": transform}))
        })?;
        let spec = PartitionSpec::deserialize(json!({"spec-id": id, "fields": fields}));
        Ok(Self { spec: spec.map_err(|error| Error::corrupt(error.to_string()))?.into(), fields: as_written })
    }

    /// Without the fields that the crate cannot bind to this schema.
    pub(super) fn restated_for(&self, schema: &Schema) -> Value {
        let fields = self.spec.fields().iter().filter(|field| {
            schema
                .field_by_id(field.source_id)
                .is_some_and(|source| field.transform.result_type(&source.field_type).is_ok())
        });
        json!({"spec-id": self.spec.spec_id(), "fields": fields.collect::<Vec<_>>()})
    }
}

pub(super) fn sort_order(written: &Value) -> Result<Value> {
    let fields = each(written, "fields", |field| {
        let (source, transform) = source_and_transform(field)?;
        let is = |key: &str, word: &str| field[key].as_str().is_some_and(|text| text.eq_ignore_ascii_case(word));
        let direction = if is("direction", "desc") { "desc" } else { "asc" };
        let nulls = if is("null-order", "nulls-last") { "nulls-last" } else { "nulls-first" };
        Ok(json!({"source-id": source, "transform": transform, "direction": direction, "null-order": nulls}))
    })?;
    Ok(json!({"order-id": required::<i32>(written, "order-id")?, "fields": fields}))
}

/// A transform of several columns is unknown, whatever its name, and stands under the first of them.
fn source_and_transform(field: &Value) -> Result<(i32, Transform)> {
    let not_an_id = || Error::corrupt("it is not a field id");
    let sources = each(field, "source-ids", |id| i32::deserialize(id).map_err(|_| not_an_id()))?;
    let source = optional(field, "source-id")?.or(sources.first().copied()).ok_or_else(|| missing("source-id"))?;
    let name = required(field, "transform")?;
    Ok((
        source,
        if sources.iter().all(|id| *id == source) && sources.len() < 2 { transform(name) } else { Transform::Unknown },
    ))
}

fn transform(written: &str) -> Transform {
    let name = written.to_ascii_lowercase();
    let width = |prefix: &str| {
        let digits = name.strip_prefix(prefix)?.strip_suffix(']')?;
        let width = digits.parse::<i32>().ok().filter(|width| *width > 0 && !digits.starts_with('+'))?;
        Some(width.unsigned_abs())
    };
    match name.as_str() {
        "identity" => Transform::Identity,
        "year" => Transform::Year,
        "month" => Transform::Month,
        "day" => Transform::Day,
        "hour" => Transform::Hour,
        "void" => Transform::Void,
        _ => (width("bucket[").map(Transform::Bucket))
            .or(width("truncate[").map(Transform::Truncate))
            .unwrap_or(Transform::Unknown),
    }
}
