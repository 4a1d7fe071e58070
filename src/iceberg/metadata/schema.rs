//! A schema as Java's `SchemaParser` reads it, restated with the types that the `iceberg` crate has.

use std::collections::{HashMap, HashSet};

use ::iceberg::spec::{
    ListType, Literal, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType, Type, VariantType,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::{each, missing, optional, present, required};
use crate::{Error, Result};

/// A column's type, where the crate's schema has only `binary` in its place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Opaque {
    Unknown,
    Geometry {
        crs: Option<String>,
    },
    Geography {
        crs: Option<String>,
        algorithm: Option<String>,
    },
    /// A type, or a default value of one, that we do not know at all. The text is for messages.
    Other(String),
}

/// By field id.
pub(super) type OpaqueTypes = HashMap<i32, Opaque>;

pub(super) struct ReadSchema {
    pub schema: Schema,
    pub opaque: OpaqueTypes,
    /// For the crate's parser, since its writer panics on some default values.
    pub restated: Value,
}

pub(super) fn read(written: &Value) -> Result<ReadSchema> {
    let (id, mut reader) = (optional(written, "schema-id")?.unwrap_or(0), Reader::default());
    let fields = reader.fields(written)?;
    let with_keys = |keys: Vec<i32>| {
        let builder = Schema::builder().with_schema_id(id).with_fields(fields.fields().iter().cloned());
        builder.with_identifier_field_ids(keys).build().map_err(|error| Error::corrupt(error.message()))
    };
    // Nothing here depends on the identifier fields, so doubtful ones are passed over.
    let keys = present(written, "identifier-field-ids").and_then(|keys| Vec::deserialize(keys).ok());
    let schema = with_keys(keys.unwrap_or_default()).or_else(|_| with_keys(Vec::new()))?;
    let keys: Vec<i32> = schema.identifier_field_ids().collect();
    let fields = reader.restate_fields(&fields);
    let restated = json!({"type": "struct", "schema-id": id, "identifier-field-ids": keys, "fields": fields});
    Ok(ReadSchema { schema, opaque: reader.opaque, restated })
}

/// The fields, and all that lie inside them.
pub(crate) fn with_inner(fields: &[NestedFieldRef]) -> Vec<&NestedFieldRef> {
    let mut all = Vec::new();
    let mut waiting: Vec<_> = fields.iter().collect();
    while let Some(field) = waiting.pop() {
        all.push(field);
        match &*field.field_type {
            Type::Struct(inner) => waiting.extend(inner.fields()),
            Type::List(list) => waiting.push(&list.element_field),
            Type::Map(map) => waiting.extend([&map.key_field, &map.value_field]),
            Type::Primitive(_) | Type::Variant(_) => {}
        }
    }
    all
}

const STAND_IN: Type = Type::Primitive(PrimitiveType::Binary);

#[derive(Default)]
struct Reader {
    opaque: OpaqueTypes,
    /// By field id and key.
    defaults: HashMap<(i32, &'static str), Value>,
    ids: HashSet<i32>,
}

impl Reader {
    fn fields(&mut self, parent: &Value) -> Result<StructType> {
        present(parent, "fields").ok_or_else(|| missing("fields"))?;
        Ok(StructType::new(each(parent, "fields", |field| Ok(self.field(field)?.into()))?))
    }

    fn field(&mut self, written: &Value) -> Result<NestedField> {
        let name = required(written, "name")?;
        let mut field = self.member(written, name, ["id", "type"], required(written, "required")?)?;
        field.doc = written["doc"].as_str().map(str::to_owned);
        field.write_default = self.default_of(&field, written, "write-default");
        field.initial_default = self.default_of(&field, written, "initial-default");
        // To drop a default that we cannot read would turn old rows to NULL in a rewrite.
        if let (Some(default), None) = (present(written, "initial-default"), &field.initial_default) {
            let kind = written["type"].as_str().or(written["type"]["type"].as_str()).unwrap_or_default();
            self.opaque.insert(field.id, Opaque::Other(format!("{kind} with the default {default}")));
            self.defaults.remove(&(field.id, "write-default"));
            field = NestedField::new(field.id, name, STAND_IN, field.required);
        }
        Ok(field)
    }

