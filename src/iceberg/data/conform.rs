//! From a file's columns to the table's: by field id at every level, with promotions, defaults and constants.

use std::{collections::HashMap, sync::Arc};

use ::iceberg::{
    arrow::type_to_arrow_type,
    spec::{Literal, MappedField, NestedField, NestedFieldRef, StructType, Type},
};
use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float64Array, Int32Array,
        Int64Array, LargeBinaryArray, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
    },
    compute::{CastOptions, cast_with_options, take},
    datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit},
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::{strings::Decode, variant::unshredded};
use crate::{Error, Result, iceberg::value::Value};

pub fn arrow_schema(columns: &[NestedFieldRef]) -> Result<SchemaRef> {
    match type_to_arrow_type(&Type::Struct(StructType::new(columns.to_vec())))? {
        DataType::Struct(fields) => Ok(Arc::new(Schema::new(fields))),
        other => Err(Error::internal(format!("a struct became {other}"))),
    }
}

/// Where the fields at one level of a file get their ids.
#[derive(Clone, Copy)]
pub(crate) enum Ids<'a> {
    Embedded,
    Mapped(&'a [Arc<MappedField>]),
}

impl<'a> Ids<'a> {
    fn mapping(mapped: &'a [Arc<MappedField>], name: &str) -> Option<&'a MappedField> {
        mapped.iter().map(AsRef::as_ref).find(|field| field.names().iter().any(|known| known == name))
    }

    pub(crate) fn of(self, field: &Field) -> Option<i32> {
        match self {
            Self::Embedded => field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok(),
            Self::Mapped(mapped) => Self::mapping(mapped, field.name())?.field_id(),
        }
    }

    pub(super) fn inside(self, name: &str) -> Self {
        match self {
            Self::Embedded => self,
            Self::Mapped(mapped) => Self::Mapped(Self::mapping(mapped, name).map_or(&[], MappedField::fields)),
        }
    }
}

pub(crate) struct Conformer {
    /// The values of identity partitions, by source field id.
    pub constants: HashMap<i32, Option<Value>>,
    /// A data file may predate a column. A delete file must have all that is asked of it.
    pub may_lack_columns: bool,
    pub(super) decode: Decode,
}

impl Conformer {
    /// One array for each wanted field. `targets` are the same fields in Arrow's terms.
    pub(crate) fn fields(
        &self,
        stored: &StructArray,
        ids: Ids<'_>,
        wanted: &[NestedFieldRef],
        targets: &Fields,
    ) -> Result<Vec<ArrayRef>> {
        let conform = |(field, target): (&NestedFieldRef, &Arc<Field>)| {
            if let Some(constant) = self.constants.get(&field.id) {
                return self.repeated(constant.as_ref(), target.data_type(), stored.len());
            }
            match stored.fields().iter().zip(stored.columns()).find(|(found, _)| ids.of(found) == Some(field.id)) {
                Some((found, array)) => self.array(array, ids.inside(found.name()), field, target.data_type()),
                None => self.absent(field, target.data_type(), stored.len()),
            }
        };
        wanted.iter().zip(targets.iter()).map(conform).collect()
    }

    fn absent(&self, field: &NestedField, target: &DataType, rows: usize) -> Result<ArrayRef> {
        match &field.initial_default {
            None if self.may_lack_columns && !field.required => Ok(new_null_array(target, rows)),
            Some(Literal::Primitive(default)) if self.may_lack_columns => {
                self.repeated(Value::from_literal(default.clone()).as_ref(), target, rows)
            }
            Some(_) if self.may_lack_columns => {
                Err(Error::unsupported(format!("the nested default value of {} is not supported", field.name)))
            }
            _ => Err(Error::corrupt(format!("the file lacks the column {}", field.name))),
        }
    }

