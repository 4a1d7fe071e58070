//! Partition specs with their types, and partition values in Avro.

use ::iceberg::spec::{FieldSummary, PartitionSpecRef, PrimitiveType, Transform, Type};
use apache_avro::types::Value as Avro;
use serde_json::{Value as Json, json};

use super::avro::{Column, Record};
use crate::{
    Error, Result,
    iceberg::{Metadata, escape, uuid_order, value::Value},
};

/// Equal for the files of one partition.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub spec_id: i32,
    /// One for each field of the spec.
    pub values: Vec<Option<Value>>,
}

#[derive(Debug, Clone)]
pub struct PartitionField {
    pub id: i32,
    pub source_id: i32,
    pub transform: Transform,
    pub source_type: PrimitiveType,
    /// The type of the transform's result.
    pub kind: PrimitiveType,
    name: String,
}

#[derive(Debug, Clone)]
pub struct Spec {
    pub declared: PartitionSpecRef,
    pub fields: Vec<PartitionField>,
}

impl Spec {
    pub fn of(metadata: &Metadata, id: i32) -> Result<Self> {
        let declared = metadata.partition_spec_by_id(id).cloned();
        let declared = declared.ok_or_else(|| Error::corrupt(format!("the table has no partition spec {id}")))?;
        let fields = declared.fields().iter().map(|field| {
            let source = metadata.field(field.source_id).and_then(|source| source.field_type.as_primitive_type());
            let source_type = match (source, field.transform) {
                (_, Transform::Unknown) | (None, _) => Err(Error::unsupported(format!(
                    "the partition field {} has an unknown transform or source column",
                    field.name
                ))),
                (Some(source), _) => Ok(source.clone()),
            }?;
            let result = field.transform.result_type(&Type::Primitive(source_type.clone()))?;
            Ok(PartitionField {
                id: field.field_id,
                source_id: field.source_id,
                transform: field.transform,
                kind: result.as_primitive_type().unwrap_or(&source_type).clone(),
                source_type,
                name: field.name.clone(),
            })
        });
        Ok(Self { fields: fields.collect::<Result<_>>()?, declared })
    }

    pub(super) fn read(&self, mut record: Record<'_>) -> Result<Partition> {
        let values = self.fields.iter().map(|field| {
            let wrong = || Error::corrupt(format!("the partition field {} is missing or of another type", field.name));
            if !record.has(field.id) && field.transform != Transform::Void {
                return Err(wrong());
            }
            record.take(field.id).map(|value| from_avro(value, &field.kind).ok_or_else(wrong)).transpose()
        });
        Ok(Partition { spec_id: self.declared.spec_id(), values: values.collect::<Result<_>>()? })
    }

    pub(super) fn columns(&self) -> Vec<Column<Partition>> {
        let columns = self.fields.iter().enumerate().map(|(position, field)| {
            let kind = field.kind.clone();
            Column::optional(
                field.id,
                &escape::for_avro(&field.name),
                avro_type(field),
                move |partition: &Partition| {
                    partition.values.get(position)?.as_ref().map(|value| to_avro(value, &kind))
                },
            )
        });
        columns.collect()
    }

    /// What a manifest list says about the partitions of one manifest.
    pub(super) fn summarize<'a>(&self, partitions: impl Iterator<Item = &'a Partition> + Clone) -> Vec<FieldSummary> {
        let summaries = self.fields.iter().enumerate().map(|(position, field)| {
            let values = partitions.clone().map(|partition| partition.values.get(position).and_then(Option::as_ref));
            let ordinary = values.clone().flatten().filter(|value| !value.is_nan());
            let order = |value: &&'a Value| (uuid_bytes(field, value).and_then(uuid_order::as_java_orders), *value);
            FieldSummary {
                contains_null: values.clone().any(|value| value.is_none()),
                contains_nan: Some(values.flatten().any(Value::is_nan)),
                lower_bound: ordinary.clone().min_by_key(order).map(|value| value.encode(&field.kind).into()),
                upper_bound: ordinary.max_by_key(order).map(|value| value.encode(&field.kind).into()),
            }
        });
        summaries.collect()
    }

    /// A manifest's summaries hold for every reader only if its partitions all give the same here.
    pub(crate) fn uuid_signs(&self, partition: &Partition) -> Vec<(bool, bool)> {
        let values = self.fields.iter().zip(&partition.values);
        let uuids = values.filter(|(field, _)| field.kind == PrimitiveType::Uuid);
        uuids
            .map(|(field, value)| uuid_order::signs(uuid_bytes(field, value.as_ref()?)?))
            .map(Option::unwrap_or_default)
            .collect()
    }
}