    fn default_of(&mut self, field: &NestedField, written: &Value, key: &'static str) -> Option<Literal> {
        let value = present(written, key).filter(|_| !self.opaque.contains_key(&field.id))?;
        let value = plain_default(value, &field.field_type)?;
        let literal = Literal::try_from_json(value.clone(), &field.field_type).ok()??;
        self.defaults.insert((field.id, key), value);
        Some(literal)
    }

    /// A struct's field, a list's element, or a map's key or value.
    fn member(&mut self, parent: &Value, name: &str, [id, kind]: [&str; 2], is_required: bool) -> Result<NestedField> {
        let (id, written) = (required(parent, id)?, present(parent, kind).ok_or_else(|| missing(kind))?);
        if !self.ids.insert(id) {
            return Err(Error::corrupt(format!("two fields have the id {id}")));
        }
        let kind = match (written.as_str(), written["type"].as_str()) {
            (Some(name), _) => named_type(name),
            (_, Some("struct")) => Ok(Type::Struct(self.fields(written)?)),
            (_, Some("list")) => {
                let is_required = required(written, "element-required")?;
                let element = self.member(written, "element", ["element-id", "element"], is_required)?;
                Ok(Type::List(ListType::new(element.into())))
            }
            (_, Some("map")) => {
                let key = self.member(written, "key", ["key-id", "key"], true)?;
                let value =
                    self.member(written, "value", ["value-id", "value"], required(written, "value-required")?)?;
                Ok(Type::Map(MapType::new(key.into(), value.into())))
            }
            (_, Some(other)) => Err(Opaque::Other(other.to_owned())),
            (None, None) => return Err(Error::corrupt(format!("`{kind}` is not a type"))),
        };
        let is_required = is_required && kind != Err(Opaque::Unknown);
        let kind = kind.unwrap_or_else(|opaque| {
            self.opaque.insert(id, opaque);
            STAND_IN
        });
        Ok(NestedField::new(id, name, kind, is_required))
    }

    fn restate_fields(&self, fields: &StructType) -> Vec<Value> {
        let fields = fields.fields().iter().map(|field| {
            json!({
                "id": field.id, "name": field.name, "required": field.required, "doc": field.doc,
                "type": self.restate(&field.field_type),
                "initial-default": self.defaults.get(&(field.id, "initial-default")),
                "write-default": self.defaults.get(&(field.id, "write-default")),
            })
        });
        fields.collect()
    }

