//! Decodes the streams of a column into arrays. A stream has nothing for a NULL, nor for a row whose struct is NULL.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, ArrowPrimitiveType, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, NullArray,
        PrimitiveArray, StructArray,
    },
    buffer::{BooleanBuffer, NullBuffer},
    datatypes::{
        DataType, Date32Type, Decimal128Type, Field, FieldRef, Float32Type, Float64Type, Int8Type, Int16Type,
        Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType, TimestampNanosecondType,
    },
};
use bytes::Bytes;

use super::{
    budget::Budget,
    codec::Codec,
    input::Input,
    proto::{Encoding, Stream},
    runs::{Bits, Runs, wide_varint},
    schema::{Column, Kind},
    strings::{Strings, invalid, offsets},
    time::{Clock, hybrid_day},
};
use crate::{Error, Result};

/// What a value costs at most, apart from the bytes of a string.
const VALUE_BYTES: usize = 16;

/// All that a stripe has for the chosen columns.
pub(super) struct Streams {
    /// By column and kind of stream. Writers leave out the empty ones.
    pub bytes: HashMap<(u32, i32), Bytes>,
    pub codec: Option<Codec>,
    pub encodings: Vec<Encoding>,
    pub writer_zone: String,
    pub is_proleptic: bool,
}

/// The columns of a struct, a list or a map.
pub(super) struct Fields(Vec<Decoder>);

impl Fields {
    pub(super) fn new(columns: &[Column], streams: &Streams, budget: &mut Budget) -> Result<Self> {
        columns.iter().map(|column| Decoder::new(column, streams, budget)).collect::<Result<_>>().map(Self)
    }

    pub(super) fn read(&mut self, rows: usize, nulls: Option<NullBuffer>, budget: &mut Budget) -> Result<StructArray> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for decoder in &mut self.0 {
            let array = decoder.read(rows, nulls.as_ref(), budget)?;
            fields.push(match decoder.field.data_type() == array.data_type() {
                true => decoder.field.clone(),
                false => Arc::new(Field::clone(&decoder.field).with_data_type(array.data_type().clone())),
            });
            arrays.push(array);
        }
        StructArray::try_new_with_length(fields.into(), arrays, nulls, rows).map_err(invalid)
    }
}

struct Decoder {
    field: FieldRef,
    kind: Kind,
    present: Option<Bits>,
    values: Values,
}

enum Values {
    Skipped,
    Booleans(Bits),
    Bytes(Runs<u8>),
    Integers(Runs<i64>),
    ProlepticDates(Runs<i64>),
    Floats(Input),
    Strings(Strings),
    Decimals { digits: Input, scales: Runs<i64>, precision: u8, scale: i8 },
    Timestamps { seconds: Runs<i64>, nanos: Runs<i64>, clock: Clock },
    Repeated { lengths: Runs<i64>, items: Fields },
    Struct(Fields),
}

