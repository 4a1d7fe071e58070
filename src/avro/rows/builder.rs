//! Collects the values of one column, record by record.

use arrow::{
    array::{Array, ArrayData, BooleanArray, NullBufferBuilder, StructArray},
    buffer::{Buffer, MutableBuffer},
    datatypes::DataType,
    error::ArrowError,
};

use super::column::{Column, Kind};
use crate::{
    Error, Result,
    avro::{Cursor, Malformed},
};

type Decoded<T> = Result<T, Malformed>;

/// It also keeps offsets within 32 bits.
const MAX_BYTES: usize = 512 << 20;
const NO_SUCH_BRANCH: Malformed = Malformed("it selects a union branch or a symbol that its schema lacks");

/// The bytes of a batch so far. A NULL takes one byte in the file, and room for a whole value here.
#[derive(Default)]
pub(super) struct Allowance {
    pub spent: usize,
}

impl Allowance {
    #[inline]
    fn spend(&mut self, bytes: usize) -> Decoded<()> {
        self.spent += bytes;
        if self.spent > MAX_BYTES { Err(Malformed("it has a row of over 512 MiB once decoded")) } else { Ok(()) }
    }
}

pub(super) struct Builder {
    column: Column,
    data_type: DataType,
    /// The bytes of each value, or 0 if they vary or lie in children.
    width: usize,
    /// Those of each value with its offset and its fields, but without items and strings.
    cost: usize,
    valid: NullBufferBuilder,
    values: MutableBuffer,
    /// `None` for a type without offsets.
    offsets: Option<Vec<i32>>,
    children: Vec<Builder>,
}

impl Builder {
    pub(super) fn new(mut column: Column) -> Result<Self> {
        let field = column.field();
        if column.kind == Kind::Union && !column.is_skipped {
            return Err(Error::unsupported(format!("the column {} is an Avro union of several types", field.name())));
        }
        let children = if column.is_skipped { Vec::new() } else { std::mem::take(&mut column.children) };
        let children: Vec<Self> = children.into_iter().map(Self::new).collect::<Result<_>>()?;
        let data_type = field.data_type().clone();
        let width = match data_type {
            DataType::Boolean => 1,
            DataType::FixedSizeBinary(length) => length as usize,
            _ => data_type.primitive_width().unwrap_or(0),
        };
        let fields = if column.kind == Kind::Record { children.iter().map(|child| child.cost).sum() } else { 0 };
        let offsets = matches!(data_type, DataType::Binary | DataType::List(_) | DataType::Map(..)).then(|| vec![0]);
        let (valid, values) = (NullBufferBuilder::new(0), MutableBuffer::new(0));
        Ok(Self { column, data_type, width, cost: width + fields + 4, valid, values, offsets, children })
    }

    pub(super) fn rows(&self) -> usize {
        self.valid.len()
    }

    /// A row of the file, or an item of a list or a map.
    #[inline]
    pub(super) fn read_item(&mut self, cursor: &mut Cursor<'_>, allowance: &mut Allowance) -> Decoded<()> {
        allowance.spend(self.cost)?;
        self.read(cursor, allowance)
    }

