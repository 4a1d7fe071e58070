//! Which columns are worth a dictionary.
//!
//! Rust's Parquet writer starts one for every column, and gives up only when it is full. For distinct values that
//! costs time and makes the file larger. Java's writer judges by the first page, and so do we.

use std::hash::BuildHasher;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    datatypes::DataType,
};
use parquet::{
    basic::Type as Physical,
    schema::types::{ColumnDescriptor, ColumnPath, SchemaDescriptor},
};

/// The values of a column that decide.
pub const SAMPLED: usize = 20_000;
const LENGTH_PREFIX: usize = 4;

/// The columns whose first values take less room as they are than as a dictionary and its keys.
pub fn better_plain(schema: &SchemaDescriptor, sample: &[RecordBatch]) -> Vec<ColumnPath> {
    let batches: Vec<Vec<ArrayRef>> =
        sample.iter().map(|batch| batch.columns().iter().flat_map(leaves).collect()).collect();
    let is_better_plain = |position: usize, column: &ColumnDescriptor| {
        let mut sizes = Sizes::default();
        for array in batches.iter().filter_map(|leaves| leaves.get(position)) {
            for_each_value(array, |value| sizes.add(value, plain_bytes(column, value)));
        }
        sizes.with_dictionary() >= sizes.plain
    };
    let columns = schema.columns().iter().enumerate();
    columns.filter(|(at, column)| is_better_plain(*at, column)).map(|(_, column)| column.path().clone()).collect()
}

#[derive(Default)]
struct Sizes {
    hashes: foldhash::HashSet<u64>,
    values: usize,
    plain: usize,
    dictionary: usize,
}

impl Sizes {
    fn add(&mut self, value: &[u8], bytes: usize) {
        if self.values < SAMPLED {
            self.values += 1;
            self.plain += bytes;
            if self.hashes.insert(self.hashes.hasher().hash_one(value)) {
                self.dictionary += bytes;
            }
        }
    }

    fn with_dictionary(&self) -> usize {
        let key_bits = self.hashes.len().next_power_of_two().trailing_zeros() as usize;
        self.dictionary + self.values * key_bits / 8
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

fn plain_bytes(column: &ColumnDescriptor, value: &[u8]) -> usize {
    match column.physical_type() {
        Physical::BYTE_ARRAY => LENGTH_PREFIX + value.len(),
        Physical::FIXED_LEN_BYTE_ARRAY => column.type_length().unsigned_abs() as usize,
        Physical::INT32 | Physical::FLOAT => 4,
        _ => 8,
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

    use super::*;

    #[test]
    fn only_columns_that_repeat_their_values_keep_a_dictionary() {
        let rows = || 0..5000_i64;
        let numbers = |modulus: i64| Arc::new(Int64Array::from_iter_values(rows().map(|n| n % modulus))) as ArrayRef;
        let texts = |modulus: i64| {
            Arc::new(StringArray::from_iter_values(rows().map(|n| format!("v{}", n % modulus)))) as ArrayRef
        };
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(rows().map(|n| Some([Some(n), None])));
        let inner = StructArray::try_from(vec![("state", texts(50)), ("email", texts(5000))]).unwrap();
        let batch = RecordBatch::try_from_iter([
            ("id", numbers(5000)),
            ("tags", Arc::new(lists) as ArrayRef),
            ("person", Arc::new(inner) as ArrayRef),
            ("city", numbers(1000)),
        ])
        .unwrap();
        let schema = ArrowSchemaConverter::new().convert(&batch.schema()).unwrap();

        let plain = better_plain(&schema, &[batch.slice(0, 900), batch.slice(900, 4100)]);
        let names: Vec<String> = plain.iter().map(ColumnPath::string).collect();
        assert_eq!(names, ["id", "tags.list.item", "person.email"]);
    }
}
