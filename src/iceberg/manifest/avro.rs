//! Avro files whose fields have Iceberg ids.
//!
//! `apache-avro` sees each schema without its logical types, because it guesses at the encoding of some and
//! drops the attributes of others. The file's header holds the full schema.

use std::{collections::HashMap, io::Read};

use apache_avro::{Reader, Schema, from_avro_datum, to_avro_datum, types::Value};
use serde_json::Value as Json;

use super::names::is_field;
use crate::{
    Error, Result,
    avro::{
        Codec, Container, vet,
        write::{self, FileWriter, without_logical_types},
    },
};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("not a sound Avro file: {error}"))
}

/// The ids of a record's fields, in order, each with the layout of the record that it holds, if any.
#[derive(Debug, Default)]
pub(crate) struct Layout(Vec<(Option<i64>, Layout)>);

impl Layout {
    fn of(schema: &Json) -> Self {
        if let Some(union) = schema.as_array() {
            return union.iter().find(|branch| branch.is_object()).map(Self::of).unwrap_or_default();
        }
        if let Some(items) = schema.get("items") {
            return Self::of(items);
        }
        let fields = schema.get("fields").and_then(Json::as_array).into_iter().flatten();
        let inner = |field: &Json| field.get("type").map(Self::of).unwrap_or_default();
        Self(fields.map(|field| (field.get("field-id").and_then(Json::as_i64), inner(field))).collect())
    }
}

/// A record whose fields are taken out by id.
pub(crate) struct Record<'a> {
    layout: &'a Layout,
    fields: Vec<(String, Value)>,
}

impl<'a> Record<'a> {
    fn new(layout: &'a Layout, value: Value) -> Result<Self> {
        match value {
            Value::Record(fields) => Ok(Self { layout, fields }),
            _ => Err(unreadable("a record was expected")),
        }
    }

    fn position(&self, id: i32) -> Option<usize> {
        self.layout.0.iter().zip(&self.fields).position(|((found, _), (name, _))| is_field(*found, name, id))
    }

    pub(crate) fn has(&self, id: i32) -> bool {
        self.position(id).is_some()
    }

    pub(crate) fn is_negative(&self, id: i32) -> bool {
        matches!(self.position(id).and_then(|position| self.fields.get(position)), Some((_, Value::Long(..0))))
    }

    fn take_nested(&mut self, id: i32) -> Option<(&'a Layout, Value)> {
        self.take_nested_at(self.position(id)?)
    }

    pub(crate) fn take_at(&mut self, position: usize) -> Option<Value> {
        self.take_nested_at(position).map(|(_, value)| value)
    }

    fn take_nested_at(&mut self, position: usize) -> Option<(&'a Layout, Value)> {
        let value = match std::mem::replace(&mut self.fields.get_mut(position)?.1, Value::Null) {
            Value::Union(_, inner) => *inner,
            plain => plain,
        };
        Some((&self.layout.0.get(position)?.1, value)).filter(|(_, value)| !matches!(value, Value::Null))
    }

    /// `None` if the field is absent or null.
    pub(crate) fn take(&mut self, id: i32) -> Option<Value> {
        self.take_nested(id).map(|(_, value)| value)
    }

    pub(crate) fn optional<T: FromAvro>(&mut self, id: i32) -> Result<Option<T>> {
        let wrong = || unreadable(format!("field {id} has the wrong type"));
        self.take(id).map(|value| T::from_avro(value).ok_or_else(wrong)).transpose()
    }

    pub(crate) fn required<T: FromAvro>(&mut self, id: i32) -> Result<T> {
        self.optional(id)?.ok_or_else(|| unreadable(format!("field {id} is missing")))
    }

    pub(crate) fn record(&mut self, id: i32) -> Result<Record<'a>> {
        let (layout, value) = self.take_nested(id).ok_or_else(|| unreadable(format!("field {id} is missing")))?;
        Record::new(layout, value)
    }

    pub(crate) fn records(&mut self, id: i32) -> Result<Option<Vec<Record<'a>>>> {
        match self.take_nested(id) {
            None => Ok(None),
            Some((layout, Value::Array(items))) => {
                items.into_iter().map(|item| Record::new(layout, item).map(Some)).collect()
            }
            Some(_) => Err(unreadable(format!("field {id} is no list"))),
        }
    }
}

pub(crate) trait FromAvro: Sized {
    fn from_avro(value: Value) -> Option<Self>;
}

macro_rules! integers_from_avro {
    ($($integer:ty),*) => {$(
        impl FromAvro for $integer {
            fn from_avro(value: Value) -> Option<Self> {
                let wide: i128 = match value {
                    Value::Int(value) => value.into(),
                    Value::Long(value) => value.into(),
                    _ => return None,
                };
                wide.try_into().ok()
            }
        }
    )*};
}

integers_from_avro!(i32, i64, u32, u64);

impl FromAvro for bool {
    fn from_avro(value: Value) -> Option<Self> {
        if let Value::Boolean(value) = value { Some(value) } else { None }
    }
}

impl FromAvro for String {
    fn from_avro(value: Value) -> Option<Self> {
        if let Value::String(text) = value { Some(text) } else { None }
    }
}

impl FromAvro for Vec<u8> {
    fn from_avro(value: Value) -> Option<Self> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }
}

