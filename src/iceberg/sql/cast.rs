//! Spark's casts in ANSI mode. A value that Spark may read otherwise is an error, never a guess.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, LargeBinaryArray, PrimitiveArray, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType},
};
use jiff::tz::TimeZone;

use super::{
    binder::Binder,
    error::{bad_value, refuse},
    typed::Typed,
    types::{instant, is_atomic, is_time, type_name},
};
use crate::{
    Result,
    calendar::{self, Wall},
    iceberg::data::strings::{escaped, unescaped},
};

impl Binder {
    pub(crate) fn cast(&self, value: &Typed, to: &DataType) -> Result<Typed> {
        use DataType as T;
        let from = value.kind.clone();
        if from == *to {
            return Ok(value.clone());
        }
        let is_exact = |kind: &T| kind.is_integer() || kind.is_decimal();
        let convert: fn(&ArrayRef, &T, &TimeZone) -> Result<ArrayRef> = match (&from, to) {
            (T::Null, _) => return Typed::null(to),
            (T::Decimal128(..), T::Float32 | T::Float64) => decimal_to_float,
            (T::Float32 | T::Float64, T::Decimal128(..)) => return refuse("a cast of a FLOAT or DOUBLE to DECIMAL"),
            (T::Utf8, T::LargeBinary) | (T::LargeBinary, T::Utf8) => between_text_and_bytes,
            (T::Boolean, T::Utf8) => by_arrow,
            (T::Boolean, other) | (other, T::Boolean) if other.is_integer() => by_arrow,
            (from, to) if from.is_numeric() && to.is_numeric() => by_arrow,
            (from, T::Utf8) if is_exact(from) => by_arrow,
            (from, T::Utf8) if is_time(from) => print_time,
            (from, to) if is_time(from) && is_time(to) => between_times,
            (T::Utf8, to) if is_atomic(to) => parse,
            _ => return refuse(format!("a cast of {} to {}", type_name(&from), type_name(to))),
        };
        let widens = match (&from, to) {
            (T::Int32, T::Int64) | (T::Float32, T::Float64) => true,
            (T::Decimal128(digits, scale), T::Decimal128(more, same)) => digits <= more && scale == same,
            _ => false,
        };
        let (zone, target) = (self.zone.clone(), to.clone());
        let name = format!("to_{}", type_name(to).to_lowercase());
        let mut cast = Typed::call(name, [value], to.clone(), move |[array]| convert(array, &target, &zone))?;
        cast.field = value.field.filter(|_| widens);
        let keeps_bytes = matches!((&from, to), (T::Utf8, T::LargeBinary) | (T::LargeBinary, T::Utf8));
        Ok(if widens || keeps_bytes || to.is_floating() && from.is_numeric() { cast } else { cast.may_fail() })
    }

    /// Only where every value that Spark can read is one that we can, so that NULL means the same.
    pub(crate) fn try_cast(&self, value: &Typed, to: &DataType) -> Result<Typed> {
        if !to.is_integer() || !(value.kind.is_integer() || value.kind == DataType::Utf8) {
            return refuse(format!("TRY_CAST of {} to {}", type_name(&value.kind), type_name(to)));
        }
        let target = to.clone();
        Typed::call("try_cast", [value], to.clone(), move |[array]| {
            let integers = match array.as_string_opt::<i32>() {
                Some(texts) => Arc::new(
                    texts.iter().map(|text| trimmed(text?).parse().ok()).collect::<PrimitiveArray<Int64Type>>(),
                ),
                None => array.clone(),
            };
            Ok(arrow::compute::cast(&integers, &target)?)
        })
    }
}

fn by_arrow(array: &ArrayRef, to: &DataType, _: &TimeZone) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(bad_value)
}

/// Rounds once, as Java does. Dividing by a power of ten would round twice.
fn decimal_to_float(array: &ArrayRef, to: &DataType, _: &TimeZone) -> Result<ArrayRef> {
    let decimals = array.as_primitive::<Decimal128Type>();
    let text = |digits: i128| format!("{digits}e{}", -decimals.scale());
    Ok(match to {
        DataType::Float32 => Arc::new(decimals.unary_opt::<_, Float32Type>(|digits| text(digits).parse().ok())),
        _ => Arc::new(decimals.unary_opt::<_, Float64Type>(|digits| text(digits).parse().ok())),
    })
}

fn between_text_and_bytes(array: &ArrayRef, _: &DataType, _: &TimeZone) -> Result<ArrayRef> {
    Ok(match array.as_string_opt::<i32>() {
        Some(texts) => Arc::new(texts.iter().map(|text| text.map(unescaped)).collect::<LargeBinaryArray>()),
        None => Arc::new(array.as_binary::<i64>().iter().map(|bytes| bytes.map(escaped)).collect::<StringArray>()),
    })
}

pub(crate) type Micros = PrimitiveArray<TimestampMicrosecondType>;

