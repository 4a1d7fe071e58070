//! Reads Avro files whose fields have Iceberg ids. A field is decoded only when it is asked for.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use apache_avro::{Schema, from_avro_datum, to_avro_datum, types::Value};
use serde_json::Value as Json;

use super::names::is_field;
use crate::{
    Error, Result,
    avro::{Container, Cursor, Encoding, Malformed, Shape},
};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("not a sound Avro file: {error}"))
}

/// The ids of a record's fields, in order, each with the layout of the record that it holds, if any.
#[derive(Debug, Default)]
struct Layout(Vec<(Option<i64>, Layout)>);

/// For a record whose type is only named.
static NO_IDS: Layout = Layout(Vec::new());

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

    fn inside(&self, position: usize) -> &Self {
        self.0.get(position).map_or(&NO_IDS, |(_, inner)| inner)
    }

    fn position(&self, fields: &[crate::avro::Field], id: i32) -> Option<usize> {
        let mut fields = fields.iter().enumerate();
        fields.position(|(at, field)| is_field(self.0.get(at).and_then(|(found, _)| *found), &field.name, id))
    }
}

/// A value that is not null, and not yet decoded.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a> {
    shape: &'a Shape,
    cursor: Cursor<'a>,
}

/// A value without the type that its schema gives it.
pub(super) enum Scalar<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

impl<'a> Encoded<'a> {
    /// Moves `cursor` past the next value.
    #[inline]
    fn next(cursor: &mut Cursor<'a>, shape: &'a Shape) -> Result<Option<Self>, Malformed> {
        let value = Self { shape: cursor.branch(shape)?, cursor: *cursor };
        if let Shape::Union(_) = value.shape {
            return Err(Malformed("its schema has a union directly inside a union"));
        }
        cursor.skip(value.shape)?;
        Ok(Some(value).filter(|_| !matches!(value.shape, Shape::Null)))
    }

    pub(super) fn scalar(mut self) -> Option<Scalar<'a>> {
        match self.shape {
            Shape::Varint => self.cursor.varint().ok().map(Scalar::Number),
            Shape::Bytes => self.cursor.sized().ok().map(Scalar::Bytes),
            Shape::Fixed(length) => self.cursor.take(*length).ok().map(Scalar::Bytes),
            _ => None,
        }
    }

    /// `None` unless it is an array of which `read` can read every item.
    fn items<T>(mut self, mut read: impl FnMut(&mut Cursor<'a>, &'a Shape) -> Option<T>) -> Option<Vec<T>> {
        let (Shape::Array(item), mut items) = (self.shape, Vec::new()) else { return None };
        let each = |cursor: &mut Cursor<'a>| read(cursor, item).map(|item| items.push(item)).ok_or(Malformed(""));
        self.cursor.each_item(each).ok().map(|()| items)
    }
}

/// A record whose fields are found by id.
pub(crate) struct Record<'a> {
    layout: &'a Layout,
    fields: &'a [crate::avro::Field],
    values: Vec<Option<Encoded<'a>>>,
    /// The records among them, by position. Passing over one takes as long as finding its fields.
    inner: Vec<(usize, Record<'a>)>,
}

fn wrong_type(id: i32) -> Error {
    unreadable(format!("field {id} has the wrong type"))
}

fn missing(id: i32) -> Error {
    unreadable(format!("field {id} is missing"))
}

impl<'a> Record<'a> {
    /// Moves `cursor` past the record.
    fn read(cursor: &mut Cursor<'a>, shape: &'a Shape, layout: &'a Layout) -> Result<Self> {
        let Shape::Record(fields) = cursor.branch(shape)? else { return Err(unreadable("a record was expected")) };
        let (mut values, mut inner) = (Vec::with_capacity(fields.len()), Vec::new());
        for (position, field) in fields.iter().enumerate() {
            let mut start = *cursor;
            if let Ok(shape @ Shape::Record(_)) = start.branch(&field.shape) {
                values.push(Some(Encoded { shape, cursor: start }));
                inner.push((position, Self::read(cursor, &field.shape, layout.inside(position))?));
            } else {
                values.push(Encoded::next(cursor, &field.shape).map_err(|error| unreadable(Error::from(error)))?);
            }
        }
        Ok(Self { layout, fields, values, inner })
    }