pub(crate) struct List<T>(pub Vec<T>);

impl<T: FromAvro> FromAvro for List<T> {
    fn from_avro(value: Value) -> Option<Self> {
        let Value::Array(items) = value else { return None };
        items.into_iter().map(T::from_avro).collect::<Option<_>>().map(List)
    }
}

fn header(mut entries: HashMap<String, Value>, schema: &Json) -> Result<Vec<u8>> {
    entries.insert(SCHEMA_KEY.to_owned(), Value::Bytes(schema.to_string().into_bytes()));
    Ok([MAGIC, &to_avro_datum(&Schema::map(Schema::Bytes), Value::Map(entries)).map_err(unreadable)?].concat())
}

/// Whether a longer file could have been cut to this one: it has no record, or its last one filled a block.
pub(crate) fn could_go_on(file: &[u8]) -> Result<bool> {
    /// The sizes at which Java, and most other libraries, end a block.
    const FULL: [usize; 2] = [64_000, 16_000];
    let file = Container::open(file)?;
    // Where the last record starts and ends in its block.
    let (mut start, mut end, mut ended_block) = (0, 0, true);
    let records = file.each_record(|cursor| {
        let left = cursor.0.len();
        cursor.skip(&file.encoding.shape)?;
        start = if ended_block { 0 } else { end };
        (end, ended_block) = (start + left - cursor.0.len(), cursor.0.is_empty());
        Ok(())
    })?;
    Ok(records == 0 || FULL.iter().any(|full| start < *full && *full <= end))
}

pub(crate) struct File<'a> {
    whole: &'a [u8],
    header: HashMap<String, Value>,
    pub schema: Json,
    /// From the first sync marker on.
    body: &'a [u8],
}

impl<'a> File<'a> {
    pub(crate) fn open(whole: &'a [u8]) -> Result<Self> {
        let mut body = whole.strip_prefix(MAGIC).ok_or_else(|| unreadable("it does not start as one"))?;
        Container::open(whole).map_err(|error| unreadable(error.message))?;
        let Value::Map(header) = from_avro_datum(&Schema::map(Schema::Bytes), &mut body, None).map_err(unreadable)?
        else {
            return Err(unreadable("it has no header"));
        };
        let Some(Value::Bytes(text)) = header.get(SCHEMA_KEY) else {
            return Err(unreadable("it has no schema"));
        };
        Ok(Self { whole, schema: serde_json::from_slice(text).map_err(unreadable)?, header, body })
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        if let Value::Bytes(text) = self.header.get(key)? { std::str::from_utf8(text).ok() } else { None }
    }

    /// The same blocks under another schema.
    pub(crate) fn with_schema(&self, schema: &Json) -> Result<Vec<u8>> {
        Ok([&header(self.header.clone(), schema)?, self.body].concat())
    }

    pub(crate) fn read<T>(mut self, mut convert: impl FnMut(Record<'_>) -> Result<T>) -> Result<Vec<T>> {
        vet(self.whole).map_err(|error| unreadable(error.message))?;
        let (layout, header) = (Layout::of(&self.schema), header(self.header, &without_logical_types(&self.schema))?);
        let records = Reader::new(header.as_slice().chain(&mut self.body)).map_err(unreadable)?;
        let records =
            records.map(|value| convert(Record::new(&layout, value.map_err(unreadable)?)?)).collect::<Result<_>>()?;
        // The reader stops at the first empty block.
        if self.body.is_empty() { Ok(records) } else { Err(unreadable("it goes on after an empty block")) }
    }
}

/// One field of a record that is being written.
pub(crate) struct Column<T> {
    schema: Json,
    name: String,
    value: Box<dyn Fn(&T) -> Value>,
}

impl<T: 'static> Column<T> {
    pub(crate) fn required<V: Into<Value>>(
        id: i32,
        name: &str,
        kind: impl Into<Json>,
        get: impl Fn(&T) -> V + 'static,
    ) -> Self {
        let schema = write::required(id.into(), name, kind);
        Self { schema, name: name.to_owned(), value: Box::new(move |row| get(row).into()) }
    }

    pub(crate) fn optional<V: Into<Value>>(
        id: i32,
        name: &str,
        kind: impl Into<Json>,
        get: impl Fn(&T) -> Option<V> + 'static,
    ) -> Self {
        let schema = write::optional(id.into(), name, kind);
        Self { schema, name: name.to_owned(), value: Box::new(move |row| get(row).into()) }
    }
}

pub(crate) fn record_schema<T>(name: &str, columns: &[Column<T>]) -> Json {
    write::record_type(name, columns.iter().map(|column| column.schema.clone()).collect())
}

pub(crate) fn record<T>(columns: &[Column<T>], row: &T) -> Value {
    write::record(columns.iter().map(|column| (column.name.as_str(), (column.value)(row))))
}

pub(crate) fn write<T>(
    name: &str,
    columns: &[Column<T>],
    rows: &[T],
    properties: Vec<(&str, String)>,
) -> Result<Vec<u8>> {
    let writer = FileWriter::new(&record_schema(name, columns), Codec::Deflate)?;
    writer.write(&properties, rows.iter().map(|row| Ok(record(columns, row))))
}
