//! A writer's schema with its logical types and field ids, which a [`Shape`](crate::avro::Shape) leaves out.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::Value;

use crate::{Error, Result};

/// Named types can refer to each other, so a short schema could expand without bound.
const MAX_COLUMNS: usize = 100_000;
const MAX_DEPTH: usize = 64;
const MAX_FIXED_BYTES: u64 = 64 << 20;
const MAX_DIGITS: u64 = 38;

#[derive(Debug, Clone)]
pub(crate) struct Column {
    name: Arc<str>,
    id: Option<i32>,
    pub(super) kind: Kind,
    /// Of a column without children. A string is `Binary`, since it may not be UTF-8.
    pub(super) leaf: DataType,
    /// If it is a union of one type, with or without NULL.
    pub(super) branches: Option<Branches>,
    pub children: Vec<Column>,
    /// It is passed over, and reads as NULL.
    pub is_skipped: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Branches {
    pub value: i64,
    pub null: Option<i64>,
}

/// How a value is encoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Bytes,
    /// Floats too.
    Fixed(usize),
    Enum(Arc<[String]>),
    Record,
    List,
    /// Avro's own, or an array of pairs. Its children are the key and the value.
    Map,
    Union,
}

impl Column {
    /// The top-level columns.
    pub(crate) fn parse(json: &[u8]) -> Result<Vec<Self>> {
        let schema = serde_json::from_slice(json).map_err(|_| Error::corrupt("its Avro schema is not JSON"))?;
        match Parser::default().column(&schema, "", 0)? {
            Self { kind: Kind::Record, branches: None, children, .. } => Ok(children),
            _ => Err(Error::unsupported("its Avro rows are not records")),
        }
    }

    fn new(kind: Kind, leaf: DataType) -> Self {
        Self { name: "".into(), id: None, kind, leaf, branches: None, children: Vec::new(), is_skipped: false }
    }

    fn parent(kind: Kind, children: Vec<Self>) -> Self {
        Self { children, ..Self::new(kind, DataType::Null) }
    }

    pub(super) fn record(fields: Vec<Self>) -> Self {
        Self::parent(Kind::Record, fields)
    }

    fn named(self, name: &str, id: &Value) -> Self {
        let id = id.as_i64().and_then(|id| id.try_into().ok()).or_else(|| id.as_str()?.parse().ok());
        Self { name: name.into(), id, ..self }
    }

    /// It has its id where a Parquet file's field has it.
    pub(crate) fn field(&self) -> Field {
        let id = self.id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        let children: Fields = self.children.iter().map(Self::field).collect();
        let kind = match (&self.kind, &children[..]) {
            _ if self.is_skipped => DataType::Null,
            (Kind::Record, _) => DataType::Struct(children),
            (Kind::List, [element]) => DataType::List(element.clone()),
            (Kind::Map, [key, value]) => {
                let pair = vec![Arc::new(Field::clone(key).with_nullable(false)), value.clone()];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            _ => self.leaf.clone(),
        };
        Field::new(&*self.name, kind, true).with_metadata(HashMap::from_iter(id))
    }

    /// Takes the type that a reader wants, where Java reads the stored value as that without a change.
    pub(crate) fn read_as(&mut self, wanted: &DataType) {
        use DataType as T;
        self.leaf = match (&self.leaf, wanted) {
            (T::Timestamp(unit, _), T::Timestamp(_, zone)) => T::Timestamp(*unit, zone.clone()),
            (T::Int64, T::Time64(_) | T::Timestamp(..)) | (T::Int32, T::Date32) => wanted.clone(),
            (T::FixedSizeBinary(_), T::LargeBinary) => T::Binary,
            (_, T::Map(..)) => return self.take_pairs_as_map(),
            _ => return,
        };
    }

    fn take_pairs_as_map(&mut self) {
        if let (Kind::List, [Self { kind: Kind::Record, branches: None, children, .. }]) =
            (&self.kind, &mut self.children[..])
            && children.len() == 2
        {
            (self.children, self.kind) = (std::mem::take(children), Kind::Map);
        }
    }

    /// The number of columns in it, and the levels below it.
    fn size(&self) -> (usize, usize) {
        let sizes = self.children.iter().map(Self::size);
        sizes.fold((1, 0), |(count, depth), (more, deeper)| (count + more, depth.max(deeper + 1)))
    }
}

fn invalid() -> Error {
    Error::corrupt("its Avro schema is not valid")
}

#[derive(Default)]
struct Parser {
    /// By full name.
    named: HashMap<String, Column>,
    columns: usize,
}

impl Parser {
    fn column(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<Column> {
        self.count(1, depth)?;
        match schema {
            Value::String(name) => self.by_name(name, namespace, depth),
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.column(branch, namespace, depth));
                union(branches.collect::<Result<_>>()?)
            }
            Value::Object(_) => self.complex(schema, namespace, depth),
            _ => Err(invalid()),
        }
    }

