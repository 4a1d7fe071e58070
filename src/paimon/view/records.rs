//! Avro files as generic records, with the field ids that Iceberg readers go by.

use apache_avro::{AvroResult, Codec, Reader, Schema, Writer, types::Value, validator};
use serde_json::{Value as Json, json};

use crate::{Error, Result, avro};

/// Paimon names Avro fields after partition keys, which Java lets be in any script. This must run before the process
/// first parses an Avro schema.
pub fn allow_any_avro_field_name() {
    struct AnyName;
    impl validator::RecordFieldNameValidator for AnyName {
        fn validate(&self, _: &str) -> AvroResult<()> {
            Ok(())
        }
    }
    // It fails if it ran before.
    let _ = validator::set_record_field_name_validator(Box::new(AnyName));
}

pub(crate) fn required(id: i64, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

pub(crate) fn optional(id: i64, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null, "field-id": id})
}

pub(crate) fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(crate) fn parse_schema(schema: &Json) -> Result<Schema> {
    Schema::parse(schema).map_err(|error| Error::unsupported(format!("cannot describe an Iceberg manifest: {error}")))
}

pub(crate) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub(crate) fn nullable(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

/// A record's field, unless it is absent or null.
pub(crate) fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Record(fields) = plain(record)? else { return None };
    plain(&fields.iter().find(|(key, _)| key == name)?.1)
}

pub(crate) fn field_mut<'a>(record: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Record(fields) = record else { return None };
    fields.iter_mut().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn plain(value: &Value) -> Option<&Value> {
    match value {
        Value::Null => None,
        Value::Union(_, inner) => plain(inner),
        value => Some(value),
    }
}

pub(crate) fn integer(record: &Value, name: &str) -> Result<i64> {
    match field(record, name) {
        Some(Value::Int(number)) => Ok((*number).into()),
        Some(Value::Long(number)) => Ok(*number),
        _ => Err(lacks(name)),
    }
}

pub(crate) fn text<'a>(record: &'a Value, name: &str) -> Result<&'a str> {
    match field(record, name) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(lacks(name)),
    }
}

pub(crate) fn lacks(name: &str) -> Error {
    Error::corrupt(format!("a record lacks `{name}`"))
}

pub(crate) fn open(bytes: &[u8]) -> Result<Reader<'static, &[u8]>> {
    avro::vet(bytes)?;
    Reader::new(bytes).map_err(undecodable)
}

pub(crate) fn undecodable(error: apache_avro::Error) -> Error {
    Error::corrupt(format!("it is not readable Avro: {error}"))
}

/// A container file with these entries in its header.
pub(crate) fn write(
    schema: &Schema,
    codec: Codec,
    header: impl IntoIterator<Item = (String, impl AsRef<[u8]>)>,
    records: impl IntoIterator<Item = Result<Value>>,
) -> Result<Vec<u8>> {
    let failed = |error| Error::internal(format!("cannot encode Iceberg metadata: {error}"));
    let mut writer = Writer::with_codec(schema, Vec::new(), codec);
    for (key, value) in header {
        writer.add_user_metadata(key, value).map_err(failed)?;
    }
    for record in records {
        writer.append(record?).map_err(failed)?;
    }
    writer.into_inner().map_err(failed)
}