    pub(crate) fn has(&self, id: i32) -> bool {
        self.layout.position(self.fields, id).is_some()
    }

    pub(crate) fn at(&self, position: usize) -> Option<Encoded<'a>> {
        *self.values.get(position)?
    }

    /// `None` if the field is absent or null.
    fn find(&self, id: i32) -> Option<(Encoded<'a>, &'a Layout)> {
        let position = self.layout.position(self.fields, id)?;
        Some((self.at(position)?, self.layout.inside(position)))
    }

    pub(crate) fn optional<T: FromAvro>(&self, id: i32) -> Result<Option<T>> {
        self.find(id).map(|(value, _)| T::from_avro(value).ok_or_else(|| wrong_type(id))).transpose()
    }

    pub(crate) fn required<T: FromAvro>(&self, id: i32) -> Result<T> {
        self.optional(id)?.ok_or_else(|| missing(id))
    }

    pub(crate) fn record(&self, id: i32) -> Result<&Self> {
        let position = self.layout.position(self.fields, id).filter(|position| self.at(*position).is_some());
        let position = position.ok_or_else(|| missing(id))?;
        self.inner.iter().find(|(at, _)| *at == position).map(|(_, record)| record).ok_or_else(|| wrong_type(id))
    }

    pub(crate) fn records(&self, id: i32) -> Result<Option<Vec<Self>>> {
        let Some((value, layout)) = self.find(id) else { return Ok(None) };
        value.items(|cursor, shape| Self::read(cursor, shape, layout).ok()).map(Some).ok_or_else(|| wrong_type(id))
    }

    /// A map from field ids. Its value has the id after its key's.
    pub(crate) fn pairs<T: FromAvro>(&self, id: i32, key_id: i32) -> Result<Vec<(i32, T)>> {
        let Some((value, layout)) = self.find(id) else { return Ok(Vec::new()) };
        let Shape::Array(item) = value.shape else { return Err(wrong_type(id)) };
        let fields = item.fields().map_err(|_| wrong_type(id))?;
        let [key_at, value_at] = [key_id, key_id + 1].map(|id| layout.position(fields, id));
        let pair = |cursor: &mut Cursor<'a>, shape: &'a Shape| {
            cursor.enter(shape).ok()?;
            let (mut key, mut value) = (None, None);
            for (position, field) in fields.iter().enumerate() {
                match Encoded::next(cursor, &field.shape).ok()? {
                    found if Some(position) == key_at => key = found,
                    found if Some(position) == value_at => value = found,
                    _ => {}
                }
            }
            i32::from_avro(key?).zip(T::from_avro(value?))
        };
        value.items(pair).ok_or_else(|| wrong_type(id))
    }
}