fn uuid_bytes<'a>(field: &PartitionField, value: &'a Value) -> Option<&'a [u8]> {
    match value {
        Value::Bytes(bytes) if field.kind == PrimitiveType::Uuid => Some(bytes),
        _ => None,
    }
}

fn from_avro(value: Avro, kind: &PrimitiveType) -> Option<Value> {
    match value {
        Avro::Boolean(value) => Value::decode(&[value.into()], kind),
        Avro::Int(value) => Value::decode(&value.to_le_bytes(), kind),
        Avro::Long(value) => Value::decode(&value.to_le_bytes(), kind),
        Avro::Float(value) => Value::decode(&value.to_le_bytes(), kind),
        Avro::Double(value) => Value::decode(&value.to_le_bytes(), kind),
        Avro::String(text) if *kind == PrimitiveType::String => Some(Value::Bytes(text.into_bytes())),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => Value::decode(&bytes, kind),
        _ => None,
    }
}

fn decimal_size(precision: u32) -> usize {
    Type::decimal_required_bytes(precision).map_or(16, |size| size as usize)
}

fn to_avro(value: &Value, kind: &PrimitiveType) -> Avro {
    match (value, kind) {
        (Value::Integer(value), PrimitiveType::Boolean) => Avro::Boolean(*value != 0),
        (Value::Integer(value), PrimitiveType::Int | PrimitiveType::Date) => Avro::Int(*value as i32),
        (Value::Integer(value), PrimitiveType::Decimal { precision, .. }) => {
            let size = decimal_size(*precision);
            Avro::Fixed(size, value.to_be_bytes().into_iter().skip(16_usize.saturating_sub(size)).collect())
        }
        (Value::Integer(value), _) => Avro::Long(*value as i64),
        (Value::Float(value), PrimitiveType::Float) => Avro::Float(*value as f32),
        (Value::Float(value), _) => Avro::Double(*value),
        (Value::Bytes(bytes), PrimitiveType::String) => Avro::String(String::from_utf8_lossy(bytes).into_owned()),
        (Value::Bytes(bytes), PrimitiveType::Binary) => Avro::Bytes(bytes.clone()),
        (Value::Bytes(bytes), _) => Avro::Fixed(bytes.len(), bytes.clone()),
    }
}

fn avro_type(field: &PartitionField) -> Json {
    let name = format!("fixed_of_{}", field.id);
    let instant = |unit: &str, utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": utc});
    match field.kind {
        PrimitiveType::Boolean => json!("boolean"),
        PrimitiveType::Int => json!("int"),
        PrimitiveType::Long => json!("long"),
        PrimitiveType::Float => json!("float"),
        PrimitiveType::Double => json!("double"),
        PrimitiveType::String => json!("string"),
        PrimitiveType::Binary => json!("bytes"),
        PrimitiveType::Date => json!({"type": "int", "logicalType": "date"}),
        PrimitiveType::Time => json!({"type": "long", "logicalType": "time-micros"}),
        PrimitiveType::Timestamp => instant("timestamp-micros", false),
        PrimitiveType::Timestamptz => instant("timestamp-micros", true),
        PrimitiveType::TimestampNs => instant("timestamp-nanos", false),
        PrimitiveType::TimestamptzNs => instant("timestamp-nanos", true),
        PrimitiveType::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        PrimitiveType::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        PrimitiveType::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_size(precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
    }
}
