//! What lies inside arrays and maps.

use std::sync::Arc;

use ::iceberg::{
    arrow::type_to_arrow_type,
    spec::{NestedField, Type},
};
use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt32Array},
    compute::{kernels::cmp, take},
    datatypes::{DataType, Int64Type},
};

use super::{
    binder::Binder,
    compare::common_type,
    error::{bad_value, invalid, refuse},
    field::{as_spark_reads, struct_field},
    typed::Typed,
    types::type_name,
};
use crate::Result;

/// The positions of each row's elements among all elements. `None` for a NULL row.
fn spans(array: &ArrayRef) -> impl Iterator<Item = Option<std::ops::Range<u32>>> {
    let offsets = array.as_map_opt().map_or_else(|| array.as_list::<i32>().value_offsets(), |map| map.value_offsets());
    let ends = offsets.iter().zip(offsets.iter().skip(1)).enumerate();
    ends.map(|(row, (start, end))| array.is_valid(row).then_some(*start as u32..*end as u32))
}

pub(crate) fn size(value: &Typed) -> Result<Typed> {
    if !matches!(value.nested, Some(Type::List(_) | Type::Map(_))) {
        return Err(invalid(format!("size takes an ARRAY or a MAP, not {}", type_name(&value.kind))));
    }
    Typed::call("size", [value], DataType::Int32, |[array]| {
        Ok(Arc::new(spans(array).map(|span| Some(span?.len() as i32)).collect::<Int32Array>()))
    })
}

impl Binder {
    pub(crate) fn subscript(&self, value: &Typed, index: &Typed) -> Result<Typed> {
        match (&value.nested, index.as_text()) {
            (Some(Type::Struct(_)), Some(name)) => struct_field(value, name),
            (Some(Type::List(list)), _) if index.kind.is_integer() => {
                let (index, kind) =
                    (self.cast(index, &DataType::Int64)?, type_to_arrow_type(&list.element_field.field_type)?);
                let element = Typed::call("element", [value, &index], kind, |[array, indexes]| {
                    let find = |(span, index): (std::ops::Range<u32>, i64)| {
                        let found = usize::try_from(index).ok().and_then(|index| span.clone().nth(index));
                        found.ok_or_else(|| {
                            bad_value(format!("an array of {} elements has no index {index}", span.len()))
                        })
                    };
                    let rows = spans(array).zip(indexes.as_primitive::<Int64Type>());
                    let found: Result<UInt32Array> =
                        rows.map(|(span, index)| span.zip(index).map(find).transpose()).collect();
                    Ok(take(array.as_list::<i32>().values(), &found?, None)?)
                })?;
                as_spark_reads(element.may_fail(), &list.element_field, false)
            }
            (Some(Type::Map(map)), _) => {
                let (name, key) = self.sought(index, &map.key_field)?;
                let kind = type_to_arrow_type(&map.value_field.field_type)?;
                let found = Typed::call(format!("value_at {name}"), [value], kind, move |[array]| {
                    let is_key = cmp::eq(array.as_map().keys(), &arrow::array::Scalar::new(&key))?;
                    let found = spans(array).map(|span| span?.find(|entry| is_key.value(*entry as usize)));
                    Ok(take(array.as_map().values(), &found.collect::<UInt32Array>(), None)?)
                })?;
                as_spark_reads(found, &map.value_field, false)
            }
            _ => refuse(format!("a subscript of type {} on {}", type_name(&index.kind), type_name(&value.kind))),
        }
    }

    pub(crate) fn array_contains(&self, value: &Typed, element: &Typed) -> Result<Typed> {
        let Some(Type::List(list)) = &value.nested else {
            return Err(invalid(format!("array_contains takes an ARRAY, not {}", type_name(&value.kind))));
        };
        let (name, element) = self.sought(element, &list.element_field)?;
        Typed::call(format!("array_contains {name}"), [value], DataType::Boolean, move |[array]| {
            let equal = cmp::eq(array.as_list::<i32>().values(), &arrow::array::Scalar::new(&element))?;
            let contains = spans(array).map(|span| {
                let results = equal.slice(span.as_ref()?.start as usize, span?.len());
                Some(results.true_count() > 0).filter(|found| *found || results.null_count() == 0)
            });
            Ok(Arc::new(contains.collect::<BooleanArray>()))
        })
    }

    /// A constant to look for among a map's keys or an array's elements, by name and as an array of one.
    fn sought(&self, constant: &Typed, among: &NestedField) -> Result<(String, ArrayRef)> {
        let kind = type_to_arrow_type(&among.field_type)?;
        let fits = constant.kind == kind || (constant.kind.is_integer() && common_type(&constant.kind, &kind)? == kind);
        if fits
            && !kind.is_floating()
            && let Some(value) = self.cast(constant, &kind)?.as_constant().filter(|value| !value.is_null())
        {
            return Ok((format!("{value:?}"), value.to_array()?));
        }
        refuse(format!(
            "looking among values of type {} for anything but a constant of that exact type",
            type_name(&kind)
        ))
    }
}