    fn read(&mut self, cursor: &mut Cursor<'_>, allowance: &mut Allowance) -> Decoded<()> {
        if self.column.is_skipped {
            self.valid.append_non_null();
            return skip(&self.column, cursor, allowance);
        }
        if !has_value(&self.column, cursor)? {
            self.push_null();
            return Ok(());
        }
        self.valid.append_non_null();
        match &self.column.kind {
            Kind::Null | Kind::Union => {}
            Kind::Boolean => self.values.push(u8::from(cursor.take(1)? == [1])),
            Kind::Int => {
                self.values.push(i32::try_from(cursor.varint()?).map_err(|_| Malformed("an int has over 32 bits"))?);
            }
            Kind::Long => self.values.push(cursor.varint()?),
            Kind::Bytes => self.push_bytes(cursor.sized()?, allowance)?,
            Kind::Fixed(length) => self.push_bytes(cursor.take(*length)?, allowance)?,
            Kind::Enum(symbols) => {
                let (symbols, index) = (symbols.clone(), cursor.varint()? as usize);
                self.push_bytes(symbols.get(index).ok_or(NO_SUCH_BRANCH)?.as_bytes(), allowance)?;
            }
            Kind::Record => self.children.iter_mut().try_for_each(|field| field.read(cursor, allowance))?,
            Kind::List | Kind::Map => {
                let parts = &mut self.children;
                cursor.each_item(|cursor| parts.iter_mut().try_for_each(|part| part.read_item(cursor, allowance)))?;
                self.end_value();
            }
        }
        Ok(())
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8], allowance: &mut Allowance) -> Decoded<()> {
        match self.data_type {
            DataType::Decimal128(precision, _) => self.values.push(decimal(bytes, precision)?),
            _ => {
                allowance.spend(bytes.len() - self.width)?;
                self.values.extend_from_slice(bytes);
                self.end_value();
            }
        }
        Ok(())
    }

    #[inline]
    fn end_value(&mut self) {
        if let Some(offsets) = &mut self.offsets {
            offsets.push(self.children.first().map_or(self.values.len(), Self::rows) as i32);
        }
    }

    fn push_null(&mut self) {
        self.valid.append_null();
        self.values.extend_zeros(self.width);
        self.end_value();
        if self.column.kind == Kind::Record {
            self.children.iter_mut().for_each(Self::push_null);
        }
    }

    /// The records since the last call.
    pub(super) fn finish_rows(&mut self) -> Result<StructArray> {
        let unfit = |error| Error::corrupt(format!("its Avro values do not fit their type: {error}"));
        self.finish().map(StructArray::from).map_err(unfit)
    }

    fn finish(&mut self) -> Result<ArrayData, ArrowError> {
        let (rows, nulls) = (self.rows(), self.valid.finish());
        let room = MutableBuffer::new(self.values.len());
        let values = Buffer::from(std::mem::replace(&mut self.values, room));
        let offsets = self.offsets.as_mut().map(|offsets| Buffer::from_vec(std::mem::replace(offsets, vec![0])));
        let children = self.children.iter_mut().map(Self::finish).collect::<Result<Vec<_>, _>>()?;
        let data = ArrayData::builder(self.data_type.clone()).len(rows).add_buffers(offsets);
        match &self.data_type {
            DataType::Null => data.build(),
            DataType::Boolean => {
                Ok(BooleanArray::new(values.iter().map(|byte| *byte == 1).collect(), nulls).into_data())
            }
            DataType::Struct(_) | DataType::List(_) => data.nulls(nulls).child_data(children).build(),
            DataType::Map(entry, _) => {
                let pairs =
                    ArrayData::builder(entry.data_type().clone()).len(children.first().map_or(0, ArrayData::len));
                data.nulls(nulls).add_child_data(pairs.child_data(children).build()?).build()
            }
            _ => data.nulls(nulls).add_buffer(values).build(),
        }
    }
}

/// Reads the branch of a column that may be NULL.
#[inline(always)]
fn has_value(column: &Column, cursor: &mut Cursor<'_>) -> Decoded<bool> {
    let Some(branches) = column.branches else { return Ok(true) };
    match cursor.varint()? {
        branch if branch == branches.value => Ok(true),
        branch if Some(branch) == branches.null => Ok(false),
        _ => Err(NO_SUCH_BRANCH),
    }
}

/// Items may take no bytes, so they are paid for too.
fn skip(column: &Column, cursor: &mut Cursor<'_>, allowance: &mut Allowance) -> Decoded<()> {
    if !has_value(column, cursor)? {
        return Ok(());
    }
    let mut skip_children = |cursor: &mut Cursor<'_>| {
        allowance.spend(column.children.len())?;
        column.children.iter().try_for_each(|child| skip(child, cursor, allowance))
    };
    match column.kind {
        Kind::Null => Ok(()),
        Kind::Boolean => cursor.take(1).map(drop),
        Kind::Int | Kind::Long | Kind::Enum(_) => cursor.varint().map(drop),
        Kind::Bytes => cursor.sized().map(drop),
        Kind::Fixed(length) => cursor.take(length).map(drop),
        Kind::Record => skip_children(cursor),
        Kind::List | Kind::Map => cursor.each_item(skip_children),
        Kind::Union => skip(column.children.get(cursor.varint()? as usize).ok_or(NO_SUCH_BRANCH)?, cursor, allowance),
    }
}

/// From big-endian two's complement of any length.
fn decimal(bytes: &[u8], precision: u8) -> Decoded<i128> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1_i128 } else { 0 };
    let digits = bytes.iter().try_fold(sign, |digits, byte| Some(digits.checked_mul(256)? | i128::from(*byte)));
    let fits = |digits: &i128| !bytes.is_empty() && digits.unsigned_abs() < 10_u128.pow(precision.into());
    digits.filter(fits).ok_or(Malformed("it holds a decimal with more digits than its type"))
}
