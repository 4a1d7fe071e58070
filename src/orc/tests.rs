use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BinaryArray, BooleanArray, Float64Array, Int8Array, Int32Array, Int64Array, StringArray},
    compute::concat_batches,
};
use proptest::{collection::vec, option, prelude::*};

use super::*;

/// By another implementation, in several stripes.
fn written(batch: &RecordBatch) -> Bytes {
    let mut file = Vec::new();
    let builder = orc_rust::ArrowWriterBuilder::new(&mut file, batch.schema());
    let mut writer = builder.with_batch_size(300).with_stripe_byte_size(4096).try_build().unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
    file.into()
}

fn rows(numbers: &[Option<i64>]) -> RecordBatch {
    fn column<T, A: FromIterator<Option<T>> + Array + 'static>(from: &[Option<i64>], make: fn(i64) -> T) -> ArrayRef {
        Arc::new(from.iter().map(|number| number.map(make)).collect::<A>())
    }
    let columns = [
        ("long", column::<_, Int64Array>(numbers, |x| x), true),
        ("int", column::<_, Int32Array>(numbers, |x| x as i16 as i32), true),
        ("byte", column::<_, Int8Array>(numbers, |x| x as i8), true),
        ("boolean", column::<_, BooleanArray>(numbers, |x| x % 3 == 0), true),
        ("double", column::<_, Float64Array>(numbers, |x| x as f64), true),
        ("string", column::<_, StringArray>(numbers, |x| format!("é{x}")), true),
        ("binary", column::<_, BinaryArray>(numbers, i64::to_le_bytes), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Stretches that call for each kind of run.
fn numbers() -> impl Strategy<Value = Vec<Option<i64>>> {
    let stretch = prop_oneof![
        vec(option::of(-(1_i64 << 60)..1 << 60), 1..40),
        vec(prop_oneof![30 => 0..100_i64, 1 => 0..1_i64 << 40].prop_map(Some), 1..600),
        (any::<i32>(), -3..3_i64, 1..600_i64)
            .prop_map(|(first, step, count)| (0..count).map(|index| Some(i64::from(first) + step * index)).collect()),
        (1..200_i64).prop_map(|count| (0..count).map(|index| Some(-index * index)).collect()),
    ];
    vec(stretch, 1..5).prop_map(|stretches| stretches.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_another_writer_wrote_reads_the_same(numbers in numbers()) {
        let batch = rows(&numbers);
        prop_assert_eq!(concat_batches(&batch.schema(), &read_whole(written(&batch)).unwrap()).unwrap(), batch);
    }
}

fn fixture(name: &str) -> Bytes {
    std::fs::read(format!("{}/tests/fixtures/formats/{name}.orc", env!("CARGO_MANIFEST_DIR"))).unwrap().into()
}

#[test]
fn each_of_javas_codecs_gives_the_same_rows() {
    let plain = read_whole(fixture("none")).unwrap();
    let ids = Int64Array::from_iter_values((0..24).map(|row| if row == 7 { 1 << 40 } else { row * 7 % 11 }));
    assert_eq!(plain[0].column(0).to_data(), ids.to_data());
    for codec in ["zlib", "snappy", "lzo", "lz4", "zstd"] {
        assert_eq!(read_whole(fixture(codec)).unwrap(), plain, "{codec}");
    }
}

#[test]
fn a_brotli_chunk_decompresses_within_the_block_size() {
    let (plain, mut chunk) = (b"brotli ".repeat(100), Vec::new());
    brotli::BrotliCompress(&mut &plain[..], &mut chunk, &Default::default()).unwrap();
    let stream = Bytes::from([&(2 * chunk.len()).to_le_bytes()[..3], &chunk].concat());
    let read = |block_size| {
        let postscript = proto::Postscript { compression: 6, block_size: Some(block_size), ..Default::default() };
        input::Input::new(stream.clone(), codec::Codec::of(&postscript).unwrap()).footer().ok()
    };
    assert_eq!((read(700), read(699)), (Some(plain.into()), None));
}

#[test]
fn a_damaged_file_gives_an_error_or_as_many_rows() {
    for (name, count) in [("none", 24), ("lzo", 24), ("hive", 4)] {
        let file = fixture(name);
        for position in 0..file.len() {
            assert!(read_whole(file.slice(..position)).is_err(), "{name} cut at {position}");
            let mut damaged = file.to_vec();
            damaged[position] ^= 1 << (position % 8);
            let rows = read_whole(damaged.into()).map(|batches| batches.iter().map(RecordBatch::num_rows).sum());
            assert_eq!(rows.unwrap_or(count), count, "{name} changed at {position}");
        }
    }
}

#[test]
fn a_proleptic_day_becomes_the_julian_day_of_its_name() {
    // 0001-01-01, 1500-02-28, 1500-03-01, 1582-10-04 and 1582-10-15.
    let days = [-719_162, -171_606, -171_605, -141_438, -141_427].map(|day| time::hybrid_day(day).unwrap() - day);
    assert_eq!(days, [-2, 9, 10, 10, 0]);
    assert!(time::hybrid_day(-719_163).is_err());
}
