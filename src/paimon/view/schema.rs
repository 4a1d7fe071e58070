//! Paimon schemas as Iceberg schemas. Java Paimon rebuilds a view whose schemas differ from its own conversion.

use serde::Deserialize;
use serde_json::{Value, json};

use super::metadata::{FIRST_PARTITION_FIELD_ID, Metadata};
use crate::{
    Error, Result,
    paimon::format::{
        row::KeyType,
        schema::{Schema, SchemaField},
    },
};

/// Paimon has no ids for the parts of lists and maps. It derives them from the column's id and their depth.
const NESTED_ID_BASE: i64 = i32::MAX as i64 / 4;
const NESTED_IDS_PER_COLUMN: i64 = 1024;

/// Adds the schemas that the metadata lacks, and makes the last of `schemas` the current one.
pub(crate) fn update(metadata: &mut Metadata, schemas: &[Schema]) -> Result<()> {
    for schema in schemas {
        let converted = convert(schema, metadata.format_version);
        match (metadata.schemas.iter_mut().find(|known| known["schema-id"] == schema.id), converted) {
            // Rolling back a schema lets its id be used again.
            (Some(known), Ok(converted)) if outline(known) != outline(&converted) => *known = converted,
            (Some(_), _) => {}
            (None, converted) => metadata.schemas.push(converted?),
        }
        metadata.current_schema_id = schema.id;
        metadata.last_column_id = schema.fields.iter().map(|field| field.id).fold(metadata.last_column_id, i64::max);
    }
    Ok(())
}

fn outline(schema: &Value) -> Vec<(&Value, &Value, Option<&str>)> {
    let fields = schema["fields"].as_array().into_iter().flatten();
    fields.map(|field| (&field["id"], &field["name"], field["type"].as_str())).collect()
}

/// The fields of the one partition spec.
pub(crate) fn spec_fields(schema: &Schema) -> Value {
    let field = |(id, key): (i64, &String)| {
        let source = schema.fields.iter().find(|field| field.name == *key).map(|field| field.id);
        json!({"name": key, "transform": "identity", "source-id": source, "field-id": id})
    };
    (FIRST_PARTITION_FIELD_ID..).zip(&schema.partition_keys).map(field).collect()
}

fn convert(schema: &Schema, format_version: i64) -> Result<Value> {
    let column = |column: &SchemaField| {
        field(column, format_version).ok_or_else(|| {
            Error::unsupported(format!(
                "the column {} of schema {} has the type {}, which Lakeside cannot publish in Iceberg format version \
                 {format_version}; run this procedure with Paimon's own connector",
                column.name, schema.id, column.data_type
            ))
        })
    };
    let fields = schema.fields.iter().map(column).collect::<Result<Value>>()?;
    Ok(json!({"type": "struct", "schema-id": schema.id, "fields": fields}))
}

fn field(field: &SchemaField, version: i64) -> Option<Value> {
    let converted = data_type(&field.data_type, i32::try_from(field.id).ok()?.into(), 1, version)?;
    let required = is_required(&field.data_type);
    let mut json = json!({"id": field.id, "name": field.name, "required": required, "type": converted});
    json.as_object_mut()?.extend(field.description.clone().map(|doc| ("doc".to_owned(), doc.into())));
    Some(json)
}

/// A type's SQL text, which for a nested type is only its kind.
fn sql(data_type: &Value) -> &str {
    data_type.as_str().or(data_type["type"].as_str()).unwrap_or_default()
}

fn is_required(data_type: &Value) -> bool {
    sql(data_type).ends_with("NOT NULL")
}

fn data_type(paimon: &Value, column: i64, depth: i64, version: i64) -> Option<Value> {
    let offset = column * NESTED_IDS_PER_COLUMN + depth;
    let part = |name: &str| data_type(&paimon[name], column, depth + 1, version);
    let map = |key, value, required| {
        json!({"type": "map", "key-id": NESTED_ID_BASE - offset, "key": key,
               "value-id": NESTED_ID_BASE + offset, "value-required": required, "value": value})
    };
    Some(match sql(paimon).split(' ').next()? {
        "ARRAY" => json!({"type": "list", "element-id": NESTED_ID_BASE + offset,
                          "element-required": is_required(&paimon["element"]), "element": part("element")?}),
        "MAP" => map(part("key")?, part("value")?, is_required(&paimon["value"])),
        "MULTISET" => map(part("element")?, "int".into(), true),
        "ROW" => {
            let fields = Vec::<SchemaField>::deserialize(&paimon["fields"]).ok()?;
            let fields = fields.iter().map(|inner| field(inner, version)).collect::<Option<Value>>()?;
            json!({"type": "struct", "fields": fields})
        }
        "VARIANT" if version >= 3 => "variant".into(),
        _ => primitive(KeyType::parse(paimon.as_str()?)?)?.into(),
    })
}

fn primitive(key: KeyType) -> Option<String> {
    let name = match key {
        KeyType::Boolean => "boolean",
        KeyType::Integer(8) => "long",
        KeyType::Integer(_) => "int",
        KeyType::Float => "float",
        KeyType::Double => "double",
        KeyType::Decimal { precision, scale } => return Some(format!("decimal({precision}, {scale})")),
        KeyType::Text => "string",
        KeyType::Binary => "binary",
        KeyType::Date => "date",
        KeyType::Time { precision: ..=3 } => "time",
        KeyType::Timestamp { precision: 3..=6, zoned: false } => "timestamp",
        KeyType::Timestamp { precision: 3..=6, zoned: true } => "timestamptz",
        KeyType::Time { .. } | KeyType::Timestamp { .. } => return None,
    };
    Some(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(data_type: Value, version: i64) -> Result<Value> {
        let schema = json!({"id": 0, "fields": [{"id": 2, "name": "c", "type": data_type}],
                            "partitionKeys": [], "primaryKeys": [], "options": {}});
        convert(&Schema::deserialize(schema).unwrap(), version).map(|schema| schema["fields"][0].clone())
    }

    #[test]
    fn nested_ids_follow_the_column_and_the_depth() {
        let map = json!({"type": "MAP NOT NULL", "key": "STRING", "value": "INT NOT NULL"});
        let expected = json!({"type": "list", "element-id": 536_872_960, "element-required": true, "element": {
            "type": "map", "key-id": 536_868_861, "key": "string",
            "value-id": 536_872_961, "value-required": true, "value": "int"}});
        assert_eq!(column(json!({"type": "ARRAY", "element": map}), 2).unwrap()["type"], expected);
    }

    #[test]
    fn types_that_iceberg_lacks_are_refused() {
        for data_type in ["TIMESTAMP(0)", "TIME(6)", "VARIANT", "BLOB"] {
            assert!(column(data_type.into(), 2).unwrap_err().message.contains(data_type));
        }
        assert_eq!(column("VARIANT".into(), 3).unwrap()["type"], "variant");
    }
}
