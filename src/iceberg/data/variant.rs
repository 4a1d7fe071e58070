//! Puts shredded variants together again, in Parquet's variant encoding.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StructArray},
    compute::cast,
    datatypes::{DataType, Fields, TimeUnit},
};

use crate::{Error, Result};

/// Of a variant that is not shredded.
pub(super) const PARTS: [&str; 2] = ["metadata", "value"];
pub(super) const TYPED_VALUE: &str = "typed_value";
const NULL: u8 = 0;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

fn damaged() -> Error {
    Error::corrupt("a variant is not in the variant encoding")
}

/// The variants as `metadata` and `value` alone, which `target` names in that order.
pub(super) fn unshredded(stored: &StructArray, target: &Fields) -> Result<ArrayRef> {
    let metadata = binary(stored, "metadata")?.ok_or_else(damaged)?;
    let values = match Parts::of(stored)? {
        // A NULL variant has NULL in each part.
        Parts { value: Some(values), typed: None } if values.null_count() <= stored.null_count() => values,
        parts => {
            let (mut values, mut bytes, mut names) = (BinaryBuilder::new(), Vec::new(), Names::default());
            for (row, encoded) in metadata.iter().enumerate() {
                bytes.clear();
                if stored.is_valid(row) {
                    let encoded = encoded.ok_or_else(damaged)?;
                    if names.encoded != encoded {
                        names = Names::parse(encoded).ok_or_else(damaged)?;
                    }
                    parts.write_or_null(row, &names, &mut bytes).ok_or_else(damaged)?;
                }
                values.append_value(&bytes);
            }
            values.finish()
        }
    };
    let parts: Vec<ArrayRef> = vec![Arc::new(metadata), Arc::new(values)];
    Ok(Arc::new(StructArray::try_new(target.clone(), parts, stored.nulls().cloned()).map_err(|_| damaged())?))
}

fn binary(group: &StructArray, name: &str) -> Result<Option<BinaryArray>> {
    match group.column_by_name(name) {
        Some(part) if matches!(part.data_type(), DataType::Binary | DataType::LargeBinary) => {
            Ok(Some(cast(part, &DataType::Binary)?.as_binary().clone()))
        }
        Some(_) => Err(damaged()),
        None => Ok(None),
    }
}

/// A variant, a field of one or an element: what is encoded, and what has columns of its own.
struct Parts {
    value: Option<BinaryArray>,
    typed: Option<(ArrayRef, Typed)>,
}

enum Typed {
    Boolean,
    /// The header and what else precedes the value; the values, each `width` bytes; how many of those are written.
    Fixed {
        start: Vec<u8>,
        values: arrow::buffer::Buffer,
        width: usize,
        written: usize,
    },
    Bytes {
        header: u8,
        values: BinaryArray,
    },
    Object(Vec<(String, Parts)>),
    Array(Box<Parts>),
}

impl Typed {
    fn of(array: &ArrayRef) -> Result<Self> {
        let fixed = |kind: u8, scale: Option<i8>, width: usize, written: usize| {
            let data = array.to_data();
            let values = data.buffers().first().ok_or_else(damaged)?.slice(data.offset() * width);
            let start = [kind << 2].into_iter().chain(scale.map(i8::cast_unsigned)).collect();
            Ok(Self::Fixed { start, values, width, written })
        };
        let plain = |kind, width| fixed(kind, None, width, width);
        let bytes = |kind: u8| {
            Ok(Self::Bytes { header: kind << 2, values: cast(array, &DataType::Binary)?.as_binary().clone() })
        };
        let inner = |array: &ArrayRef| Parts::of(array.as_struct_opt().ok_or_else(damaged)?);
        match array.data_type() {
            DataType::Boolean => Ok(Self::Boolean),
            DataType::Int8 => plain(3, 1),
            DataType::Int16 => plain(4, 2),
            DataType::Int32 => plain(5, 4),
            DataType::Int64 => plain(6, 8),
            DataType::Float64 => plain(7, 8),
            DataType::Decimal128(..=9, scale) => fixed(8, Some(*scale), 16, 4),
            DataType::Decimal128(10..=18, scale) => fixed(9, Some(*scale), 16, 8),
            DataType::Decimal128(_, scale) => fixed(10, Some(*scale), 16, 16),
            DataType::Date32 => plain(11, 4),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => plain(if zone.is_some() { 12 } else { 13 }, 8),
            DataType::Float32 => plain(14, 4),
            DataType::Binary => bytes(15),
            DataType::Utf8 => bytes(16),
            DataType::Time64(TimeUnit::Microsecond) => plain(17, 8),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => plain(if zone.is_some() { 18 } else { 19 }, 8),
            DataType::FixedSizeBinary(16) => plain(20, 16),
            DataType::List(_) => Ok(Self::Array(Box::new(inner(array.as_list::<i32>().values())?))),
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(array.as_struct().columns());
                let fields = fields.map(|(field, array)| Ok((field.name().clone(), inner(array)?)));
                fields.collect::<Result<_>>().map(Self::Object)
            }
            other => Err(Error::unsupported(format!("a variant is shredded as {other}, which no variant holds"))),
        }
    }
}

