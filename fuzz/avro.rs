//! Avro files as inputs.
//!
//! A mutation of a whole file mostly breaks its schema, its compression or a block's length. So an input may also be
//! plain records behind two bytes, which choose one of the fixtures' schemas and give the number of records.

use apache_avro::{Codec, Reader, Schema, Writer, to_avro_datum, types::Value};
use lakeside::avro::{self, Container};

use crate::seeds::Seeds;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;

/// The fixtures of one kind of file.
pub struct Samples {
    /// Of a file without compression, for each schema.
    headers: Vec<Vec<u8>>,
    pub seeds: Seeds,
}

impl Samples {
    /// Those of the files whose schema has this field.
    pub fn with_field(files: Seeds, name: &str) -> Self {
        let (mut schemas, mut headers, mut seeds) = (Vec::new(), Vec::new(), Vec::new());
        for file in files.into_iter().filter(|file| file.starts_with(MAGIC)) {
            let encoding = Container::open(&file).unwrap().encoding;
            if !String::from_utf8_lossy(&encoding.schema_json).contains(&format!("\"{name}\"")) {
                continue;
            }
            let reader = Reader::new(&file[..]).unwrap();
            let schema = reader.writer_schema().clone();
            let records: Vec<Value> = reader.take(3).map(Result::unwrap).collect();
            if !schemas.contains(&encoding.schema_json) {
                schemas.push(encoding.schema_json.clone());
                headers.push(header(&encoding.schema_json));
                seeds.extend(avro::Codec::ALL.map(|codec| compressed(&schema, &records, codec.for_writing())));
            }
            let chosen = schemas.iter().position(|known| *known == encoding.schema_json).unwrap();
            let mut bare = vec![chosen as u8, records.len() as u8];
            bare.extend(records.into_iter().flat_map(|record| to_avro_datum(&schema, record).unwrap()));
            seeds.extend([bare, file]);
        }
        Self { headers, seeds }
    }

    pub fn file(&self, input: &[u8]) -> Vec<u8> {
        match input {
            [chosen, count, records @ ..] if !input.starts_with(MAGIC) => {
                let header = &self.headers[usize::from(*chosen) % self.headers.len()];
                let count = to_avro_datum(&Schema::Long, i64::from(*count)).unwrap();
                let block = to_avro_datum(&Schema::Bytes, records).unwrap();
                [header, &count, &block, &[0; SYNC_BYTES][..]].concat()
            }
            _ => input.to_vec(),
        }
    }
}

fn header(schema_json: &[u8]) -> Vec<u8> {
    let entries = Value::Map([("avro.schema".to_owned(), schema_json.into())].into());
    [MAGIC, &to_avro_datum(&Schema::map(Schema::Bytes), entries).unwrap(), &[0; SYNC_BYTES]].concat()
}

fn compressed(schema: &Schema, records: &[Value], codec: Codec) -> Vec<u8> {
    let mut writer = Writer::with_codec(schema, Vec::new(), codec);
    writer.extend_from_slice(records).unwrap();
    writer.into_inner().unwrap()
}
