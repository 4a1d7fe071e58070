//! The types in which one manifest stores its partition values, whatever the table's schema has become since.

use std::collections::HashMap;

use ::iceberg::spec::{PrimitiveType, Type};
use serde_json::{Value as Json, json};

use super::{
    ManifestFile,
    avro::{Encoded, File, Record, Scalar},
    names::is_field,
};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) struct StoredField {
    pub id: Option<i64>,
    pub name: String,
    /// `None` for a field that can only be NULL.
    pub kind: Option<PrimitiveType>,
}

/// Converts each entry of a manifest, and returns its partition fields too.
///
/// Recent versions of Java put a length before each `fixed` partition value, which Avro does not allow. Such a file is
/// sound once its schema says `bytes`. The two forms can pass for each other, so Java's is checked as far as it can be.
pub(super) fn read_entries<T>(
    bytes: &[u8],
    listed: Option<&ManifestFile>,
    mut convert: impl FnMut(Record<'_>, &[StoredField]) -> Result<T>,
) -> Result<(Vec<T>, Vec<StoredField>)> {
    let file = File::open(bytes)?;
    let mut fields = stored_fields(file.schema());
    if fields.iter().any(|field| matches!(field.kind, Some(PrimitiveType::Fixed(_)))) {
        let amended = file.with_schema(&with_fixed_as_bytes(file.schema().clone(), &fields))?;
        if has_lengths(&amended, &fields, listed).unwrap_or(false) {
            let file = File::open(&amended)?;
            fields = stored_fields(file.schema());
            return Ok((file.read(|record| convert(record, &fields))?, fields));
        }
    }
    Ok((file.read(|record| convert(record, &fields))?, fields))
}

fn has_lengths(amended: &[u8], fields: &[StoredField], listed: Option<&ManifestFile>) -> Result<bool> {
    let entries = File::open(amended)?.read(|entry| {
        let file = entry.record(2)?;
        let partition = file.record(102)?;
        let fits = fields.iter().enumerate().all(|(position, field)| {
            match (&field.kind, partition.at(position).and_then(Encoded::scalar)) {
                (Some(PrimitiveType::Fixed(size)), Some(Scalar::Bytes(value))) => value.len() as u64 == *size,
                _ => true,
            }
        });
        Ok((fits, file.required::<i64>(103)?))
    })?;
    let rows: i128 = entries.iter().map(|(_, rows)| i128::from(*rows)).sum();
    let counts = listed.map(|listed| [listed.added_rows_count, listed.existing_rows_count, listed.deleted_rows_count]);
    let counted: Option<i128> = counts.and_then(|counts| counts.into_iter().map(|rows| rows.map(i128::from)).sum());
    Ok(entries.iter().all(|(fits, _)| *fits) && counted.is_none_or(|counted| counted == rows))
}

fn with_fixed_as_bytes(mut schema: Json, stored: &[StoredField]) -> Json {
    let fields = partition_fields(&schema).and_then(|pointer| schema.pointer_mut(&pointer)?.as_array_mut());
    for (field, stored) in fields.into_iter().flatten().zip(stored) {
        let kind = type_of(field).and_then(|pointer| field.pointer_mut(&pointer));
        if let (Some(PrimitiveType::Fixed(_)), Some(kind)) = (&stored.kind, kind) {
            *kind = json!("bytes");
        }
    }
    schema
}

/// The JSON pointer to a field's type, without the union that makes it optional.
fn type_of(field: &Json) -> Option<String> {
    match field.get("type")? {
        Json::Array(branches) => Some(format!("/type/{}", branches.iter().position(|branch| *branch != "null")?)),
        _ => Some("/type".to_owned()),
    }
}

/// The JSON pointer to them.
fn partition_fields(entry: &Json) -> Option<String> {
    fn inner(record: &Json, id: i32) -> Option<String> {
        let is_it = |field: &Json| is_field(field["field-id"].as_i64(), field["name"].as_str().unwrap_or(""), id);
        let (position, field) = record.get("fields")?.as_array()?.iter().enumerate().find(|(_, field)| is_it(field))?;
        Some(format!("/fields/{position}{}", type_of(field)?))
    }
    let file = inner(entry, 2)?;
    Some(format!("{file}{}/fields", inner(entry.pointer(&file)?, 102)?))
}

fn stored_fields(schema: &Json) -> Vec<StoredField> {
    // A second field of one `fixed` type only names it.
    let mut named = HashMap::new();
    let fields = partition_fields(schema).and_then(|pointer| schema.pointer(&pointer)?.as_array());
    let fields = fields.into_iter().flatten().map(|field| {
        let kind = type_of(field).and_then(|pointer| field.pointer(&pointer)).and_then(|written| {
            let kind = written.as_str().and_then(|name| named.get(name).cloned()).or_else(|| kind_of(written))?;
            named.extend(written["name"].as_str().map(|name| (name.to_owned(), kind.clone())));
            Some(kind)
        });
        StoredField { id: field["field-id"].as_i64(), name: field["name"].as_str().unwrap_or("").to_owned(), kind }
    });
    fields.collect()
}

fn kind_of(avro: &Json) -> Option<PrimitiveType> {
    use PrimitiveType as T;
    let number = |key: &str| u32::try_from(avro[key].as_u64()?).ok();
    let is_utc = avro["adjust-to-utc"] == true;
    Some(match (avro.as_str().or(avro["type"].as_str())?, avro["logicalType"].as_str()) {
        ("boolean", _) => T::Boolean,
        ("int", Some("date")) => T::Date,
        ("int", _) => T::Int,
        ("long", Some("time-micros")) => T::Time,
        ("long", Some("timestamp-micros")) if is_utc => T::Timestamptz,
        ("long", Some("timestamp-micros")) => T::Timestamp,
        ("long", Some("timestamp-nanos")) if is_utc => T::TimestamptzNs,
        ("long", Some("timestamp-nanos")) => T::TimestampNs,
        ("long", _) => T::Long,
        ("float", _) => T::Float,
        ("double", _) => T::Double,
        ("string", _) => T::String,
        ("bytes" | "fixed", Some("decimal")) => {
            Type::decimal(number("precision")?, number("scale").unwrap_or(0)).ok()?.as_primitive_type()?.clone()
        }
        ("fixed", Some("uuid")) => T::Uuid,
        ("fixed", _) => T::Fixed(number("size")?.into()),
        ("bytes", _) => T::Binary,
        _ => return None,
    })
}