    fn complex(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<Column> {
        let mut child = |part: &str, name: &str| {
            Ok::<_, Error>(self.column(&schema[part], namespace, depth + 1)?.named(name, &schema[format!("{name}-id")]))
        };
        match schema["type"].as_str() {
            Some("array") => {
                let mut list = Column::parent(Kind::List, vec![child("items", "element")?]);
                if schema["logicalType"] == "map" {
                    list.take_pairs_as_map();
                }
                Ok(list)
            }
            Some("map") => {
                let key = Column::new(Kind::Bytes, DataType::Binary).named("key", &schema["key-id"]);
                Ok(Column::parent(Kind::Map, vec![key, child("values", "value")?]))
            }
            Some("record" | "error" | "enum" | "fixed") => self.definition(schema, namespace, depth),
            _ => Ok(with_logical_type(self.column(&schema["type"], namespace, depth)?, schema)),
        }
    }

    fn definition(&mut self, schema: &Value, namespace: &str, depth: usize) -> Result<Column> {
        let name =
            full_name(schema["name"].as_str().ok_or_else(invalid)?, schema["namespace"].as_str().unwrap_or(namespace));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let each = |part: &str| schema[part].as_array().map(|items| items.iter()).ok_or_else(invalid);
        let column = match schema["type"].as_str() {
            Some("enum") => {
                let symbols = each("symbols")?.map(|symbol| symbol.as_str().map(str::to_owned).ok_or_else(invalid));
                Column::new(Kind::Enum(symbols.collect::<Result<_>>()?), DataType::Binary)
            }
            Some("fixed") => {
                let size = schema["size"].as_u64().filter(|size| *size <= MAX_FIXED_BYTES).ok_or_else(invalid)?;
                with_logical_type(
                    Column::new(Kind::Fixed(size as usize), DataType::FixedSizeBinary(size as i32)),
                    schema,
                )
            }
            _ => {
                let fields = each("fields")?.map(|field| {
                    let name = field["name"].as_str().ok_or_else(invalid)?;
                    Ok(self.column(&field["type"], namespace, depth + 1)?.named(name, &field["field-id"]))
                });
                Column::record(fields.collect::<Result<_>>()?)
            }
        };
        self.named.insert(name, column.clone());
        Ok(column)
    }

    fn by_name(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Column> {
        Ok(match name {
            "null" => Column::new(Kind::Null, DataType::Null),
            "boolean" => Column::new(Kind::Boolean, DataType::Boolean),
            "int" => Column::new(Kind::Int, DataType::Int32),
            "long" => Column::new(Kind::Long, DataType::Int64),
            "float" => Column::new(Kind::Fixed(4), DataType::Float32),
            "double" => Column::new(Kind::Fixed(8), DataType::Float64),
            "string" | "bytes" => Column::new(Kind::Bytes, DataType::Binary),
            _ => {
                let known = self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(name));
                let unknown = || Error::unsupported(format!("its Avro type {name:?} is undefined or contains itself"));
                let column = known.ok_or_else(unknown)?.clone();
                let (columns, levels) = column.size();
                self.count(columns - 1, depth + levels)?;
                column
            }
        })
    }

    fn count(&mut self, columns: usize, depth: usize) -> Result<()> {
        self.columns += columns;
        match self.columns <= MAX_COLUMNS && depth <= MAX_DEPTH {
            true => Ok(()),
            false => Err(Error::unsupported("its Avro schema has over 100,000 parts, or is nested more than 64 deep")),
        }
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn union(mut branches: Vec<Column>) -> Result<Column> {
    if branches.iter().any(|branch| branch.branches.is_some() || branch.kind == Kind::Union) {
        return Err(invalid());
    }
    let null = branches.iter().position(|branch| branch.kind == Kind::Null);
    let (value, null) = match (branches.len(), null) {
        (1, _) => (0, None),
        (2, Some(null)) => (1 - null, Some(null as i64)),
        _ => return Ok(Column::parent(Kind::Union, branches)),
    };
    Ok(Column { branches: Some(Branches { value: value as i64, null }), ..branches.swap_remove(value) })
}

/// Avro has a reader ignore a logical type that it does not know, or that is not valid.
fn with_logical_type(column: Column, schema: &Value) -> Column {
    let name = schema["logicalType"].as_str().unwrap_or_default();
    let leaf = match (&column.leaf, name.strip_prefix("local-").unwrap_or(name)) {
        (DataType::Int32, "date") => DataType::Date32,
        (DataType::Int32, "time-millis") => DataType::Time32(TimeUnit::Millisecond),
        (DataType::Int64, "time-micros") => DataType::Time64(TimeUnit::Microsecond),
        (DataType::Int64, "timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, None),
        (DataType::Int64, "timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, None),
        (DataType::Int64, "timestamp-nanos") => DataType::Timestamp(TimeUnit::Nanosecond, None),
        (DataType::Binary | DataType::FixedSizeBinary(_), "decimal") if !matches!(column.kind, Kind::Enum(_)) => {
            match (schema["precision"].as_u64(), schema["scale"].as_u64().unwrap_or(0)) {
                (Some(precision @ 1..=MAX_DIGITS), scale) if scale <= precision => {
                    DataType::Decimal128(precision as u8, scale as i8)
                }
                _ => return column,
            }
        }
        _ => return column,
    };
    Column { leaf, ..column }
}
