//! Spark's types, and the Arrow types that hold them.

use arrow::datatypes::{DataType, TimeUnit};
use sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

use super::error::refuse;
use crate::Result;

pub(crate) const WALL_CLOCK: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Spark's TIMESTAMP.
pub(crate) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(::iceberg::arrow::UTC_TIME_ZONE.into()))
}

pub(crate) fn is_time(kind: &DataType) -> bool {
    matches!(kind, DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _))
}

pub(crate) fn is_atomic(kind: &DataType) -> bool {
    kind.is_numeric() || is_time(kind) || matches!(kind, DataType::Boolean | DataType::Utf8 | DataType::LargeBinary)
}

pub(crate) fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Utf8 => "STRING",
        DataType::LargeBinary => "BINARY",
        DataType::Date32 => "DATE",
        DataType::Timestamp(TimeUnit::Microsecond, None) => "TIMESTAMP_NTZ",
        DataType::Timestamp(TimeUnit::Microsecond, _) => "TIMESTAMP",
        DataType::Struct(_) => "STRUCT",
        DataType::List(_) => "ARRAY",
        DataType::Map(..) => "MAP",
        DataType::Decimal128(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        other => return other.to_string().to_uppercase(),
    }
    .to_owned()
}

pub(crate) fn declared_type(declared: &ast::DataType) -> Result<DataType> {
    use ast::DataType as T;
    Ok(match declared {
        T::Boolean => DataType::Boolean,
        T::TinyInt(None) => DataType::Int8,
        T::SmallInt(None) => DataType::Int16,
        T::Int(None) | T::Integer(None) => DataType::Int32,
        T::BigInt(None) => DataType::Int64,
        T::Float(ExactNumberInfo::None) | T::Real => DataType::Float32,
        T::Double(ExactNumberInfo::None) => DataType::Float64,
        T::String(None) => DataType::Utf8,
        T::Binary(None) => DataType::LargeBinary,
        T::Date => DataType::Date32,
        T::Timestamp(None, TimezoneInfo::None) => instant(),
        T::TimestampNtz(None) => WALL_CLOCK,
        T::Decimal(size) | T::Dec(size) | T::Numeric(size) => match *size {
            ExactNumberInfo::None => DataType::Decimal128(10, 0),
            ExactNumberInfo::Precision(precision @ 1..=38) => DataType::Decimal128(precision as u8, 0),
            ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale @ 0..=38) if scale as u64 <= precision => {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => return refuse(format!("the type {declared}")),
        },
        other => return refuse(format!("the type {other}")),
    })
}
