//! Functions of dates and timestamps, and intervals.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    compute::{cast, kernels::numeric},
    datatypes::{DataType, Int32Type, TimestampMicrosecondType},
};
use datafusion::common::ScalarValue;
use jiff::{civil::DateTime, tz::TimeZone};
use sqlparser::ast::{Expr, Interval, Value};

use super::{
    binder::Binder,
    cast::{Micros, moved, on_wall_clocks},
    error::{bad_value, invalid, refuse},
    typed::Typed,
    types::{instant, is_time, type_name},
};
use crate::{
    Result,
    calendar::{self, Civil, DAY, SECOND, Wall},
};

pub(crate) type Part = fn(Civil) -> i32;

/// The function that takes one part of a date or time.
pub(crate) fn part_named(name: &str) -> Option<Part> {
    Some(match name {
        "year" => Civil::year,
        "quarter" => |at| (i32::from(at.like.month()) + 2) / 3,
        "month" => |at| at.like.month().into(),
        "day" | "dayofmonth" => |at| at.like.day().into(),
        "dayofweek" => |at| at.like.weekday().to_sunday_one_offset().into(),
        "dayofyear" => |at| at.like.day_of_year().into(),
        "hour" => |at| at.like.hour().into(),
        "minute" => |at| at.like.minute().into(),
        "second" => |at| at.like.second().into(),
        _ => return None,
    })
}

/// What an interval adds: whole months, or whole days and then exact microseconds.
#[derive(Debug, Clone, Copy, Default)]
struct Shift {
    months: i64,
    micros: i64,
    /// Its unit is below a day, so it turns a date into a timestamp.
    has_time: bool,
}

impl Binder {
    pub(crate) fn current_timestamp(&self) -> Result<Typed> {
        let zone = Some(::iceberg::arrow::UTC_TIME_ZONE.into());
        Ok(Typed::constant(ScalarValue::TimestampMicrosecond(Some(self.now.saturating_mul(1000)), zone)))
    }

    /// Text becomes `for_text`; dates and timestamps stay as they are.
    fn time_argument(&self, value: &Typed, for_text: &DataType) -> Result<Typed> {
        match &value.kind {
            DataType::Utf8 | DataType::Null => self.cast(value, for_text),
            kind if is_time(kind) => Ok(value.clone()),
            other => Err(invalid(format!("a date or timestamp was expected, not {}", type_name(other)))),
        }
    }

    pub(crate) fn date_argument(&self, value: &Typed) -> Result<Typed> {
        self.cast(&self.time_argument(value, &DataType::Date32)?, &DataType::Date32)
    }

    pub(crate) fn time_part(&self, name: &str, part: Part, value: &Typed) -> Result<Typed> {
        let value = match name {
            "hour" | "minute" | "second" if value.kind == DataType::Date32 => self.cast(value, &instant())?,
            "hour" | "minute" | "second" => self.time_argument(value, &instant())?,
            _ => self.date_argument(value)?,
        };
        let zone = self.zone.clone();
        Typed::call(name, [&value], DataType::Int32, move |[array]| {
            Ok(Arc::new(on_wall_clocks::<Int32Type>(array, &zone, |wall| Ok(part(Civil::of(wall))))?))
        })
    }

    pub(crate) fn add_days(&self, date: &Typed, days: &Typed, subtract: bool) -> Result<Typed> {
        if !matches!(days.kind, DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Null) {
            return Err(invalid(format!("a number of days must be an INT, not {}", type_name(&days.kind))));
        }
        let name = if subtract { "date_sub" } else { "date_add" };
        on_day_numbers(
            name,
            [&self.date_argument(date)?, &self.cast(days, &DataType::Int32)?],
            subtract,
            DataType::Date32,
        )
    }

    pub(crate) fn days_between(&self, end: &Typed, start: &Typed) -> Result<Typed> {
        on_day_numbers("datediff", [&self.date_argument(end)?, &self.date_argument(start)?], true, DataType::Int32)
    }

    pub(crate) fn add_months(&self, date: &Typed, months: &Typed) -> Result<Typed> {
        match months.as_constant() {
            Some(ScalarValue::Int32(Some(months))) => {
                self.shifted(&self.date_argument(date)?, Shift { months: (*months).into(), ..Shift::default() })
            }
            _ => refuse("add_months with anything but a constant INT"),
        }
    }