impl Decoder {
    fn new(column: &Column, streams: &Streams, budget: &mut Budget) -> Result<Self> {
        let stored = |kind| streams.bytes.get(&(column.number, kind)).cloned();
        let input = |kind| Input::new(stored(kind).unwrap_or_default(), streams.codec);
        let unknown = || Error::corrupt(format!("the ORC column {} has no encoding that fits its type", column.name));
        let encoding = streams.encodings.get(column.number as usize).ok_or_else(unknown)?;
        let integers = |kind, signed| Runs::of_integers(input(kind), encoding.kind >= Encoding::DIRECT_V2, signed);
        let is_direct = matches!(encoding.kind, Encoding::DIRECT | Encoding::DIRECT_V2);
        let values = match column.kind {
            Kind::Skipped => Values::Skipped,
            Kind::String | Kind::Char { .. } | Kind::Binary | Kind::Fixed(_) => {
                let lengths = integers(Stream::LENGTH, false);
                Values::Strings(match encoding.kind {
                    _ if is_direct => Strings::Direct { lengths, bytes: input(Stream::DATA) },
                    Encoding::DICTIONARY | Encoding::DICTIONARY_V2 => {
                        let (size, keys) = (encoding.dictionary_size as usize, integers(Stream::DATA, false));
                        Strings::dictionary(size, lengths, input(Stream::DICTIONARY), keys, budget)?
                    }
                    _ => return Err(unknown()),
                })
            }
            _ if !is_direct => return Err(unknown()),
            Kind::Boolean => Values::Booleans(Bits::new(input(Stream::DATA))),
            Kind::Byte => Values::Bytes(Runs::of_bytes(input(Stream::DATA))),
            Kind::Date if streams.is_proleptic => Values::ProlepticDates(integers(Stream::DATA, true)),
            Kind::Short | Kind::Int | Kind::Long | Kind::Time | Kind::Date => {
                Values::Integers(integers(Stream::DATA, true))
            }
            Kind::Float | Kind::Double => Values::Floats(input(Stream::DATA)),
            Kind::Decimal(precision, scale) => Values::Decimals {
                digits: input(Stream::DATA),
                scales: integers(Stream::SECONDARY, true),
                precision,
                scale,
            },
            Kind::Timestamp { is_instant, .. } => Values::Timestamps {
                seconds: integers(Stream::DATA, true),
                nanos: integers(Stream::SECONDARY, false),
                clock: Clock::new(if is_instant { "UTC" } else { &streams.writer_zone }, streams.is_proleptic)?,
            },
            Kind::List | Kind::Map => {
                let items = Fields::new(&column.children, streams, budget)?;
                Values::Repeated { lengths: integers(Stream::LENGTH, false), items }
            }
            Kind::Struct => Values::Struct(Fields::new(&column.children, streams, budget)?),
            Kind::Union => return Err(Error::unsupported(format!("the column {} is an ORC union", column.name))),
        };
        let present = stored(Stream::PRESENT).map(|_| Bits::new(input(Stream::PRESENT)));
        Ok(Self { field: Arc::new(column.field()), kind: column.kind, present, values })
    }

    fn read(&mut self, rows: usize, outer: Option<&NullBuffer>, budget: &mut Budget) -> Result<ArrayRef> {
        budget.spend(rows.saturating_mul(VALUE_BYTES))?;
        let nulls = match &mut self.present {
            Some(present) => Some(NullBuffer::new(spread_bits(present, rows, outer)?)),
            None => outer.cloned(),
        };
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let slots = Slots { nulls, kind: self.field.data_type() };
        Ok(match &mut self.values {
            Values::Skipped => Arc::new(NullArray::new(rows)),
            Values::Booleans(bits) => {
                Arc::new(BooleanArray::new(spread_bits(bits, rows, slots.nulls.as_ref())?, slots.nulls))
            }
            Values::Bytes(bytes) => slots.fill::<Int8Type>(bytes.take(count)?.into_iter().map(|x| x as i8).collect()),
            Values::Integers(integers) => match (self.kind, integers.take(count)?) {
                (Kind::Short, values) => slots.fill::<Int16Type>(narrow(&values)?),
                (Kind::Int, values) => slots.fill::<Int32Type>(narrow(&values)?),
                (Kind::Date, values) => slots.fill::<Date32Type>(narrow(&values)?),
                (Kind::Time, values) => slots.fill::<Time64MicrosecondType>(values),
                (_, values) => slots.fill::<Int64Type>(values),
            },
            Values::ProlepticDates(days) => {
                let days: Vec<i64> = days.take(count)?.into_iter().map(hybrid_day).collect::<Result<_>>()?;
                slots.fill::<Date32Type>(narrow(&days)?)
            }
            Values::Floats(input) if self.kind == Kind::Float => {
                slots.fill::<Float32Type>(floats(input, count, f32::from_le_bytes)?)
            }
            Values::Floats(input) => slots.fill::<Float64Type>(floats(input, count, f64::from_le_bytes)?),
            Values::Strings(strings) => strings.read(count, self.kind, slots.nulls, budget)?,
            Values::Decimals { digits, scales, precision, scale } => {
                let values = decimals(digits, scales.take(count)?, *precision, *scale);
                slots.fill::<Decimal128Type>(values.map_err(|error| error.at(self.field.name()))?)
            }
            Values::Timestamps { seconds, nanos, clock } => {
                let stored = (seconds.take(count)?, nanos.take(count)?);
                match self.kind {
                    Kind::Timestamp { in_nanoseconds: true, .. } => {
                        slots.fill::<TimestampNanosecondType>(timestamps::<1>(clock, stored)?)
                    }
                    _ => slots.fill::<TimestampMicrosecondType>(timestamps::<1000>(clock, stored)?),
                }
            }
            Values::Repeated { lengths, items } => {
                let offsets = offsets(&lengths.take(count)?, slots.nulls.as_ref(), VALUE_BYTES, budget)?;
                let length = offsets.last().map_or(0, |end| *end as usize);
                let (fields, arrays, _) = items.read(length, None, budget)?.into_parts();
                match (&fields[..], &arrays[..]) {
                    ([key, value], _) => {
                        let pair = vec![Arc::new(Field::clone(key).with_nullable(false)), value.clone()];
                        let entries = StructArray::try_new(pair.into(), arrays, None).map_err(invalid)?;
                        let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
                        Arc::new(MapArray::try_new(entry, offsets, entries, slots.nulls, false).map_err(invalid)?)
                    }
                    ([element], [values]) => Arc::new(
                        ListArray::try_new(element.clone(), offsets, values.clone(), slots.nulls).map_err(invalid)?,
                    ),
                    _ => return Err(Error::internal("an ORC list or map has lost a child")),
                }
            }
            Values::Struct(fields) => Arc::new(fields.read(rows, slots.nulls, budget)?),
        })
    }
}

