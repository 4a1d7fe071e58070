//! Chooses how to encode each column of a file from the column's first values.
//!
//! Rust's Parquet writer starts a dictionary for every column, and gives up only when it is full. For distinct values
//! that costs time and makes the file larger. Java's writer judges by the first page, and so do we.

use std::hash::BuildHasher;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    datatypes::DataType,
};
use parquet::{
    basic::{Compression, Type as Physical, ZstdLevel},
    errors::Result,
    file::properties::WriterPropertiesBuilder,
    schema::types::{ColumnDescriptor, SchemaDescriptor},
};

use super::encode::in_parallel;

/// The values of a column that decide.
pub(crate) const SAMPLED: usize = 20_000;
/// What Java uses where a table names no level.
pub(crate) const USUAL_ZSTD_LEVEL: i32 = 3;
/// Takes half the time. On numbers and random text it is as good, and on prose a fifth worse.
const FAST_ZSTD_LEVEL: i32 = 1;
const PERCENT_LARGER_FOR_SPEED: usize = 3;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
enum Choice {
    Dictionary,
    Plain,
    PlainAndFast,
}

/// `may_hurry` allows a lower zstd level for the columns that it hardly makes larger.
pub(crate) async fn tuned(
    mut properties: WriterPropertiesBuilder,
    schema: &SchemaDescriptor,
    sample: &[RecordBatch],
    may_hurry: bool,
) -> Result<WriterPropertiesBuilder> {
    for (column, choice) in schema.columns().iter().zip(choices(schema, sample, may_hurry).await?) {
        properties = properties.set_column_dictionary_enabled(column.path().clone(), choice == Choice::Dictionary);
        if choice == Choice::PlainAndFast {
            let fast = Compression::ZSTD(ZstdLevel::try_new(FAST_ZSTD_LEVEL)?);
            properties = properties.set_column_compression(column.path().clone(), fast);
        }
    }
    Ok(properties)
}

async fn choices(schema: &SchemaDescriptor, sample: &[RecordBatch], may_hurry: bool) -> Result<Vec<Choice>> {
    let batches: Vec<Vec<ArrayRef>> =
        sample.iter().map(|batch| batch.columns().iter().flat_map(leaves).collect()).collect();
    let jobs = schema.columns().iter().cloned().enumerate().map(|(position, column)| {
        let arrays: Vec<ArrayRef> = batches.iter().filter_map(|leaves| leaves.get(position)).cloned().collect();
        move || {
            let mut page = FirstPage::default();
            arrays.iter().for_each(|array| for_each_value(array, |value| page.add(&column, value)));
            let is_plain = !page.is_smaller_with_dictionary();
            Ok((is_plain, if is_plain && may_hurry { page.compressed_sizes()? } else { None }))
        }
    });
    let tried = in_parallel(jobs.collect()).await?;
    let usual: Vec<usize> = tried.iter().filter_map(|(_, sizes)| Some(sizes.as_ref()?.usual)).collect();
    // A column that takes next to no room may grow by more of it.
    let mean = usual.iter().sum::<usize>() / usual.len().max(1);
    let allowed = |usual: usize| usual + usual.max(mean) * PERCENT_LARGER_FOR_SPEED / 100;
    let choose = |tried| match tried {
        (false, _) => Choice::Dictionary,
        (true, Some(Compressed { fast, usual })) if fast <= allowed(usual) => Choice::PlainAndFast,
        (true, _) => Choice::Plain,
    };
    Ok(tried.into_iter().map(choose).collect())
}

/// The bytes of a column's whole sample at each level.
struct Compressed {
    fast: usize,
    usual: usize,
}

#[derive(Default)]
struct FirstPage {
    plain: Vec<u8>,
    values: usize,
    /// Those that the sample has beyond the page.
    more_values: usize,
    hashes: foldhash::HashSet<u64>,
    dictionary_bytes: usize,
}

impl FirstPage {
    fn add(&mut self, column: &ColumnDescriptor, value: &[u8]) {
        let start = self.plain.len();
        if self.values >= SAMPLED || start >= PAGE_BYTES {
            self.more_values += 1;
            return;
        }
        let width = match column.physical_type() {
            Physical::BYTE_ARRAY => {
                self.plain.extend((value.len() as u32).to_le_bytes());
                value.len()
            }
            Physical::FIXED_LEN_BYTE_ARRAY => column.type_length().unsigned_abs() as usize,
            Physical::INT32 | Physical::FLOAT => 4,
            _ => 8,
        };
        // Arrow holds every decimal in 16 bytes, the lowest first.
        self.plain.extend_from_slice(value.get(..width).unwrap_or(value));
        self.values += 1;
        if self.hashes.insert(self.hashes.hasher().hash_one(value)) {
            self.dictionary_bytes += self.plain.len() - start;
        }
    }