    fn array(&self, stored: &ArrayRef, ids: Ids<'_>, field: &NestedField, target: &DataType) -> Result<ArrayRef> {
        let mismatch = || {
            let (name, stored, wanted) = (&field.name, stored.data_type(), &field.field_type);
            Error::unsupported(format!("the column {name} is stored as {stored}, which cannot be read as {wanted}"))
        };
        Ok(match (&*field.field_type, target) {
            _ if *stored.data_type() == DataType::Null => new_null_array(target, stored.len()),
            (Type::Struct(wanted), DataType::Struct(targets)) => {
                let stored = stored.as_struct_opt().ok_or_else(mismatch)?;
                if stored.fields().iter().all(|inner| ids.of(inner).is_none()) {
                    return Err(Error::unsupported(format!("no field inside {} has an id in the file", field.name)));
                }
                let arrays = self.fields(stored, ids, wanted.fields(), targets)?;
                Arc::new(StructArray::try_new_with_length(
                    targets.clone(),
                    arrays,
                    stored.nulls().cloned(),
                    stored.len(),
                )?)
            }
            (Type::List(wanted), DataType::List(element)) => {
                let stored = stored.as_list_opt::<i32>().ok_or_else(mismatch)?;
                let values =
                    self.array(stored.values(), ids.inside("element"), &wanted.element_field, element.data_type())?;
                Arc::new(ListArray::try_new(
                    element.clone(),
                    stored.offsets().clone(),
                    values,
                    stored.nulls().cloned(),
                )?)
            }
            (Type::Map(wanted), DataType::Map(entry, _)) => {
                let stored = stored.as_map_opt().ok_or_else(mismatch)?;
                let DataType::Struct(pair) = entry.data_type() else { return Err(mismatch()) };
                let sides =
                    [(stored.keys(), "key", &wanted.key_field), (stored.values(), "value", &wanted.value_field)];
                let arrays = sides.into_iter().zip(pair.iter()).map(|((array, name, field), target)| {
                    self.array(array, ids.inside(name), field, target.data_type())
                });
                let entries = StructArray::try_new(pair.clone(), arrays.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    stored.offsets().clone(),
                    entries,
                    stored.nulls().cloned(),
                    false,
                )?)
            }
            (Type::Primitive(_) | Type::Variant(_), _) if stored.data_type() == target => stored.clone(),
            (Type::Variant(_), DataType::Struct(parts)) => {
                let stored = stored.as_struct_opt().ok_or_else(mismatch)?;
                unshredded(stored, parts).map_err(|error| error.at(format!("the column {}", field.name)))?
            }
            (Type::Primitive(_), _) if is_lossless(stored.data_type(), target) => self.cast(stored, target)?,
            _ => return Err(mismatch()),
        })
    }

    fn cast(&self, array: &dyn Array, target: &DataType) -> Result<ArrayRef> {
        if let (DataType::Binary | DataType::LargeBinary, DataType::Utf8) = (array.data_type(), target) {
            return Ok(Arc::new((self.decode)(self.cast(array, &DataType::Binary)?.as_binary())));
        }
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(array, target, &strictly).map_err(|error| Error::corrupt(error.to_string()))
    }

    fn repeated(&self, value: Option<&Value>, target: &DataType, rows: usize) -> Result<ArrayRef> {
        let one: ArrayRef = match (value, target) {
            (None, _) => return Ok(new_null_array(target, rows)),
            (Some(Value::Integer(value)), DataType::Boolean) => Arc::new(BooleanArray::from(vec![*value != 0])),
            (Some(Value::Integer(value)), DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::from(vec![*value]).with_data_type(target.clone()))
            }
            (Some(Value::Integer(value)), DataType::Date32) => Arc::new(Int32Array::from(vec![*value as i32])),
            (Some(Value::Integer(value)), _) => Arc::new(Int64Array::from(vec![*value as i64])),
            (Some(Value::Float(value)), _) => Arc::new(Float64Array::from(vec![*value])),
            (Some(Value::Bytes(bytes)), DataType::FixedSizeBinary(_)) => {
                Arc::new(FixedSizeBinaryArray::try_from_iter([bytes].into_iter())?)
            }
            (Some(Value::Bytes(bytes)), _) => Arc::new(LargeBinaryArray::from_iter_values([bytes])),
        };
        Ok(take(&self.cast(&one, target)?, &UInt32Array::from_value(0, rows), None)?)
    }
}

/// Iceberg's promotions, and the ways in which other writers store the same values.
pub(super) fn is_lossless(stored: &DataType, target: &DataType) -> bool {
    use DataType as T;
    match (stored, target) {
        (T::Int8 | T::Int16 | T::UInt8 | T::UInt16, T::Int32 | T::Int64) | (T::Int32 | T::UInt32, T::Int64) => true,
        (T::Float32, T::Float64) => true,
        (T::Binary | T::LargeBinary | T::Utf8, T::Binary | T::LargeBinary | T::Utf8) => true,
        (T::Date32, T::Timestamp(_, None)) | (T::Time32(_), T::Time64(TimeUnit::Microsecond)) => true,
        (T::Decimal128(digits, scale), T::Decimal128(more, same)) => digits <= more && scale == same,
        (T::Timestamp(coarse, _), T::Timestamp(fine, _)) => coarse <= fine,
        _ => false,
    }
}
