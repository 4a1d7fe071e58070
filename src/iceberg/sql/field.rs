//! An Iceberg column, or a field of a struct, as Spark sees it.

use std::sync::Arc;

use ::iceberg::{
    arrow::type_to_arrow_type,
    spec::{NestedField, PrimitiveType, Type},
};
use arrow::{
    array::{AsArray, StringArray},
    compute::{cast, is_null, nullif},
    datatypes::DataType,
};

use super::{
    error::{invalid, refuse},
    syntax::{only_match, same_name},
    typed::Typed,
    types::type_name,
};
use crate::{Result, error::did_you_mean};

/// Spark has no UUID or fixed type: it reads them as STRING and BINARY.
pub(crate) fn as_spark_reads(mut stored: Typed, field: &NestedField, of_target: bool) -> Result<Typed> {
    match &*field.field_type {
        Type::Primitive(PrimitiveType::Uuid) => Typed::call("uuid_text", [&stored], DataType::Utf8, |[array]| {
            let text = |bytes| uuid::Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
            Ok(Arc::new(array.as_fixed_size_binary().iter().map(|bytes| text(bytes?)).collect::<StringArray>()))
        }),
        Type::Primitive(PrimitiveType::Fixed(_)) => {
            Typed::call("to_binary", [&stored], DataType::LargeBinary, |[array]| {
                Ok(cast(array, &DataType::LargeBinary)?)
            })
        }
        kind => {
            stored.field = of_target.then_some(field.id);
            stored.nested = kind.is_nested().then(|| kind.clone());
            Ok(stored)
        }
    }
}

pub(crate) fn struct_field(value: &Typed, name: &str) -> Result<Typed> {
    let Some(Type::Struct(inner)) = &value.nested else {
        return match value.nested {
            Some(_) => refuse(format!("`.{name}` on {}", type_name(&value.kind))),
            None => Err(invalid(format!("{} has no field `{name}`", type_name(&value.kind)))),
        };
    };
    let matching = inner.fields().iter().enumerate().filter(|(_, field)| same_name(&field.name, name));
    let Some((position, field)) = only_match(matching, name)? else {
        let advice = did_you_mean(name, inner.fields().iter().map(|field| field.name.as_str()));
        return Err(invalid(format!("the struct has no field `{name}`{advice}")));
    };
    let stored =
        Typed::call(format!("field_{position}"), [value], type_to_arrow_type(&field.field_type)?, move |[array]| {
            Ok(nullif(array.as_struct().column(position), &is_null(array)?)?)
        })?;
    as_spark_reads(stored, field, value.field.is_some())
}
