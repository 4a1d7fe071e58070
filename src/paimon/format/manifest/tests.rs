//! Holds the decoder equal to `apache-avro`, and unbreakable by damaged bytes.

use apache_avro::{Reader, Schema, Writer, types::Value};
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

use super::*;
use crate::avro::{Codec, Windowed};

/// Fields are out of Paimon's order, some are absent and some are unknown.
const SCHEMA: &str = r#"["null", {"type": "record", "name": "entry", "fields": [
  {"name": "_FUTURE", "type": {"type": "map", "values": ["null", "double", "boolean"]}},
  {"name": "_FILE", "type": ["null", {"type": "record", "name": "file", "fields": [
    {"name": "_FILE_NAME", "type": "string"}, {"name": "_FILE_SIZE", "type": "long"},
    {"name": "_ROW_COUNT", "type": "long"}, {"name": "_MAX_SEQUENCE_NUMBER", "type": "long"},
    {"name": "_DIGEST", "type": {"type": "fixed", "name": "digest", "size": 2}}, {"name": "_AGAIN", "type": "digest"},
    {"name": "_SCHEMA_ID", "type": "long"}, {"name": "_LEVEL", "type": "int"},
    {"name": "_EXTRA_FILES", "type": {"type": "array", "items": "string"}},
    {"name": "_EXTERNAL_PATH", "type": ["null", "string"]}]}]},
  {"name": "_VERSION", "type": "int"}, {"name": "_KIND", "type": "int"}, {"name": "_PARTITION", "type": "bytes"},
  {"name": "_BUCKET", "type": "int"}, {"name": "_TOTAL_BUCKETS", "type": "int"}]}]"#;

type Sample = (bool, Vec<u8>, i32, String, i64, Vec<String>, Option<String>);

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let name = "[a-zé0-9-]{1,12}";
    let sample =
        (any::<bool>(), vec(any::<u8>(), 0..20), any::<i32>(), name, any::<i64>(), vec(name, 0..3), option::of(name));
    vec(sample, 0..12)
}

fn record(version: i32, (added, partition, bucket, name, rows, extras, external): &Sample) -> Value {
    let fields = |pairs: Vec<(&str, Value)>| {
        Value::Union(
            1,
            Box::new(Value::Record(pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())),
        )
    };
    let file = fields(vec![
        ("_FILE_NAME", name.as_str().into()),
        ("_FILE_SIZE", Value::Long(7)),
        ("_ROW_COUNT", Value::Long(*rows)),
        ("_MAX_SEQUENCE_NUMBER", Value::Long(-1)),
        ("_DIGEST", Value::Fixed(2, vec![1, 2])),
        ("_AGAIN", Value::Fixed(2, vec![3, 4])),
        ("_SCHEMA_ID", Value::Long(0)),
        ("_LEVEL", Value::Int(5)),
        ("_EXTRA_FILES", Value::Array(extras.iter().map(|name| name.as_str().into()).collect())),
        ("_EXTERNAL_PATH", external.clone().into()),
    ]);
    fields(vec![
        ("_FUTURE", Value::Map([("k".to_owned(), Value::Union(1, Box::new(Value::Double(0.5))))].into())),
        ("_FILE", file),
        ("_VERSION", Value::Int(version)),
        ("_KIND", Value::Int(i32::from(!added))),
        ("_PARTITION", Value::Bytes(partition.clone())),
        ("_BUCKET", Value::Int(*bucket)),
        ("_TOTAL_BUCKETS", Value::Int(1)),
    ])
}

fn write(codec: Codec, version: i32, samples: &[Sample]) -> Vec<u8> {
    let schema = Schema::parse_str(SCHEMA).unwrap();
    let mut writer =
        Writer::builder().schema(&schema).writer(Vec::new()).codec(codec.for_writing()).block_size(200).build();
    for sample in samples {
        writer.append(record(version, sample)).unwrap();
    }
    writer.into_inner().unwrap()
}

fn read(file: &[u8]) -> Result<Vec<Sample>> {
    entries_of(&Container::open(file)?)
}

fn read_windowed(file: &[u8], window: usize) -> Result<Vec<Sample>> {
    let read = |offset: u64, buffer: &mut [u8]| {
        buffer.copy_from_slice(&file[offset as usize..][..buffer.len()]);
        Ok(())
    };
    entries_of(&Container::open_windowed(Windowed { read: &read, size: file.len() as u64, window })?)
}