    pub(crate) fn date_trunc(&self, unit: &Typed, value: &Typed) -> Result<Typed> {
        let unit = unit.as_text().unwrap_or_default().to_lowercase();
        let first_day: fn(DateTime) -> DateTime = match unit.as_str() {
            "year" | "yyyy" | "yy" => DateTime::first_of_year,
            "month" | "mon" | "mm" => DateTime::first_of_month,
            "day" | "dd" => |at| at,
            _ => return refuse("date_trunc to any unit but a constant 'year', 'month' or 'day'"),
        };
        let (value, zone) = (self.cast(&self.time_argument(value, &instant())?, &instant())?, self.zone.clone());
        Typed::call(format!("start_of_{unit}"), [&value], instant(), move |[array]| {
            moved(array, &instant(), &zone, |wall| Civil::of(wall).map(|at| first_day(at).start_of_day()).wall())
        })
    }

    pub(crate) fn add_interval(&self, value: &Typed, interval: &Interval, subtract: bool) -> Result<Typed> {
        let Some(shift) = shift_of(interval, if subtract { -1 } else { 1 }) else {
            return refuse(format!("{interval} (write a whole number and one unit, as in INTERVAL 30 DAYS)"));
        };
        match &value.kind {
            DataType::Date32 if shift.has_time => self.shifted(&self.cast(value, &instant())?, shift),
            kind if is_time(kind) => self.shifted(value, shift),
            other => refuse(format!("adding an interval to {}", type_name(other))),
        }
    }

    fn shifted(&self, value: &Typed, shift: Shift) -> Result<Typed> {
        let zone = self.zone.clone();
        Typed::call(
            format!("plus_{}_months_{}_micros", shift.months, shift.micros),
            [value],
            value.kind.clone(),
            move |[array]| {
                let shifted: ArrayRef = match array.data_type() {
                    DataType::Timestamp(_, Some(_)) => {
                        let instants = array.as_primitive::<TimestampMicrosecondType>();
                        let instants: Micros = instants.try_unary(|at| shift.apply(at, &zone))?;
                        Arc::new(instants.with_data_type(instant()))
                    }
                    kind => moved(array, kind, &zone, |wall| shift.by_days(wall) + Wall::from(shift.micros % DAY))?,
                };
                Ok(shifted)
            },
        )
    }
}

impl Shift {
    /// All but the part of a day.
    fn by_days(self, wall: Wall) -> Wall {
        calendar::add_months(wall, self.months) + calendar::midnight(self.micros / DAY)
    }

    fn apply(self, instant: i64, zone: &TimeZone) -> Result<i64> {
        let moved = calendar::instant_in(self.by_days(calendar::wall_in(instant, zone)), zone, Some(instant))?;
        calendar::timestamp(Wall::from(moved) + Wall::from(self.micros % DAY))
    }
}

fn shift_of(interval: &Interval, sign: i64) -> Option<Shift> {
    let amount = match &*interval.value {
        Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) => text.clone(),
            other => other.to_string(),
        },
        signed @ Expr::UnaryOp { .. } => signed.to_string(),
        _ => return None,
    };
    let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let words = format!("{amount} {unit}").to_lowercase();
    let ([count, unit], None, None) =
        (&words.split_whitespace().collect::<Vec<_>>()[..], &interval.last_field, interval.leading_precision)
    else {
        return None;
    };
    let (months, micros) = match unit.strip_suffix('s').unwrap_or(unit) {
        "year" => (12, 0),
        "month" => (1, 0),
        "week" => (0, 7 * DAY),
        "day" => (0, DAY),
        "hour" => (0, 3600 * SECOND),
        "minute" => (0, 60 * SECOND),
        "second" => (0, SECOND),
        _ => return None,
    };
    let count = count.parse::<i64>().ok()?.checked_mul(sign)?;
    Some(Shift { months: count.checked_mul(months)?, micros: count.checked_mul(micros)?, has_time: micros % DAY != 0 })
}

fn on_day_numbers(name: &str, operands: [&Typed; 2], subtract: bool, kind: DataType) -> Result<Typed> {
    let result = kind.clone();
    let compute = move |[a, b]: [&ArrayRef; 2]| {
        let (a, b) = (cast(a, &DataType::Int32)?, cast(b, &DataType::Int32)?);
        let days = if subtract { numeric::sub(&a, &b) } else { numeric::add(&a, &b) };
        Ok(cast(&days.map_err(bad_value)?, &result)?)
    };
    Typed::call(name, operands, kind, compute)
}
