//! A file's tree of columns, and their types in Arrow.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use bytes::Bytes;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::proto::{self, decode};
use crate::{Error, Result};

const MAX_COLUMNS: usize = 100_000;
const MAX_DEPTH: usize = 64;
const MAX_DIGITS: u32 = 38;

#[derive(Debug, Clone)]
pub(crate) struct Column {
    /// Its place in the file's list of types, by which streams and statistics name it.
    pub number: u32,
    pub name: String,
    /// Iceberg's field id.
    pub id: Option<i32>,
    pub kind: Kind,
    pub children: Vec<Column>,
}

/// A reader may exchange a kind for another that is stored alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    /// A long, in microseconds.
    Time,
    Float,
    Double,
    String,
    /// Hive's CHAR or VARCHAR, of at most so many letters.
    Char {
        letters: usize,
        is_padded: bool,
    },
    Binary,
    /// A binary of one length.
    Fixed(i32),
    Decimal(u8, i8),
    Date,
    Timestamp {
        is_instant: bool,
        in_nanoseconds: bool,
    },
    List,
    Map,
    Struct,
    Union,
    /// Any column that is not to be decoded. It reads as NULL.
    Skipped,
}

impl Column {
    /// The top-level columns.
    pub(super) fn parse(types: &[Bytes]) -> Result<Vec<Self>> {
        if types.len() > MAX_COLUMNS {
            return Err(Error::unsupported("it has more than 100,000 ORC columns"));
        }
        match Self::next(types, &mut 0, String::new(), 0)? {
            Self { kind: Kind::Struct, children, .. } => Ok(children),
            _ => Err(Error::unsupported("its ORC rows are not structs")),
        }
    }

    /// Types are listed depth first, so each must be the next.
    fn next(types: &[Bytes], next: &mut u32, name: String, depth: usize) -> Result<Self> {
        let invalid = || Error::corrupt("its ORC types do not form a valid schema");
        if depth > MAX_DEPTH {
            return Err(Error::unsupported("its ORC columns are nested more than 64 deep"));
        }
        let number = *next;
        *next += 1;
        let stored: proto::Type = decode(types.get(number as usize).ok_or_else(invalid)?.clone(), "schema")?;
        let kind = kind_of(&stored).ok_or_else(invalid)?;
        let names: Vec<String> = match kind {
            Kind::Struct => stored.field_names.iter().map(|name| String::from_utf8_lossy(name).into()).collect(),
            Kind::List => vec!["element".into()],
            Kind::Map => vec!["key".into(), "value".into()],
            Kind::Union => vec![String::new(); stored.subtypes.len().min(MAX_COLUMNS)],
            _ => Vec::new(),
        };
        if names.len() != stored.subtypes.len() {
            return Err(invalid());
        }
        let child = |(name, number): (String, &u32)| match *number == *next {
            true => Self::next(types, next, name, depth + 1),
            false => Err(invalid()),
        };
        let children = names.into_iter().zip(&stored.subtypes).map(child).collect::<Result<_>>()?;
        let mut id = None;
        for attribute in stored.attributes {
            let proto::Attribute { key, value } = decode(attribute, "schema")?;
            if key == "iceberg.id" {
                id = Some(String::from_utf8_lossy(&value).parse().map_err(|_| invalid())?);
            }
        }
        Ok(Self { number, name, id, kind, children })
    }

    /// It has its id where a Parquet file's field has it.
    pub(crate) fn field(&self) -> Field {
        let id = self.id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        Field::new(&self.name, self.data_type(), true).with_metadata(HashMap::from_iter(id))
    }

    fn data_type(&self) -> DataType {
        let children: Fields = self.children.iter().map(Self::field).collect();
        match (self.kind, &children[..]) {
            (Kind::Boolean, _) => DataType::Boolean,
            (Kind::Byte, _) => DataType::Int8,
            (Kind::Short, _) => DataType::Int16,
            (Kind::Int, _) => DataType::Int32,
            (Kind::Long, _) => DataType::Int64,
            (Kind::Time, _) => DataType::Time64(TimeUnit::Microsecond),
            (Kind::Float, _) => DataType::Float32,
            (Kind::Double, _) => DataType::Float64,
            (Kind::String | Kind::Char { .. }, _) => DataType::Utf8,
            (Kind::Binary, _) => DataType::Binary,
            (Kind::Fixed(length), _) => DataType::FixedSizeBinary(length),
            (Kind::Decimal(precision, scale), _) => DataType::Decimal128(precision, scale),
            (Kind::Date, _) => DataType::Date32,
            (Kind::Timestamp { is_instant, in_nanoseconds }, _) => {
                let unit = if in_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, is_instant.then(|| "+00:00".into()))
            }
            (Kind::List, [element]) => DataType::List(element.clone()),
            (Kind::Map, _) => DataType::Map(Arc::new(Field::new_struct("entries", children, false)), false),
            (Kind::Struct, _) => DataType::Struct(children),
            (Kind::List | Kind::Union | Kind::Skipped, _) => DataType::Null,
        }
    }
}

fn kind_of(stored: &proto::Type) -> Option<Kind> {
    let letters = stored.maximum_length.map_or(usize::MAX, |length| length as usize);
    Some(match stored.kind {
        0 => Kind::Boolean,
        1 => Kind::Byte,
        2 => Kind::Short,
        3 => Kind::Int,
        4 => Kind::Long,
        5 => Kind::Float,
        6 => Kind::Double,
        7 => Kind::String,
        8 => Kind::Binary,
        9 | 18 => Kind::Timestamp { is_instant: stored.kind == 18, in_nanoseconds: false },
        10 => Kind::List,
        11 => Kind::Map,
        12 => Kind::Struct,
        13 => Kind::Union,
        // Hive 0.11 stated neither figure.
        14 => match (stored.precision.unwrap_or(MAX_DIGITS), stored.scale.unwrap_or(10)) {
            (precision @ 1..=MAX_DIGITS, scale) if scale <= precision => Kind::Decimal(precision as u8, scale as i8),
            _ => return None,
        },
        15 => Kind::Date,
        16 | 17 => Kind::Char { letters, is_padded: stored.kind == 17 },
        _ => return None,
    })
}