/// The places of a batch's values.
struct Slots<'a> {
    nulls: Option<NullBuffer>,
    kind: &'a DataType,
}

impl Slots<'_> {
    fn fill<T: ArrowPrimitiveType>(self, mut values: Vec<T::Native>) -> ArrayRef {
        if let Some(nulls) = &self.nulls {
            let dense = std::mem::replace(&mut values, vec![T::Native::default(); nulls.len()]);
            nulls.valid_indices().zip(dense).for_each(|(row, value)| values[row] = value);
        }
        Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls).with_data_type(self.kind.clone()))
    }
}

/// A bit for each row that is not NULL, and false for the others.
fn spread_bits(bits: &mut Bits, rows: usize, nulls: Option<&NullBuffer>) -> Result<BooleanBuffer> {
    let Some(nulls) = nulls else { return bits.take(rows) };
    let (dense, mut spread) = (bits.take(rows - nulls.null_count())?, BooleanBufferBuilder::new(rows));
    spread.append_n(rows, false);
    nulls.valid_indices().zip(&dense).for_each(|(row, bit)| spread.set_bit(row, bit));
    Ok(spread.finish())
}

fn narrow<T: TryFrom<i64> + Default>(values: &[i64]) -> Result<Vec<T>> {
    if !values.iter().all(|value| T::try_from(*value).is_ok()) {
        return Err(Error::corrupt("it holds an ORC integer that is too large for its column"));
    }
    Ok(values.iter().map(|value| T::try_from(*value).unwrap_or_default()).collect())
}

fn floats<T, const BYTES: usize>(input: &mut Input, count: usize, read: impl Fn([u8; BYTES]) -> T) -> Result<Vec<T>> {
    Ok(input.bytes(count * BYTES)?.as_chunks().0.iter().map(|bytes| read(*bytes)).collect())
}

/// Each value has a scale of its own, since Hive drops trailing zeros.
fn decimals(digits: &mut Input, scales: Vec<i64>, precision: u8, scale: i8) -> Result<Vec<i128>> {
    let (limit, mut values) = (10_u128.pow(precision.into()), Vec::with_capacity(scales.len()));
    let power = |exponent: u64| 10_i128.checked_pow(exponent.try_into().ok()?);
    for own in scales {
        let stored = digits.read(19, wide_varint)?;
        let value = match i64::from(scale).saturating_sub(own) {
            0 => Some(stored),
            more @ 1.. => power(more as u64).and_then(|factor| stored.checked_mul(factor)),
            fewer => power(fewer.unsigned_abs()).filter(|factor| stored % factor == 0).map(|factor| stored / factor),
        };
        let unfit = || Error::corrupt(format!("it holds a value that is no decimal({precision}, {scale})"));
        values.push(value.filter(|value| value.unsigned_abs() < limit).ok_or_else(unfit)?);
    }
    Ok(values)
}

/// In units of `UNIT` nanoseconds.
fn timestamps<const UNIT: i64>(clock: &Clock, (mut values, nanos): (Vec<i64>, Vec<i64>)) -> Result<Vec<i64>> {
    for (value, nanos) in values.iter_mut().zip(nanos) {
        let (seconds, nanos) = clock.time(*value, nanos)?;
        let units = i128::from(seconds) * i128::from(1_000_000_000 / UNIT) + i128::from(nanos.div_euclid(UNIT));
        *value = units.try_into().map_err(|_| Error::corrupt("it holds a timestamp that its column cannot hold"))?;
    }
    Ok(values)
}