pub(crate) trait FromAvro: Sized {
    fn from_avro(value: Encoded<'_>) -> Option<Self>;
}

macro_rules! integers_from_avro {
    ($($integer:ty),*) => {$(
        impl FromAvro for $integer {
            fn from_avro(value: Encoded<'_>) -> Option<Self> {
                let Scalar::Number(number) = value.scalar()? else { return None };
                i128::from(number).try_into().ok()
            }
        }
    )*};
}

integers_from_avro!(i32, i64, u32, u64);

impl FromAvro for bool {
    fn from_avro(value: Encoded<'_>) -> Option<Self> {
        if let (Shape::Fixed(1), Scalar::Bytes([byte @ (0 | 1)])) = (value.shape, value.scalar()?) {
            Some(*byte == 1)
        } else {
            None
        }
    }
}

impl FromAvro for Vec<u8> {
    fn from_avro(value: Encoded<'_>) -> Option<Self> {
        if let (Shape::Bytes, Scalar::Bytes(bytes)) = (value.shape, value.scalar()?) {
            Some(bytes.into())
        } else {
            None
        }
    }
}

impl FromAvro for String {
    fn from_avro(value: Encoded<'_>) -> Option<Self> {
        Self::from_utf8(Vec::from_avro(value)?).ok()
    }
}

pub(crate) struct List<T>(pub Vec<T>);

impl<T: FromAvro> FromAvro for List<T> {
    fn from_avro(value: Encoded<'_>) -> Option<Self> {
        value.items(|cursor, shape| T::from_avro(Encoded::next(cursor, shape).ok()??)).map(List)
    }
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

/// An Avro schema, with its ids.
struct Parsed {
    encoding: Arc<Encoding>,
    json: Json,
    layout: Layout,
}

impl Parsed {
    /// Parsing takes longer than reading a hundred entries, and one file's schema is mostly the last one's.
    fn of(encoding: &Arc<Encoding>) -> Result<Arc<Self>> {
        thread_local! {
            static LAST: RefCell<Option<Arc<Parsed>>> = const { RefCell::new(None) };
        }
        if let Some(last) = LAST.with_borrow(Clone::clone).filter(|last| Arc::ptr_eq(&last.encoding, encoding)) {
            return Ok(last);
        }
        let json = serde_json::from_slice(&encoding.schema_json).map_err(unreadable)?;
        let parsed = Arc::new(Self { encoding: encoding.clone(), layout: Layout::of(&json), json });
        LAST.set(Some(parsed.clone()));
        Ok(parsed)
    }
}

pub(crate) struct File<'a> {
    whole: &'a [u8],
    container: Container<'a>,
    parsed: Arc<Parsed>,
}

impl<'a> File<'a> {
    pub(crate) fn open(whole: &'a [u8]) -> Result<Self> {
        if !whole.starts_with(MAGIC) {
            return Err(unreadable("it does not start as one"));
        }
        let container = Container::open(whole).map_err(unreadable)?;
        Ok(Self { whole, parsed: Parsed::of(&container.encoding)?, container })
    }

    pub(crate) fn schema(&self) -> &Json {
        &self.parsed.json
    }

    /// The header's entries, and the file from its first sync marker on.
    fn split(&self) -> Result<(HashMap<String, Value>, &'a [u8])> {
        let mut body = self.whole.get(MAGIC.len()..).unwrap_or_default();
        match from_avro_datum(&Schema::map(Schema::Bytes), &mut body, None).map_err(unreadable)? {
            Value::Map(header) => Ok((header, body)),
            _ => Err(unreadable("it has no header")),
        }
    }

    pub(crate) fn property(&self, key: &str) -> Option<String> {
        if let Value::Bytes(text) = self.split().ok()?.0.remove(key)? { String::from_utf8(text).ok() } else { None }
    }

    /// The same blocks under another schema.
    pub(crate) fn with_schema(&self, schema: &Json) -> Result<Vec<u8>> {
        let (mut header, body) = self.split()?;
        header.insert(SCHEMA_KEY.to_owned(), Value::Bytes(schema.to_string().into_bytes()));
        let header = to_avro_datum(&Schema::map(Schema::Bytes), Value::Map(header)).map_err(unreadable)?;
        Ok([MAGIC, &header, body].concat())
    }

    pub(crate) fn read<T>(self, mut convert: impl FnMut(Record<'_>) -> Result<T>) -> Result<Vec<T>> {
        let (mut converted, mut refusal) = (Vec::new(), None);
        let read = self.container.each_record(|cursor| {
            let mut rest = *cursor;
            let record = Record::read(&mut rest, &self.container.encoding.shape, &self.parsed.layout);
            converted.push(record.and_then(&mut convert).inspect_err(|error| refusal = Some(error.clone()))?);
            Ok(cursor.take(cursor.0.len() - rest.0.len()).map(drop)?)
        });
        read.map(|_| converted).map_err(|error| refusal.unwrap_or_else(|| unreadable(error)))
    }
}
