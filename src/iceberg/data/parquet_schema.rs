//! The Parquet schema that Iceberg's specification prescribes. Arrow's own differs for UUIDs and decimals.

use std::{collections::HashSet, sync::Arc};

use ::iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};
use parquet::{
    basic::{EdgeInterpolationAlgorithm as Edges, LogicalType, Repetition, TimeUnit, Type as Physical},
    errors::{ParquetError, Result},
    schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node, TypePtr},
};

use super::variant::PARTS;
use crate::{
    Error,
    iceberg::{Metadata, escape, metadata::Opaque},
};

const DEFAULT_CRS: &str = "OGC:CRS84";

pub(super) fn parquet_schema(metadata: &Metadata, columns: &[NestedFieldRef]) -> crate::Result<SchemaDescriptor> {
    let root = nodes(metadata, columns).and_then(|nodes| Node::group_type_builder("table").with_fields(nodes).build());
    let root = root.map_err(|error| {
        let cause = if let ParquetError::General(cause) = error { cause } else { error.to_string() };
        Error::unsupported(format!("the table's files cannot be rewritten as Parquet: {cause}"))
            .advise("Set write.delete.mode to merge-on-read, or drop that column")
    })?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

/// The parts of a variant have none.
pub(super) fn id_of(column: &ColumnDescriptor) -> Option<i32> {
    let info = column.self_type().get_basic_info();
    info.has_id().then(|| info.id())
}

/// Leaves out the columns and the fields of structs whose type is `unknown`.
pub(super) fn without_unknowns(metadata: &Metadata, fields: &[NestedFieldRef]) -> Vec<NestedFieldRef> {
    let known = fields.iter().filter(|field| metadata.opaque_type(field.id) != Some(&Opaque::Unknown));
    known.map(|field| without_unknowns_inside(metadata, field)).collect()
}

fn without_unknowns_inside(metadata: &Metadata, field: &NestedFieldRef) -> NestedFieldRef {
    let inside = |inner| without_unknowns_inside(metadata, inner);
    let kind = match &*field.field_type {
        Type::Struct(inner) => Type::Struct(StructType::new(without_unknowns(metadata, inner.fields()))),
        Type::List(list) => Type::List(ListType::new(inside(&list.element_field))),
        Type::Map(map) => Type::Map(MapType::new(inside(&map.key_field), inside(&map.value_field))),
        Type::Primitive(_) | Type::Variant(_) => return field.clone(),
    };
    Arc::new(NestedField { field_type: Box::new(kind), ..NestedField::clone(field) })
}

fn nodes(metadata: &Metadata, fields: &[NestedFieldRef]) -> Result<Vec<TypePtr>> {
    let mut taken = HashSet::new();
    let nodes = fields.iter().map(|field| {
        let mut name = escape::for_parquet(&field.name);
        // `a.b` and `a_x2Eb` are escaped alike, and Java tells a file's columns apart by name.
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        node(metadata, field, &name).map(Arc::new)
    });
    nodes.collect()
}

fn node(metadata: &Metadata, field: &NestedField, name: &str) -> Result<Node> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = Node::group_type_builder(name).with_repetition(repetition).with_id(Some(field.id));
    let repeated = |name: &str, fields: &[NestedFieldRef]| -> Result<Vec<TypePtr>> {
        let inner = Node::group_type_builder(name).with_repetition(Repetition::REPEATED);
        Ok(vec![Arc::new(inner.with_fields(nodes(metadata, fields)?).build()?)])
    };
    let unfit = |why: &str| {
        let name = metadata.current_schema().name_by_field_id(field.id).unwrap_or(name);
        ParquetError::General(format!("{name} {why}"))
    };
    match &*field.field_type {
        Type::Struct(inner) if inner.fields().is_empty() => Err(unfit("is a struct without a field of a known type")),
        Type::Struct(inner) => group.with_fields(nodes(metadata, inner.fields())?).build(),
        Type::List(list) => {
            let elements = repeated("list", std::slice::from_ref(&list.element_field))?;
            group.with_logical_type(Some(LogicalType::List)).with_fields(elements).build()
        }
        Type::Map(map) => {
            let pairs = repeated("key_value", &[map.key_field.clone(), map.value_field.clone()])?;
            group.with_logical_type(Some(LogicalType::Map)).with_fields(pairs).build()
        }
        Type::Primitive(kind) => {
            let (physical, length, mut logical) = leaf(kind);
            if let Some(opaque) = metadata.opaque_type(field.id) {
                logical = Some(shape(opaque).ok_or_else(|| unfit("has a type that Parquet cannot hold there"))?);
            }
            let mut builder = Node::primitive_type_builder(name, physical).with_length(length);
            if let Some(LogicalType::Decimal { precision, scale }) = logical {
                builder = builder.with_precision(precision).with_scale(scale);
            }
            builder.with_logical_type(logical).with_repetition(repetition).with_id(Some(field.id)).build()
        }
        Type::Variant(_) => {
            let part =
                |name| Node::primitive_type_builder(name, Physical::BYTE_ARRAY).with_repetition(Repetition::REQUIRED);
            let parts = PARTS.into_iter().map(|name| part(name).build().map(Arc::new)).collect::<Result<_>>()?;
            group
                .with_logical_type(Some(LogicalType::Variant { specification_version: Some(1) }))
                .with_fields(parts)
                .build()
        }
    }
}

fn shape(opaque: &Opaque) -> Option<LogicalType> {
    let named = |crs: &Option<String>| Some(crs.as_deref().unwrap_or(DEFAULT_CRS).to_owned());
    match opaque {
        Opaque::Geometry { crs } => Some(LogicalType::Geometry { crs: named(crs) }),
        Opaque::Geography { crs, algorithm } => {
            let algorithm = match algorithm.as_deref().unwrap_or("spherical").to_ascii_lowercase().as_str() {
                "spherical" => Edges::SPHERICAL,
                "vincenty" => Edges::VINCENTY,
                "thomas" => Edges::THOMAS,
                "andoyer" => Edges::ANDOYER,
                "karney" => Edges::KARNEY,
                _ => return None,
            };
            Some(LogicalType::Geography { crs: named(crs), algorithm: Some(algorithm) })
        }
        Opaque::Unknown | Opaque::Other(_) => None,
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
