//! What partition values and column statistics say about one column.

use std::ops::RangeInclusive;

use ::iceberg::{
    spec::{Datum, FieldSummary, PrimitiveType, Schema, Transform},
    transform::create_transform_function,
};
use jiff::{civil::Date, tz::Offset};

use crate::iceberg::{
    manifest::{ContentFile, ManifestFile, PartitionField, Spec, of_field},
    value::Value,
};

/// What a column may hold. Whatever is not known is taken to be possible.
#[derive(Debug, Clone)]
pub struct Facts {
    pub nulls: bool,
    pub nans: bool,
    /// Values that are neither NULL nor NaN. The bounds are theirs, and need not be values of any row.
    pub values: bool,
    pub lower: Option<Value>,
    pub upper: Option<Value>,
    buckets: Vec<(Transform, PrimitiveType, RangeInclusive<i128>)>,
}

/// What is recorded about a set of rows.
pub enum Evidence<'a> {
    File(&'a Schema, &'a Spec, &'a ContentFile),
    Manifest(&'a Schema, &'a Spec, &'a ManifestFile),
}

impl Evidence<'_> {
    pub(super) fn facts(&self, id: i32) -> Facts {
        let (Self::File(schema, spec, _) | Self::Manifest(schema, spec, _)) = self;
        let Some(kind) = schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()) else {
            return Facts::unknown(true);
        };
        let mut facts = match self {
            Self::File(.., file) => Facts::of_statistics(file, id, kind, schema.as_struct().field_by_id(id).is_none()),
            Self::Manifest(..) => Facts::unknown(is_floating(kind)),
        };
        for (position, field) in spec.fields.iter().enumerate().filter(|(_, field)| field.source_id == id) {
            let partition = match self {
                Self::File(.., file) => file.partition.values.get(position).map(Facts::of_value),
                Self::Manifest(.., manifest) => {
                    let summary = manifest.partitions.as_ref().and_then(|summaries| summaries.get(position));
                    summary.map(|summary| Facts::of_summary(summary, &field.kind))
                }
            };
            match partition {
                // Readers take such a column from the partition, whatever the file holds.
                Some(partition) if field.transform == Transform::Identity => return partition,
                Some(partition) if !matches!(field.transform, Transform::Void | Transform::Unknown) => {
                    facts.narrow(field, partition)
                }
                _ => {}
            }
        }
        facts
    }
}

fn is_floating(kind: &PrimitiveType) -> bool {
    matches!(kind, PrimitiveType::Float | PrimitiveType::Double)
}

/// How much of a string is as the file has it, if not all. Java records U+FFFD for bytes that are not UTF-8, and U+FFFE
/// where it then rounds up.
fn exact_length(text: &[u8]) -> Option<usize> {
    text.windows(3).position(|letter| matches!(letter, [0xef, 0xbf, 0xbd | 0xbe]))
}

impl Facts {
    fn unknown(nans: bool) -> Self {
        Self { nulls: true, nans, values: true, lower: None, upper: None, buckets: Vec::new() }
    }

    fn of_value(value: &Option<Value>) -> Self {
        let nans = value.as_ref().is_some_and(Value::is_nan);
        let bound = value.clone().filter(|_| !nans);
        Self {
            nulls: value.is_none(),
            values: bound.is_some(),
            lower: bound.clone(),
            upper: bound,
            ..Self::unknown(nans)
        }
    }

    fn of_summary(summary: &FieldSummary, kind: &PrimitiveType) -> Self {
        let mut facts = Self::unknown(is_floating(kind) && summary.contains_nan != Some(false));
        facts.nulls = summary.contains_null;
        facts.set_bounds(summary.lower_bound.as_deref(), summary.upper_bound.as_deref(), kind);
        facts
    }

    fn of_statistics(file: &ContentFile, id: i32, kind: &PrimitiveType, nested: bool) -> Self {
        let metrics = &file.metrics;
        let count = |counts| of_field(counts, id).and_then(|count| u64::try_from(*count).ok());
        let (nulls, nans) = (count(&metrics.null_counts), count(&metrics.nan_counts).filter(|_| is_floating(kind)));
        let mut facts = Self::unknown(is_floating(kind) && nans != Some(0));
        // Some writers do not count a nested field as NULL when it is its struct that is.
        facts.nulls = nested || nulls != Some(0);
        facts.nans &= nulls != Some(file.rows);
        facts.values = nulls.unwrap_or(0).saturating_add(nans.unwrap_or(0)) != file.rows;
        facts.set_bounds(of_field(&metrics.lower_bounds, id), of_field(&metrics.upper_bounds, id), kind);
        facts
    }