impl Parts {
    fn of(group: &StructArray) -> Result<Self> {
        let typed = group.column_by_name(TYPED_VALUE).map(|array| Typed::of(array).map(|typed| (array.clone(), typed)));
        match (binary(group, "value")?, typed.transpose()?) {
            (None, None) => Err(damaged()),
            (value, typed) => Ok(Self { value, typed }),
        }
    }

    fn write_or_null(&self, row: usize, names: &Names<'_>, out: &mut Vec<u8>) -> Option<()> {
        if !self.write(row, names, out)? {
            out.push(NULL);
        }
        Some(())
    }

    /// Whether the row has a value here. `None` if its parts contradict each other.
    fn write(&self, row: usize, names: &Names<'_>, out: &mut Vec<u8>) -> Option<bool> {
        let value = self.value.as_ref().filter(|values| values.is_valid(row)).map(|values| values.value(row));
        let Some((array, typed)) = self.typed.as_ref().filter(|(array, _)| array.is_valid(row)) else {
            out.extend_from_slice(value.unwrap_or_default());
            return Some(value.is_some());
        };
        match (typed, value) {
            (Typed::Object(shredded), _) => {
                let mut object = value.map_or(Some(Object::default()), |value| Object::parse(value, names))?;
                for (name, parts) in shredded {
                    let start = object.values.len();
                    match parts.write(row, names, &mut object.values)? {
                        true => object.fields.insert(name.as_bytes(), (*names.ids.get(name.as_bytes())?, start)),
                        false => object.fields.remove(name.as_bytes()),
                    };
                }
                let (ids, offsets): (Vec<_>, Vec<_>) = object.fields.into_values().unzip();
                write_container(Some(&ids), &offsets, &object.values, out)?;
            }
            (_, Some(_)) => return None,
            (Typed::Array(elements), None) => {
                let (span, mut offsets, mut values) = (array.as_list::<i32>().value_offsets(), Vec::new(), Vec::new());
                for element in span[row]..span[row + 1] {
                    offsets.push(values.len());
                    elements.write_or_null(element as usize, names, &mut values)?;
                }
                write_container(None, &offsets, &values, out)?;
            }
            (Typed::Boolean, None) => out.push(if array.as_boolean().value(row) { 1 << 2 } else { 2 << 2 }),
            (Typed::Fixed { start, values, width, written }, None) => {
                out.extend(start.iter().chain(values.get(row * width..row * width + written)?));
            }
            (Typed::Bytes { header, values }, None) => {
                out.push(*header);
                out.extend(values.value_length(row).to_le_bytes().iter().chain(values.value(row)));
            }
        }
        Some(true)
    }
}

/// An object, or without `ids` an array.
fn write_container(ids: Option<&[usize]>, offsets: &[usize], values: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let width = |largest: usize| Some(u32::try_from(largest).ok()?.max(1).ilog2() as u8 / 8 + 1);
    let (offset_width, is_large) = (width(values.len())?, offsets.len() > 0xff);
    let id_width = width(ids.into_iter().flatten().copied().max().unwrap_or(0))?;
    out.push(match ids {
        Some(_) => OBJECT | (u8::from(is_large) << 4 | (id_width - 1) << 2 | (offset_width - 1)) << 2,
        None => ARRAY | (u8::from(is_large) << 2 | (offset_width - 1)) << 2,
    });
    let mut number = |number: usize, width: u8| out.extend(number.to_le_bytes().into_iter().take(width.into()));
    number(offsets.len(), if is_large { 4 } else { 1 });
    ids.into_iter().flatten().for_each(|id| number(*id, id_width));
    offsets.iter().chain([&values.len()]).for_each(|offset| number(*offset, offset_width));
    out.extend_from_slice(values);
    Some(())
}

