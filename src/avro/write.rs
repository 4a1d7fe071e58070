//! Writes Avro files from generic records, and builds their schemas with Iceberg's field ids.

use std::io::Read;

use apache_avro::{Schema, Writer, types::Value};
use flate2::{Compression, bufread::DeflateEncoder};
use serde_json::{Value as Json, json};

pub(crate) use super::container::{push_long, push_sized};
use super::{Codec, container::header};
use crate::{Error, Result};

pub(crate) fn required(id: i64, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

pub(crate) fn optional(id: i64, name: &str, avro_type: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null, "field-id": id})
}

pub(crate) fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(crate) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub(crate) fn nullable(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

/// `apache-avro` guesses at the encoding of some logical types, and drops the attributes of others.
fn without_logical_types(schema: &Json) -> Json {
    match schema {
        Json::Array(items) => items.iter().map(without_logical_types).collect(),
        Json::Object(object) => {
            let kept = object.iter().filter(|(key, _)| *key != "logicalType");
            Json::Object(kept.map(|(key, value)| (key.clone(), without_logical_types(value))).collect())
        }
        other => other.clone(),
    }
}

/// Writes files of one schema. Their headers hold its text as it was given, not as `apache-avro` would print it.
pub(crate) struct FileWriter {
    text: String,
    schema: Schema,
    codec: Codec,
}

impl FileWriter {
    /// For records that have the plain value of each logical type, such as an int for a date.
    pub(crate) fn new(schema: &Json, codec: Codec) -> Result<Self> {
        let plain = Schema::parse(&without_logical_types(schema)).map_err(unwritable)?;
        Ok(Self { text: schema.to_string(), schema: plain, codec })
    }

    /// For records as `apache-avro` reads them from a file with this schema.
    pub(crate) fn for_copies(schema: &[u8], codec: Codec) -> Result<Self> {
        let text = String::from_utf8_lossy(schema).into_owned();
        Ok(Self { schema: Schema::parse_str(&text).map_err(unwritable)?, text, codec })
    }

    /// Fits a record of an older or a newer schema to this one.
    pub(crate) fn fit(&self, record: Value) -> Result<Value> {
        record.resolve(&self.schema).map_err(unwritable)
    }

    /// A whole file, with `properties` in its header.
    pub(crate) fn write<V: AsRef<[u8]>>(
        &self,
        properties: &[(&str, V)],
        records: impl IntoIterator<Item = Result<Value>>,
    ) -> Result<Vec<u8>> {
        let failed = |error| Error::internal(format!("cannot encode an Avro record: {error}"));
        let sync = rand::random();
        let properties: Vec<_> = properties.iter().map(|(key, value)| (*key, value.as_ref())).collect();
        let start = header(self.text.as_bytes(), self.codec, &properties, sync);
        let mut writer = Writer::append_to_with_codec(&self.schema, start, self.codec.for_writing(), sync);
        for record in records {
            writer.append(record?).map_err(failed)?;
        }
        writer.into_inner().map_err(failed)
    }
}

/// A file of records that are encoded already, compressed as they come.
pub(crate) struct Deflated {
    sync: [u8; 16],
    blocks: Vec<u8>,
    /// The open block, and its count of records.
    plain: Vec<u8>,
    count: i64,
}

impl Deflated {
    /// Where Java ends a block. A list that was cut is known by that.
    const BLOCK_BYTES: usize = 64_000;

    pub(crate) fn new() -> Self {
        Self { sync: rand::random(), blocks: Vec::new(), plain: Vec::new(), count: 0 }
    }

    /// `put` appends one record.
    pub(crate) fn add(&mut self, put: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        put(&mut self.plain);
        self.count += 1;
        if self.plain.len() >= Self::BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let mut compressed = Vec::new();
        let deflating = DeflateEncoder::new(self.plain.as_slice(), Compression::new(4)).read_to_end(&mut compressed);
        deflating.map_err(|error| Error::internal(format!("cannot compress an Avro block: {error}")))?;
        push_long(&mut self.blocks, std::mem::take(&mut self.count));
        push_sized(&mut self.blocks, &compressed);
        self.blocks.extend(self.sync);
        self.plain.clear();
        Ok(())
    }

    pub(crate) fn finish(mut self, schema: &Json, properties: &[(&str, String)]) -> Result<Vec<u8>> {
        if self.count > 0 {
            self.end_block()?;
        }
        let properties: Vec<_> = properties.iter().map(|(key, value)| (*key, value.as_bytes())).collect();
        Ok([header(schema.to_string().as_bytes(), Codec::Deflate, &properties, self.sync), self.blocks].concat())
    }
}

fn unwritable(error: apache_avro::Error) -> Error {
    Error::unsupported(format!("cannot write a manifest or a manifest list in its Avro schema: {error}"))
}

#[cfg(test)]
mod tests {
    use apache_avro::Reader;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::avro::Container;

    #[test]
    fn any_number_of_records_comes_back_under_every_codec_with_the_schema_as_given() {
        let date = json!({"type": "int", "logicalType": "date", "adjust-to-utc": false});
        let schema = record_type("r", vec![required(1, "day", date), optional(2, "note", "string")]);
        let mut random = StdRng::seed_from_u64(1);
        for codec in Codec::ALL {
            for count in [0, 1, random.random_range(2000..4000)] {
                let rows: Vec<(i32, bool)> = (0..count).map(|_| random.random()).collect();
                let row = |day, has_note: bool| {
                    record([("day", day), ("note", nullable(has_note.then(|| "a note of some length".into())))])
                };
                let records = rows.iter().map(|(day, has_note)| Ok(row(Value::Int(*day), *has_note)));
                let file = FileWriter::new(&schema, codec).unwrap().write(&[("content", "data")], records).unwrap();

                let encoding = Container::open(&file).unwrap().encoding;
                assert_eq!((encoding.codec, &encoding.schema_json), (codec, &schema.to_string().into_bytes()));
                let reader = Reader::new(&file[..]).unwrap();
                assert_eq!(reader.user_metadata()["content"], b"data");
                let read: Vec<Value> = reader.map(Result::unwrap).collect();
                assert!(read.into_iter().eq(rows.iter().map(|(day, has_note)| row(Value::Date(*day), *has_note))));
            }
        }
    }
}
