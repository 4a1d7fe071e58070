//! A writer's schema, reduced to what decoding needs.

use std::collections::HashMap;

use serde_json::Value;

use super::{Malformed, names::check_names};

/// Named types can refer to each other, so a short schema could expand without bound.
const MAX_NODES: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shape {
    Null,
    /// An int, long or enum.
    Varint,
    /// A string or bytes.
    Bytes,
    Fixed(usize),
    Array(Box<Shape>),
    Union(Vec<Shape>),
    Record(Vec<Field>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
}

impl Shape {
    pub fn parse(json: &[u8]) -> Result<Self, Malformed> {
        let schema = serde_json::from_slice(json).map_err(|_| Malformed("its Avro schema is not JSON"))?;
        check_names(&schema)?;
        Compiler::default().compile(&schema)
    }

    /// The fields of a record, or of the one record in a union.
    pub fn fields(&self) -> Result<&[Field], Malformed> {
        match self {
            Self::Record(fields) => Ok(fields),
            Self::Union(branches) => match &branches[..] {
                [only] | [Self::Null, only] | [only, Self::Null] => only.fields(),
                _ => Err(Malformed("its schema has a union where a record belongs")),
            },
            _ => Err(Malformed("its schema has no record where one belongs")),
        }
    }

    fn nodes(&self) -> usize {
        1 + match self {
            Self::Array(item) => item.nodes(),
            Self::Union(branches) => branches.iter().map(Self::nodes).sum(),
            Self::Record(fields) => fields.iter().map(|field| field.shape.nodes()).sum(),
            _ => 0,
        }
    }

    fn takes_no_bytes(&self) -> bool {
        match self {
            Self::Null | Self::Fixed(0) => true,
            Self::Record(fields) => fields.iter().all(|field| field.shape.takes_no_bytes()),
            _ => false,
        }
    }
}

/// Pairs each field of a record with the slot that its name selects, if any. The first `required` names must occur.
pub fn select<'s, Slot: Copy>(
    record: &'s Shape,
    slots: &[(&str, Slot)],
    required: usize,
) -> Result<Vec<(Option<Slot>, &'s Shape)>, Malformed> {
    let fields = record.fields()?;
    if !slots.iter().take(required).all(|(name, _)| fields.iter().any(|field| field.name == *name)) {
        return Err(Malformed("its schema lacks a field that this kind of file always has"));
    }
    let slot = |field: &Field| slots.iter().find(|(name, _)| *name == field.name).map(|(_, slot)| *slot);
    Ok(fields.iter().map(|field| (slot(field), &field.shape)).collect())
}

#[derive(Default)]
struct Compiler {
    named: HashMap<String, Shape>,
    nodes: usize,
}

impl Compiler {
    fn compile(&mut self, schema: &Value) -> Result<Shape, Malformed> {
        self.count(1)?;
        match schema {
            Value::String(name) => self.by_name(name),
            Value::Array(branches) => {
                branches.iter().map(|branch| self.compile(branch)).collect::<Result<_, _>>().map(Shape::Union)
            }
            Value::Object(_) => {
                let shape = self.complex(schema)?;
                if let Some(name) = schema["name"].as_str() {
                    self.named.insert(short_name(name).to_owned(), shape.clone());
                }
                Ok(shape)
            }
            _ => Err(INVALID),
        }
    }

    fn complex(&mut self, schema: &Value) -> Result<Shape, Malformed> {
        Ok(match schema["type"].as_str() {
            Some("record") => {
                let field = |field: &Value| {
                    Ok(Field {
                        name: field["name"].as_str().ok_or(INVALID)?.to_owned(),
                        shape: self.compile(&field["type"])?,
                    })
                };
                Shape::Record(schema["fields"].as_array().ok_or(INVALID)?.iter().map(field).collect::<Result<_, _>>()?)
            }
            Some("array") => match self.compile(&schema["items"])? {
                // Nothing in the data would bound the length of such an array.
                item if item.takes_no_bytes() => return Err(INVALID),
                item => Shape::Array(Box::new(item)),
            },
            Some("map") => {
                let key = Field { name: "key".to_owned(), shape: Shape::Bytes };
                let value = Field { name: "value".to_owned(), shape: self.compile(&schema["values"])? };
                Shape::Array(Box::new(Shape::Record(vec![key, value])))
            }
            Some("enum") => Shape::Varint,
            Some("fixed") => {
                Shape::Fixed(schema["size"].as_u64().and_then(|size| size.try_into().ok()).ok_or(INVALID)?)
            }
            _ => self.compile(&schema["type"])?,
        })
    }

    fn by_name(&mut self, name: &str) -> Result<Shape, Malformed> {
        Ok(match name {
            "null" => Shape::Null,
            "boolean" => Shape::Fixed(1),
            "int" | "long" => Shape::Varint,
            "float" => Shape::Fixed(4),
            "double" => Shape::Fixed(8),
            "string" | "bytes" => Shape::Bytes,
            _ => {
                let shape = self.named.get(short_name(name)).ok_or(INVALID)?.clone();
                self.count(shape.nodes())?;
                shape
            }
        })
    }

    fn count(&mut self, nodes: usize) -> Result<(), Malformed> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES { Err(Malformed("its Avro schema has more than 1024 parts")) } else { Ok(()) }
    }
}

const INVALID: Malformed = Malformed("its Avro schema is not valid");

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