    fn set_bounds(&mut self, lower: Option<&Vec<u8>>, upper: Option<&Vec<u8>>, kind: &PrimitiveType) {
        let exact = |bound: &[u8]| exact_length(bound).filter(|_| *kind == PrimitiveType::String);
        let lower = lower.map(|bound| &bound[..exact(bound).unwrap_or(bound.len())]);
        let upper = upper.map(Vec::as_slice).filter(|bound| exact(bound).is_none());
        let [lower, upper] = [lower, upper].map(|bound| Value::decode(bound?, kind));
        // Old writers let a NaN spoil the bounds, and bounds in the wrong order were found by another order.
        let spoilt = lower.iter().chain(&upper).any(Value::is_nan) || (upper.is_some() && lower > upper);
        // Nothing says in which of their two orders a writer compared UUIDs.
        if !spoilt && (*kind != PrimitiveType::Uuid || lower == upper) {
            (self.lower, self.upper) = (lower, upper);
        }
    }

    /// Adds what is known about a transform of the column.
    fn narrow(&mut self, field: &PartitionField, partition: Self) {
        self.nulls &= partition.nulls;
        self.values &= partition.values;
        let (Some(lower), Some(upper)) = (partition.lower, partition.upper) else { return };
        if let (Transform::Bucket(_), Some(first), Some(last)) = (field.transform, lower.integer(), upper.integer()) {
            self.buckets.push((field.transform, field.source_type.clone(), first..=last));
        } else if let Some((lower, upper)) = source_range(field, lower, upper) {
            self.lower = self.lower.take().max(Some(lower));
            self.upper = self.upper.take().into_iter().chain([upper]).min();
        }
    }

    pub(super) fn buckets_admit(&self, value: &Value) -> bool {
        self.buckets.iter().all(|(transform, kind, range)| {
            bucket_of(transform, kind, value).is_none_or(|bucket| range.contains(&bucket))
        })
    }
}

fn bucket_of(transform: &Transform, kind: &PrimitiveType, value: &Value) -> Option<i128> {
    if !matches!(transform, Transform::Bucket(count) if i32::try_from(*count).is_ok_and(|count| count > 0)) {
        return None;
    }
    let datum = Datum::try_from_bytes(&value.encode(kind), kind.clone()).ok()?;
    let bucket = create_transform_function(transform).ok()?.transform_literal(&datum).ok()??;
    Value::from_literal(bucket.into())?.integer()
}

/// The source values whose transform lies between two partition values.
fn source_range(field: &PartitionField, lower: Value, upper: Value) -> Option<(Value, Value)> {
    let (first, last) = match (field.transform, lower, upper) {
        (Transform::Truncate(_), Value::Bytes(lower), Value::Bytes(mut upper)) => {
            let is_exact = exact_length(&lower).or(exact_length(&upper)).is_none();
            // No UTF-8 has this byte, so it lies above every longer text. Binary values have no such byte.
            upper.push(0xff);
            return (is_exact && field.source_type == PrimitiveType::String)
                .then_some((Value::Bytes(lower), Value::Bytes(upper)));
        }
        (Transform::Truncate(width), Value::Integer(lower), Value::Integer(upper)) => {
            let last = upper.checked_add(i128::from(width) - 1)?;
            // Truncating the very lowest integers wraps around to the very highest, also in a column since widened.
            let may_have_wrapped = |limit: i128| (limit - i128::from(width)..=limit).contains(&upper);
            if may_have_wrapped(i32::MAX.into()) || may_have_wrapped(i64::MAX.into()) {
                return None;
            }
            (lower, last)
        }
        (_, Value::Integer(lower), Value::Integer(upper)) => {
            // Early writers rounded times before 1970 towards it, into the next period.
            let lower = if lower <= 0 { lower - 1 } else { lower };
            (period_start(field, lower)?, period_start(field, upper + 1)? - 1)
        }
        _ => return None,
    };
    Some((Value::Integer(first), Value::Integer(last)))
}

/// The first source value of the year, month, day or hour with this number since 1970.
fn period_start(field: &PartitionField, period: i128) -> Option<i128> {
    let month_start = |months: i128| {
        let year = i16::try_from(1970 + months.div_euclid(12)).ok()?;
        let date = Date::new(year, months.rem_euclid(12) as i8 + 1, 1).ok()?;
        Some(i128::from(Offset::UTC.to_timestamp(date.into()).ok()?.as_second()))
    };
    let seconds = match field.transform {
        Transform::Year => month_start(period * 12)?,
        Transform::Month => month_start(period)?,
        Transform::Day => period * 86_400,
        Transform::Hour => period * 3600,
        _ => return None,
    };
    match field.source_type {
        PrimitiveType::Date => Some(seconds / 86_400),
        PrimitiveType::Timestamp | PrimitiveType::Timestamptz => Some(seconds * 1_000_000),
        _ => None,
    }
}