    fn restate(&self, kind: &Type) -> Value {
        match kind {
            Type::Struct(inner) => json!({"type": "struct", "fields": self.restate_fields(inner)}),
            Type::List(ListType { element_field: element }) => json!({
                "type": "list", "element-id": element.id, "element-required": element.required,
                "element": self.restate(&element.field_type),
            }),
            Type::Map(MapType { key_field: key, value_field: value }) => json!({
                "type": "map", "key-id": key.id, "key": self.restate(&key.field_type),
                "value-id": value.id, "value-required": value.required, "value": self.restate(&value.field_type),
            }),
            Type::Primitive(_) | Type::Variant(_) => json!(kind),
        }
    }
}

fn named_type(written: &str) -> Result<Type, Opaque> {
    let other = || Opaque::Other(written.to_owned());
    let (name, rest) = written.split_at(written.find(['(', '[']).unwrap_or(written.len()));
    let inside = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
    let text = |part: &str| Some(part.trim().to_owned()).filter(|part| !part.is_empty());
    let number = |part: &str| part.trim().parse::<u32>().ok().filter(|number| i32::try_from(*number).is_ok());
    let parameters = if rest.is_empty() { Some("") } else { inside('(', ')') };
    let primitive = match (name.trim_end().to_ascii_lowercase().as_str(), parameters) {
        ("unknown", Some("")) => return Err(Opaque::Unknown),
        ("variant", Some("")) => return Ok(Type::Variant(VariantType)),
        ("geometry", Some(crs)) => return Err(Opaque::Geometry { crs: text(crs) }),
        ("geography", Some(parameters)) => {
            let (crs, algorithm) = parameters.split_once(',').unwrap_or((parameters, ""));
            return Err(Opaque::Geography { crs: text(crs), algorithm: text(algorithm) });
        }
        ("fixed", _) => inside('[', ']').and_then(number).map(|size| PrimitiveType::Fixed(size.into())),
        ("decimal", Some(parameters)) => parameters.split_once(',').and_then(|(precision, scale)| {
            let (precision, scale) = (number(precision)?, number(scale)?);
            ((1..=38).contains(&precision) && scale <= 38).then_some(PrimitiveType::Decimal { precision, scale })
        }),
        (name, Some("")) if !name.starts_with("decimal") && !name.starts_with("fixed") => {
            <PrimitiveType as Deserialize>::deserialize(json!(name)).ok()
        }
        _ => None,
    };
    primitive.map(Type::Primitive).ok_or_else(other)
}

/// A default value in the one spelling that the crate reads. `None` if the crate might misread it.
fn plain_default(value: &Value, kind: &Type) -> Option<Value> {
    use PrimitiveType as T;
    let with_seconds = |time: &str| if time.matches(':').count() == 1 { format!("{time}:00") } else { time.to_owned() };
    match (kind, value.as_str()) {
        (Type::Primitive(T::Time | T::Timestamp | T::TimestampNs), Some(text)) => Some(with_seconds(text).into()),
        (Type::Primitive(T::Timestamptz | T::TimestamptzNs), Some(text)) => {
            let local = ["+00:00", "-00:00", "Z"].iter().find_map(|utc| text.strip_suffix(utc))?;
            Some(format!("{}+00:00", with_seconds(local)).into())
        }
        (Type::Primitive(T::Decimal { precision, scale }), Some(text)) => {
            let text = without_exponent(text)?;
            let unsigned = text.strip_prefix('-').unwrap_or(&text);
            let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
            let digits = whole.trim_start_matches('0').len() + *scale as usize;
            let is_plain = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
            (is_plain && fraction.len() <= *scale as usize && digits <= *precision as usize)
                .then(|| text.as_str().into())
        }
        (Type::Primitive(T::Binary | T::Fixed(_)), Some(text)) => text.is_ascii().then(|| value.clone()),
        (Type::Primitive(_), _) => Some(value.clone()),
        (_, _) if value.is_null() => Some(Value::Null),
        (Type::Struct(inner), _) => {
            let given = inner.fields().iter().filter_map(|field| Some((field, present(value, &field.id.to_string())?)));
            let plain =
                given.map(|(field, value)| Some((field.id.to_string(), plain_default(value, &field.field_type)?)));
            value.as_object().and(plain.collect::<Option<_>>().map(Value::Object))
        }
        (Type::List(list), _) => plain_defaults(value, &list.element_field.field_type),
        (Type::Map(map), _) => Some(json!({
            "keys": plain_defaults(&value["keys"], &map.key_field.field_type)?,
            "values": plain_defaults(&value["values"], &map.value_field.field_type)?,
        })),
        (Type::Variant(_), _) => None,
    }
}

/// Java prints a small decimal as `1.5E-9`.
fn without_exponent(text: &str) -> Option<String> {
    let Some((digits, exponent)) = text.split_once("E-") else { return Some(text.to_owned()) };
    let (sign, digits) = digits.strip_prefix('-').map_or(("", digits), |digits| ("-", digits));
    let zeros = "0".repeat(exponent.parse::<u8>().ok()?.checked_sub(1)?.into());
    (digits.find('.').unwrap_or(digits.len()) == 1).then(|| format!("{sign}0.{zeros}{}", digits.replacen('.', "", 1)))
}

fn plain_defaults(values: &Value, kind: &Type) -> Option<Value> {
    values.as_array()?.iter().map(|value| plain_default(value, kind)).collect()
}
