use apache_avro::{Schema, Writer, types::Value};
use arrow::{
    array::{Array, AsArray},
    datatypes::{Decimal128Type, Int64Type},
};
use proptest::{collection::vec, option, prelude::*};

use super::*;

const SCHEMA: &str = r#"{"type": "record", "name": "row", "fields": [
    {"name": "either", "type": ["null", "int", "string"]},
    {"name": "numbers", "type": [{"type": "array", "items": ["null", "long"]}, "null"]},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}}
]}"#;

type Row = (Option<Vec<Option<i64>>>, i64);

fn written(rows: &[Row], codec: Codec) -> Vec<u8> {
    let schema = Schema::parse_str(SCHEMA).unwrap();
    let mut writer =
        Writer::builder().schema(&schema).writer(Vec::new()).codec(codec.for_writing()).block_size(100).build();
    let branch = |index, value| Value::Union(index, Box::new(value));
    for (numbers, price) in rows {
        let number = |number: &Option<i64>| number.map_or(branch(0, Value::Null), |x| branch(1, Value::Long(x)));
        let numbers = numbers.as_ref().map(|numbers| Value::Array(numbers.iter().map(number).collect()));
        let fields = [
            ("either", branch(2, price.to_string().into())),
            ("numbers", numbers.map_or(branch(1, Value::Null), |numbers| branch(0, numbers))),
            ("price", Value::Decimal(price.to_be_bytes().into())),
        ];
        writer.append(Value::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())).unwrap();
    }
    writer.into_inner().unwrap()
}

fn read(file: &[u8], piece: usize) -> Result<Vec<Row>> {
    let header = Header::parse(file)?;
    let mut columns = Column::parse(&header.schema)?;
    columns.iter_mut().take(1).for_each(|either| either.is_skipped = true);
    let (mut rows, mut batches) = (Rows::new(&header, columns)?, Vec::new());
    for piece in file[header.length..].chunks(piece) {
        rows.blocks.push(piece);
        while let Some(batch) = rows.next_batch()? {
            batches.push(batch);
        }
    }
    batches.push(rows.finish()?);
    let row = |batch: &StructArray, row| {
        let (numbers, prices) = (batch.column(1).as_list::<i32>(), batch.column(2).as_primitive::<Decimal128Type>());
        let numbers = numbers.is_valid(row).then(|| numbers.value(row).as_primitive::<Int64Type>().iter().collect());
        (numbers, prices.value(row) as i64)
    };
    Ok(batches.iter().flat_map(|batch| (0..batch.len()).map(move |index| row(batch, index))).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn rows_read_the_same_in_pieces_of_any_size(
        rows in vec((option::of(vec(any::<Option<i64>>(), 0..4)), any::<i64>()), 1..30),
        codec in prop::sample::select(&Codec::ALL[..]),
        piece in 1..300_usize,
    ) {
        prop_assert_eq!(read(&written(&rows, codec), piece).unwrap(), rows);
    }
}

#[test]
fn a_batch_may_end_inside_a_block() {
    let rows: Vec<Row> = (0..BATCH_ROWS as i64 + 50).map(|row| (Some(vec![Some(row)]), -row)).collect();
    assert_eq!(read(&written(&rows, Codec::Null), 1 << 20).unwrap(), rows);
}

#[test]
fn a_file_that_ends_inside_a_block_is_refused() {
    let file = written(&[(None, 1), (None, 2)], Codec::Null);
    for end in Header::parse(&file).unwrap().length + 1..file.len() {
        assert!(read(&file[..end], 7).unwrap_err().message.contains("truncated"), "{end}");
    }
}

#[test]
fn a_schema_cannot_expand_without_bound() {
    let mut schema = r#""int""#.to_owned();
    for level in 0..25 {
        let again = if level == 0 { "int".to_owned() } else { format!("r{}", level - 1) };
        let fields = format!(r#"[{{"name": "a", "type": {schema}}}, {{"name": "b", "type": "{again}"}}]"#);
        schema = format!(r#"{{"type": "record", "name": "r{level}", "fields": {fields}}}"#);
    }
    assert!(Column::parse(schema.as_bytes()).unwrap_err().message.contains("100,000"));
}