fn entries_of(file: &Container<'_>) -> Result<Vec<Sample>> {
    let mut found = Vec::new();
    each_entry(file, |entry| {
        let extras = entry.extra_files.iter().map(|name| name.to_string()).collect();
        let external = entry.external_path.map(str::to_owned);
        found.push((
            entry.added,
            entry.partition.to_vec(),
            entry.bucket as i32,
            entry.name.to_owned(),
            entry.rows,
            extras,
            external,
        ));
        Ok(())
    })?;
    Ok(found)
}

fn one_entry() -> [Sample; 1] {
    [(true, vec![], 0, "f".to_owned(), 1, vec![], None)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn reads_what_the_reference_writer_wrote(samples in samples(), codec in prop::sample::select(&Codec::ALL[..])) {
        prop_assert_eq!(read(&write(codec, 2, &samples)).unwrap(), samples);
    }

    #[test]
    fn a_copy_as_delete_changes_only_the_kind(samples in samples(), codec in prop::sample::select(&Codec::ALL[..])) {
        let source = write(codec, 2, &samples);
        let source = Container::open(&source).unwrap();
        let mut records = Vec::new();
        let count = each_entry(&source, |entry| { entry.copy_as(false, &mut records); Ok(()) }).unwrap();
        let copy = source.encoding.frame(&[source.encoding.block(count, records).unwrap()]);
        let values: Vec<Value> = Reader::new(&copy[..]).unwrap().map(|value| value.unwrap()).collect();
        let deleted = samples.into_iter().map(|mut sample| { sample.0 = false; record(2, &sample) });
        prop_assert_eq!(values, deleted.collect::<Vec<_>>());
    }

    #[test]
    fn a_cut_file_never_yields_an_entry_that_was_not_written(samples in samples(), cut in any::<prop::sample::Index>()) {
        let file = write(Codec::Zstandard, 2, &samples);
        if let Ok(found) = read(&file[..cut.index(file.len())]) {
            prop_assert!(found.len() < samples.len() && samples.starts_with(&found));
        }
    }

    #[test]
    fn a_window_of_any_size_reads_or_fails_as_the_whole_file_does(
        samples in samples(),
        window in 0..3000usize,
        (place, byte) in (any::<prop::sample::Index>(), any::<u8>()),
    ) {
        let file = write(Codec::Null, 2, &samples);
        let (place, mut damaged) = (place.index(file.len()), file.clone());
        damaged[place] = byte;
        for bytes in [&file, &damaged, &file[..place], &file[..file.len() - 1 - usize::from(byte)]] {
            let outcome = |read: Result<_>| read.map_err(|error| error.message);
            prop_assert_eq!(outcome(read_windowed(bytes, window)), outcome(read(bytes)));
        }
    }

    #[test]
    fn damaged_bytes_give_entries_or_a_named_error(
        samples in samples(),
        codec in prop::sample::select(&Codec::ALL[..]),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 20),
    ) {
        let file = write(codec, 2, &samples);
        for (place, byte) in damage {
            let mut damaged = file.clone();
            damaged[place.index(file.len())] = byte;
            if let Err(error) = read(&damaged) {
                prop_assert!(["CORRUPT_METADATA", "UNKNOWN_FORMAT_VERSION", "UNSUPPORTED"].contains(&error.reason));
            }
        }
    }
}

#[test]
fn an_unknown_version_is_refused() {
    assert_eq!(read(&write(Codec::Null, 3, &one_entry())).unwrap_err().reason, "UNKNOWN_FORMAT_VERSION");
}

#[test]
fn other_file_formats_are_named() {
    assert!(read(b"ORC....").unwrap_err().message.contains("not Avro"));
    assert!(read(b"{}").unwrap_err().message.contains("not an Avro file"));
    assert!(read(b"").unwrap_err().message.contains("truncated"));
}

#[test]
fn a_block_that_expands_past_the_limit_is_refused() {
    let source = write(Codec::Zstandard, 2, &one_entry());
    let encoding = Container::open(&source).unwrap().encoding;
    let bomb = encoding.frame(&[encoding.block(1, vec![0; 65 << 20]).unwrap()]);
    assert!(read(&bomb).unwrap_err().message.contains("64 MiB"));
}
