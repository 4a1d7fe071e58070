//! The Parquet schema that Iceberg's specification prescribes. Arrow's own differs for UUIDs and decimals.

use std::{collections::HashSet, sync::Arc};

use ::iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};
use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    errors::{ParquetError, Result},
    schema::types::{SchemaDescriptor, Type as Node, TypePtr},
};

use crate::iceberg::escape;

pub(crate) fn parquet_schema(columns: &[NestedFieldRef]) -> Result<SchemaDescriptor> {
    let root = Node::group_type_builder("table").with_fields(nodes(columns)?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn nodes(fields: &[NestedFieldRef]) -> Result<Vec<TypePtr>> {
    let mut taken = HashSet::new();
    let nodes = fields.iter().map(|field| {
        let mut name = escape::for_parquet(&field.name);
        // `a.b` and `a_x2Eb` are escaped alike, and Java tells a file's columns apart by name.
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        node(field, &name).map(Arc::new)
    });
    nodes.collect()
}

fn node(field: &NestedField, name: &str) -> Result<Node> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = Node::group_type_builder(name).with_repetition(repetition).with_id(Some(field.id));
    let repeated = |name: &str, fields: &[NestedFieldRef]| -> Result<Vec<TypePtr>> {
        let inner = Node::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(nodes(fields)?);
        Ok(vec![Arc::new(inner.build()?)])
    };
    match &*field.field_type {
        Type::Struct(inner) => group.with_fields(nodes(inner.fields())?).build(),
        Type::List(list) => {
            let elements = repeated("list", std::slice::from_ref(&list.element_field))?;
            group.with_logical_type(Some(LogicalType::List)).with_fields(elements).build()
        }
        Type::Map(map) => {
            let pairs = repeated("key_value", &[map.key_field.clone(), map.value_field.clone()])?;
            group.with_logical_type(Some(LogicalType::Map)).with_fields(pairs).build()
        }
        Type::Primitive(kind) => {
            let (physical, length, logical) = leaf(kind);
            let mut builder = Node::primitive_type_builder(name, physical).with_length(length);
            if let Some(LogicalType::Decimal { precision, scale }) = logical {
                builder = builder.with_precision(precision).with_scale(scale);
            }
            builder.with_logical_type(logical).with_repetition(repetition).with_id(Some(field.id)).build()
        }
        Type::Variant(_) => Err(ParquetError::NYI(format!("the column {} is a variant", field.name))),
    }
}

fn leaf(kind: &PrimitiveType) -> (Physical, i32, Option<LogicalType>) {
    const NO_LENGTH: i32 = -1;
    let plain = |physical, logical| (physical, NO_LENGTH, logical);
    let instant = |unit, utc| plain(Physical::INT64, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c: utc, unit }));
    match *kind {
        PrimitiveType::Boolean => plain(Physical::BOOLEAN, None),
        PrimitiveType::Int => plain(Physical::INT32, None),
        PrimitiveType::Long => plain(Physical::INT64, None),
        PrimitiveType::Float => plain(Physical::FLOAT, None),
        PrimitiveType::Double => plain(Physical::DOUBLE, None),
        PrimitiveType::Date => plain(Physical::INT32, Some(LogicalType::Date)),
        PrimitiveType::Time => {
            plain(Physical::INT64, Some(LogicalType::Time { is_adjusted_to_u_t_c: false, unit: TimeUnit::MICROS }))
        }
        PrimitiveType::Timestamp => instant(TimeUnit::MICROS, false),
        PrimitiveType::Timestamptz => instant(TimeUnit::MICROS, true),
        PrimitiveType::TimestampNs => instant(TimeUnit::NANOS, false),
        PrimitiveType::TimestamptzNs => instant(TimeUnit::NANOS, true),
        PrimitiveType::String => plain(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        PrimitiveType::Binary => plain(Physical::BYTE_ARRAY, None),
        PrimitiveType::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, 16, Some(LogicalType::Uuid)),
        PrimitiveType::Fixed(length) => (Physical::FIXED_LEN_BYTE_ARRAY, length as i32, None),
        PrimitiveType::Decimal { precision, scale } => {
            let logical = Some(LogicalType::Decimal { scale: scale as i32, precision: precision as i32 });
            match precision {
                ..=9 => plain(Physical::INT32, logical),
                10..=18 => plain(Physical::INT64, logical),
                _ => {
                    let length = Type::decimal_required_bytes(precision).map_or(16, |length| length as i32);
                    (Physical::FIXED_LEN_BYTE_ARRAY, length, logical)
                }
            }
        }
    }
}
