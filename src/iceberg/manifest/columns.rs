//! Writes Avro files whose fields have Iceberg ids. Each field is a column: its schema, and the way to encode it.

use serde_json::Value as Json;

use crate::{
    Result,
    avro::write::{self, push_long},
};

pub(super) trait ToAvro {
    fn put(&self, out: &mut Vec<u8>);
}

/// Bytes that are Avro already.
pub(super) struct Raw(pub Vec<u8>);

impl ToAvro for Raw {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }
}

impl ToAvro for i64 {
    fn put(&self, out: &mut Vec<u8>) {
        push_long(out, *self);
    }
}

impl ToAvro for i32 {
    fn put(&self, out: &mut Vec<u8>) {
        push_long(out, (*self).into());
    }
}

impl ToAvro for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }
}

impl ToAvro for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        write::push_sized(out, self);
    }
}

impl ToAvro for String {
    fn put(&self, out: &mut Vec<u8>) {
        write::push_sized(out, self.as_bytes());
    }
}

/// The union of an optional field.
impl<T: ToAvro> ToAvro for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        push_long(out, self.is_some().into());
        self.iter().for_each(|value| value.put(out));
    }
}

pub(super) fn raw(value: &impl ToAvro) -> Raw {
    let mut out = Vec::new();
    value.put(&mut out);
    Raw(out)
}

pub(super) fn array<T>(items: &[T], put: impl Fn(&T, &mut Vec<u8>)) -> Raw {
    let mut out = Vec::with_capacity(8 * items.len());
    if !items.is_empty() {
        push_long(&mut out, items.len() as i64);
        items.iter().for_each(|item| put(item, &mut out));
    }
    push_long(&mut out, 0);
    Raw(out)
}

type Put<T> = Box<dyn Fn(&T, &mut Vec<u8>)>;

pub(super) struct Column<T> {
    schema: Json,
    put: Put<T>,
}

impl<T: 'static> Column<T> {
    pub(super) fn required<V: ToAvro>(
        id: i32,
        name: &str,
        kind: impl Into<Json>,
        get: impl Fn(&T) -> V + 'static,
    ) -> Self {
        Self { schema: write::required(id.into(), name, kind), put: Box::new(move |row, out| get(row).put(out)) }
    }

    pub(super) fn optional<V: ToAvro>(
        id: i32,
        name: &str,
        kind: impl Into<Json>,
        get: impl Fn(&T) -> Option<V> + 'static,
    ) -> Self {
        Self { schema: write::optional(id.into(), name, kind), put: Box::new(move |row, out| get(row).put(out)) }
    }

    /// A required field that holds the record of a part of the row.
    pub(super) fn nested<U: 'static>(
        id: i32,
        name: &str,
        type_name: &str,
        columns: Vec<Column<U>>,
        part: fn(&T) -> &U,
    ) -> Self {
        let schema = write::required(id.into(), name, record_schema(type_name, &columns));
        Self { schema, put: Box::new(move |row, out| put_record(&columns, part(row), out)) }
    }
}

pub(super) fn record_schema<T>(name: &str, columns: &[Column<T>]) -> Json {
    write::record_type(name, columns.iter().map(|column| column.schema.clone()).collect())
}

pub(super) fn put_record<T>(columns: &[Column<T>], row: &T, out: &mut Vec<u8>) {
    columns.iter().for_each(|column| (column.put)(row, out));
}

pub(super) fn write<T>(
    name: &str,
    columns: &[Column<T>],
    rows: &[T],
    properties: &[(&str, String)],
) -> Result<Vec<u8>> {
    let mut blocks = write::Deflated::new();
    rows.iter().try_for_each(|row| blocks.add(|out| put_record(columns, row, out)))?;
    blocks.finish(&record_schema(name, columns), properties)
}
