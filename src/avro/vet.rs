//! Makes a file from outside safe to hand to `apache-avro`.
//!
//! That library allocates whatever a length claims, inflates a block without bound, and panics on a bad name.

use super::Container;
use crate::Result;

/// Passes over every record within our own limits, so each length is known to have its bytes behind it.
pub fn vet(file: &[u8]) -> Result<()> {
    let file = Container::open(file)?;
    file.each_record(|cursor| Ok(cursor.skip(&file.encoding.shape)?)).map(drop)
}

#[cfg(test)]
mod tests {
    use apache_avro::{Schema, to_avro_datum, types::Value};

    use super::*;

    fn file(schema: &str, header: &[(&str, &str)], record: &[u8]) -> Vec<u8> {
        let entries = [("avro.schema", schema)].into_iter().chain(header.iter().copied());
        let entries = entries.map(|(key, value)| (key.to_owned(), value.as_bytes().into()));
        let header = to_avro_datum(&Schema::map(Schema::Bytes), Value::Map(entries.collect())).unwrap();
        let (sync, block) = ([7; 16], to_avro_datum(&Schema::Bytes, record).unwrap());
        [b"Obj\x01", &header[..], &sync, &[2], &block, &sync].concat()
    }

    fn refusal(file: &[u8]) -> String {
        vet(file).unwrap_err().message
    }

    #[test]
    fn a_type_needs_a_valid_name_and_a_field_does_not() {
        let record = |naming: &str| {
            let inner = format!(r#"{{"type": "record", {naming}, "fields": [{{"name": "größe", "type": "int"}}]}}"#);
            file(&format!(r#"["null", {inner}]"#), &[], &[2, 0])
        };
        vet(&record(r#""name": "a.b_1", "aliases": ["c"]"#)).unwrap();
        for bad in [r#""name": "ST@TS""#, r#""name": "a..b""#, r#""name": "1""#, r#""name": "a", "aliases": [""]"#] {
            assert!(refusal(&record(bad)).contains("no valid name"), "{bad}");
        }
    }

    #[test]
    fn a_length_must_have_its_bytes() {
        let huge = to_avro_datum(&Schema::Long, 500_000_000_i64).unwrap();
        for schema in [r#"{"type": "array", "items": "long"}"#, r#"{"type": "map", "values": "long"}"#, r#""bytes""#] {
            assert!(refusal(&file(schema, &[], &huge)).contains("truncated"), "{schema}");
        }
    }

    #[test]
    fn a_block_cannot_inflate_without_bound() {
        let bomb = zstd::bulk::compress(&vec![0; 65 << 20], 1).unwrap();
        assert!(refusal(&file(r#""long""#, &[("avro.codec", "zstandard")], &bomb)).contains("64 MiB"));
    }

    #[test]
    fn a_compression_level_cannot_be_empty() {
        assert!(refusal(&file(r#""long""#, &[("avro.codec.compression_level", "")], &[0])).contains("level"));
    }
}