/// Takes `count` little-endian numbers off the input.
fn numbers(input: &mut &[u8], count: usize, width: u8) -> Option<Vec<usize>> {
    let numbers = input.split_off(..count.checked_mul(width.into())?)?.chunks(width.into());
    Some(numbers.map(|bytes| bytes.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte))).collect())
}

/// A variant's metadata: the names of its objects' fields.
#[derive(Default)]
struct Names<'a> {
    encoded: &'a [u8],
    by_id: Vec<&'a [u8]>,
    ids: HashMap<&'a [u8], usize>,
}

impl<'a> Names<'a> {
    fn parse(encoded: &'a [u8]) -> Option<Self> {
        const VERSION: u8 = 1;
        let (header, mut rest) = encoded.split_first().filter(|(header, _)| **header & 0xf == VERSION)?;
        let width = (header >> 6) + 1;
        let count = numbers(&mut rest, 1, width)?.pop()?;
        let offsets = numbers(&mut rest, count + 1, width)?;
        let by_id: Vec<_> = offsets.windows(2).map(|ends| rest.get(ends[0]..ends[1])).collect::<Option<_>>()?;
        Some(Self { encoded, ids: by_id.iter().copied().zip(0..).collect(), by_id })
    }
}

#[derive(Default)]
struct Object<'a> {
    /// For each name, its id and where its value starts.
    fields: BTreeMap<&'a [u8], (usize, usize)>,
    values: Vec<u8>,
}

impl<'a> Object<'a> {
    fn parse(encoded: &[u8], names: &Names<'a>) -> Option<Self> {
        let (header, mut rest) = encoded.split_first().filter(|(header, _)| **header & 3 == OBJECT)?;
        let count = numbers(&mut rest, 1, if header & 0x40 == 0 { 1 } else { 4 })?.pop()?;
        let ids = numbers(&mut rest, count, (header >> 4 & 3) + 1)?;
        let mut offsets = numbers(&mut rest, count + 1, (header >> 2 & 3) + 1)?;
        let values = rest.get(..offsets.pop()?)?.to_vec();
        let field = |(id, offset): (usize, usize)| {
            Some((*names.by_id.get(id).filter(|_| offset < values.len())?, (id, offset)))
        };
        Some(Self { fields: ids.into_iter().zip(offsets).map(field).collect::<Option<_>>()?, values })
    }
}

/// Joins an encoded object and the shredded field `a`, and checks that the result is an object with that field.
#[cfg(any(test, feature = "fuzz"))]
pub(super) fn join_variant(metadata: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let group = |parts: Vec<(&str, ArrayRef)>| StructArray::try_from(parts).ok();
    let bytes = |bytes: &[u8]| Arc::new(BinaryArray::from(vec![bytes])) as ArrayRef;
    let field = group(vec![(TYPED_VALUE, Arc::new(arrow::array::Int8Array::from(vec![7])))])?;
    let typed = Arc::new(group(vec![("a", Arc::new(field))])?);
    let stored = group(vec![("metadata", bytes(metadata)), ("value", bytes(value)), (TYPED_VALUE, typed)])?;
    let whole = unshredded(&stored, &stored.fields().iter().take(2).cloned().collect()).ok()?;
    let joined = whole.as_struct().column(1).as_binary::<i32>().value(0).to_vec();
    let object = Object::parse(&joined, &Names::parse(metadata)?);
    assert!(object.is_some_and(|object| object.fields.contains_key(&b"a"[..])));
    Some(joined)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The names `b` and `a`, and `{"b": true}`.
    const METADATA: &[u8] = b"\x01\x02\x00\x01\x02ba";
    const VALUE: &[u8] = b"\x02\x01\x00\x00\x01\x04";

    #[test]
    fn shredded_fields_join_the_others_in_the_order_of_their_names() {
        assert_eq!(join_variant(METADATA, VALUE).unwrap(), b"\x02\x02\x01\x00\x01\x00\x03\x04\x0c\x07");
    }

    #[test]
    fn only_an_object_can_have_shredded_fields() {
        assert_eq!(join_variant(METADATA, b"\x04"), None);
    }

    proptest! {
        #[test]
        fn a_damaged_variant_is_refused_or_stays_an_object(place in 0..METADATA.len() + VALUE.len(), byte: u8) {
            let mut bytes = [METADATA, VALUE].concat();
            bytes[place] = byte;
            let (metadata, value) = bytes.split_at(METADATA.len());
            prop_assert!(join_variant(metadata, value).is_none_or(|joined| joined[0] & 3 == OBJECT));
            prop_assert_eq!(join_variant(METADATA, &VALUE[..place % VALUE.len()]), None);
        }
    }
}