    fn is_smaller_with_dictionary(&self) -> bool {
        let key_bits = self.hashes.len().next_power_of_two().trailing_zeros() as usize;
        self.dictionary_bytes + self.values * key_bits / 8 < self.plain.len()
    }

    fn compressed_sizes(&self) -> Result<Option<Compressed>> {
        if self.values == 0 {
            return Ok(None);
        }
        let scaled = |page: Vec<u8>| page.len() * (self.values + self.more_values) / self.values;
        let size_at = |level| zstd::bulk::compress(&self.plain, level).map(scaled);
        Ok(Some(Compressed { fast: size_at(FAST_ZSTD_LEVEL)?, usual: size_at(USUAL_ZSTD_LEVEL)? }))
    }
}

/// In the order of the Parquet schema's columns.
fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
    let within = |values: &dyn Array, offsets: &[i32]| match *offsets {
        [first, .., last] => leaves(&values.slice(first as usize, (last - first) as usize)),
        _ => leaves(&values.slice(0, 0)),
    };
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(leaves).collect(),
        DataType::List(_) => within(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::Map(..) => within(array.as_map().entries(), array.as_map().value_offsets()),
        _ => vec![array.clone()],
    }
}

/// Leaves out NULLs, and booleans, which never have a dictionary.
fn for_each_value(array: &ArrayRef, mut visit: impl FnMut(&[u8])) {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().flatten().for_each(|text| visit(text.as_bytes())),
        DataType::Binary => array.as_binary::<i32>().iter().flatten().for_each(visit),
        DataType::LargeBinary => array.as_binary::<i64>().iter().flatten().for_each(visit),
        DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().iter().flatten().for_each(visit),
        other => {
            let data = array.to_data();
            let (Some(width), Some(bytes)) = (other.primitive_width(), data.buffers().first()) else { return };
            let rows = bytes.chunks_exact(width).skip(data.offset()).zip(0..data.len());
            rows.filter(|(_, row)| data.is_valid(*row)).for_each(|(value, _)| visit(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::{
        array::{Int64Array, ListArray, StringArray, StructArray},
        datatypes::Int64Type,
    };
    use parquet::arrow::ArrowSchemaConverter;
    use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::{Choice::*, *};

    async fn choose(columns: Vec<(&str, ArrayRef)>, may_hurry: bool) -> Vec<Choice> {
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let schema = ArrowSchemaConverter::new().convert(&batch.schema()).unwrap();
        choices(&schema, &[batch.slice(0, 900), batch.slice(900, 4100)], may_hurry).await.unwrap()
    }

    fn texts(make: impl FnMut(i64) -> String) -> ArrayRef {
        Arc::new(StringArray::from_iter_values((0..5000).map(make)))
    }

    #[tokio::test]
    async fn only_columns_that_repeat_their_values_keep_a_dictionary() {
        let numbers = |modulus: i64| Arc::new(Int64Array::from_iter_values((0..5000).map(|n| n % modulus))) as ArrayRef;
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>((0..5000).map(|n| Some([Some(n), None])));
        let person = vec![("state", texts(|n| format!("S{}", n % 50))), ("email", texts(|n| format!("user{n}")))];
        let columns = vec![
            ("id", numbers(5000)),
            ("tags", Arc::new(lists) as ArrayRef),
            ("person", Arc::new(StructArray::try_from(person).unwrap())),
            ("city", numbers(1000)),
        ];
        assert_eq!(choose(columns, false).await, [Plain, Plain, Dictionary, Plain, Dictionary]);
    }

    #[tokio::test]
    async fn prose_keeps_the_usual_level_and_random_text_takes_the_fast_one() {
        let mut random = StdRng::seed_from_u64(1);
        let mut word = || (0..random.random_range(3..9)).map(|_| random.random_range('a'..='z')).collect::<String>();
        let words: Vec<String> = (0..2000).map(|_| word()).collect();
        let prose = texts(|_| words.choose_multiple(&mut random, 12).cloned().collect::<Vec<_>>().join(" "));
        let keys = texts(|_| format!("{:x}", random.random::<u128>()));
        assert_eq!(choose(vec![("prose", prose), ("key", keys)], true).await, [Plain, PlainAndFast]);
    }
}
