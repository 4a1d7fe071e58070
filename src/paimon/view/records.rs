//! Reads Avro files as generic records.

use apache_avro::{AvroResult, Reader, types::Value, validator};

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