/// Applies a function to what the wall clock shows for each date or timestamp.
pub(crate) fn on_wall_clocks<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    zone: &TimeZone,
    apply: impl Fn(Wall) -> Result<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let timestamps = || array.as_primitive::<TimestampMicrosecondType>();
    match array.data_type() {
        DataType::Date32 => array.as_primitive::<Date32Type>().try_unary(|day| apply(calendar::midnight(day.into()))),
        DataType::Timestamp(_, None) => timestamps().try_unary(|wall| apply(wall.into())),
        _ => timestamps().try_unary(|at| apply(calendar::wall_in(at, zone))),
    }
}

/// Moves the wall clock of each date or timestamp, and gives the result as `to`.
pub(crate) fn moved(array: &ArrayRef, to: &DataType, zone: &TimeZone, step: impl Fn(Wall) -> Wall) -> Result<ArrayRef> {
    Ok(match to {
        DataType::Date32 => Arc::new(on_wall_clocks::<Date32Type>(array, zone, |wall| calendar::date(step(wall)))?),
        DataType::Timestamp(_, None) => {
            Arc::new(on_wall_clocks::<TimestampMicrosecondType>(array, zone, |wall| calendar::timestamp(step(wall)))?)
        }
        _ => {
            let instants: Micros = on_wall_clocks(array, zone, |wall| calendar::instant_in(step(wall), zone, None))?;
            Arc::new(instants.with_data_type(instant()))
        }
    })
}

fn between_times(array: &ArrayRef, to: &DataType, zone: &TimeZone) -> Result<ArrayRef> {
    moved(array, to, zone, |wall| wall)
}

fn print_time(array: &ArrayRef, _: &DataType, zone: &TimeZone) -> Result<ArrayRef> {
    let print = if *array.data_type() == DataType::Date32 { calendar::print_date } else { calendar::print_timestamp };
    // A decimal's digits are as wide as a wall clock.
    let walls = on_wall_clocks::<Decimal128Type>(array, zone, Ok)?;
    Ok(Arc::new(walls.iter().map(|wall| wall.map(print)).collect::<StringArray>()))
}

fn trimmed(text: &str) -> &str {
    text.trim_matches(|letter: char| letter == ' ' || letter.is_ascii_control())
}

fn parse(array: &ArrayRef, to: &DataType, zone: &TimeZone) -> Result<ArrayRef> {
    fn each<'a, T, A: FromIterator<Option<T>>>(
        array: &'a ArrayRef,
        to: &DataType,
        read: impl Fn(&'a str) -> Option<T>,
    ) -> Result<A> {
        let read =
            |text| read(trimmed(text)).ok_or_else(|| bad_value(format!("cannot read {text:?} as {}", type_name(to))));
        array.as_string::<i32>().iter().map(|text| text.map(read).transpose()).collect()
    }
    fn numbers<T: ArrowPrimitiveType>(
        array: &ArrayRef,
        to: &DataType,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<PrimitiveArray<T>> {
        each::<_, Vec<_>>(array, to, read).map(PrimitiveArray::from_iter)
    }
    // Rust reads "+nan", which Spark does not; Java reads "1d" and hexadecimal, which is an error here.
    let float = |text: &str| !text.to_ascii_lowercase().ends_with("nan") || text.len() == 3;
    Ok(match to {
        DataType::Float32 => {
            Arc::new(numbers::<Float32Type>(array, to, |text| text.parse().ok().filter(|_| float(text)))?)
        }
        DataType::Float64 => {
            Arc::new(numbers::<Float64Type>(array, to, |text| text.parse().ok().filter(|_| float(text)))?)
        }
        DataType::Date32 => Arc::new(numbers::<Date32Type>(array, to, calendar::parse_date)?),
        DataType::Timestamp(_, None) => {
            let read = |text: &str| calendar::timestamp(calendar::parse_timestamp(text)?.0).ok();
            Arc::new(numbers::<TimestampMicrosecondType>(array, to, read)?)
        }
        DataType::Timestamp(..) => {
            let read = |text: &str| {
                let (wall, named) = calendar::parse_timestamp(text)?;
                calendar::instant_in(wall, named.as_ref().unwrap_or(zone), None).ok()
            };
            Arc::new(numbers::<TimestampMicrosecondType>(array, to, read)?.with_data_type(instant()))
        }
        DataType::Boolean => {
            Arc::new(each::<_, BooleanArray>(array, to, |text| match text.to_ascii_lowercase().as_str() {
                "t" | "true" | "y" | "yes" | "1" => Some(true),
                "f" | "false" | "n" | "no" | "0" => Some(false),
                _ => None,
            })?)
        }
        DataType::Decimal128(..) => {
            let is_plain = |text: &&str| text.parse::<f64>().is_ok() && !text.contains(char::is_alphabetic);
            let texts: StringArray = each(array, to, |text| Some(text).filter(is_plain))?;
            by_arrow(&(Arc::new(texts) as ArrayRef), to, zone)?
        }
        _ => by_arrow(&(Arc::new(numbers::<Int64Type>(array, to, |text| text.parse().ok())?) as ArrayRef), to, zone)?,
    })
}
