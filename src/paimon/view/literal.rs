//! Paimon's values in Iceberg's two encodings: Avro for partitions, and single values for bounds.

use apache_avro::types::Value as Avro;
use serde_json::{Value as Json, json};

use super::manifest_list::Range;
use crate::paimon::format::row::{KeyType, Value};

/// A value that is not null, with its type.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Literal {
    pub value: Value,
    pub key: KeyType,
}

/// The Avro type of a partition field. Java Paimon reads these back, so a time stays in milliseconds.
pub(crate) fn avro_type(key: KeyType) -> Json {
    let logical = |base, name| json!({"type": base, "logicalType": name});
    match key {
        KeyType::Boolean => "boolean".into(),
        KeyType::Integer(8) => "long".into(),
        KeyType::Integer(_) => "int".into(),
        KeyType::Float => "float".into(),
        KeyType::Double => "double".into(),
        KeyType::Text => "string".into(),
        KeyType::Binary => "bytes".into(),
        KeyType::Date => logical("int", "date"),
        KeyType::Time { .. } => logical("int", "time-millis"),
        KeyType::Timestamp { .. } => logical("long", "timestamp-micros"),
        KeyType::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
    }
}

impl Literal {
    pub(crate) fn new(value: Value, key: KeyType) -> Option<Self> {
        (value != Value::Null).then_some(Self { value, key })
    }

    pub(crate) fn to_avro(&self) -> Avro {
        match (&self.value, self.key) {
            (Value::Null, _) => Avro::Null,
            (Value::Integer(value), KeyType::Boolean) => Avro::Boolean(*value != 0),
            (Value::Integer(value), KeyType::Integer(8)) => Avro::Long(*value),
            (Value::Integer(value), _) => Avro::Int(*value as i32),
            (Value::Float(value), KeyType::Float) => Avro::Float(*value as f32),
            (Value::Float(value), _) => Avro::Double(*value),
            (Value::Decimal(value), _) => Avro::Bytes(shortest_bytes(*value)),
            (Value::Bytes(bytes), KeyType::Text) => Avro::String(String::from_utf8_lossy(bytes).into_owned()),
            (Value::Bytes(bytes), _) => Avro::Bytes(bytes.clone()),
            (Value::Timestamp { millis, nanos }, _) => Avro::Long(micros(*millis, *nanos)),
        }
    }

    /// `None` for a value that would make a false bound.
    pub(crate) fn to_bound(&self) -> Option<Vec<u8>> {
        Some(match (&self.value, self.key) {
            (Value::Null, _) | (_, KeyType::Timestamp { precision: 7.., .. }) => return None,
            (Value::Float(value), _) if value.is_nan() => return None,
            (Value::Integer(value), KeyType::Boolean) => vec![(*value != 0).into()],
            (Value::Integer(value), KeyType::Integer(8)) => value.to_le_bytes().into(),
            (Value::Integer(value), KeyType::Time { .. }) => value.checked_mul(1000)?.to_le_bytes().into(),
            (Value::Integer(value), _) => (*value as i32).to_le_bytes().into(),
            (Value::Float(value), KeyType::Float) => (*value as f32).to_le_bytes().into(),
            (Value::Float(value), _) => value.to_le_bytes().into(),
            (Value::Decimal(value), _) => shortest_bytes(*value),
            (Value::Bytes(bytes), KeyType::Text) => std::str::from_utf8(bytes).ok()?.into(),
            (Value::Bytes(bytes), _) => bytes.clone(),
            (Value::Timestamp { millis, nanos }, _) => micros(*millis, *nanos).to_le_bytes().into(),
        })
    }

    /// Reads a bound of the types that partitions usually have. The others rule no manifest out.
    fn bound(&self, bytes: &[u8]) -> Option<Value> {
        match self.key {
            KeyType::Text => Some(Value::Bytes(bytes.to_vec())),
            KeyType::Integer(8) => Some(Value::Integer(i64::from_le_bytes(bytes.try_into().ok()?))),
            KeyType::Integer(_) | KeyType::Date => {
                Some(Value::Integer(i32::from_le_bytes(bytes.try_into().ok()?).into()))
            }
            _ => None,
        }
    }
}

fn micros(millis: i64, nanos: u32) -> i64 {
    millis.saturating_mul(1000).saturating_add((nanos / 1000).into())
}

/// Big-endian two's complement without redundant sign bytes.
fn shortest_bytes(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes().into_iter().skip((sign_bits as usize - 1) / 8).collect()
}

/// The range of one partition field over a manifest's files.
pub(crate) fn range<'a>(values: impl Iterator<Item = Option<&'a Literal>> + Clone) -> Range {
    let is_nan = |literal: &&Literal| matches!(literal.value, Value::Float(value) if value.is_nan());
    let ordered = || values.clone().flatten().filter(|literal| !is_nan(literal));
    Range {
        contains_null: values.clone().any(|value| value.is_none()),
        contains_nan: values.clone().flatten().any(|literal| is_nan(&literal)),
        lower: ordered().min_by(|a, b| a.value.compare(&b.value)).and_then(Literal::to_bound),
        upper: ordered().max_by(|a, b| a.value.compare(&b.value)).and_then(Literal::to_bound),
    }
}

/// False only where a manifest's ranges rule the partition out.
pub(crate) fn may_hold(ranges: &[Range], partition: &[Option<Literal>]) -> bool {
    ranges.iter().zip(partition).all(|(range, literal)| {
        let Some(literal) = literal else { return range.contains_null };
        let bound = |bytes: &Option<Vec<u8>>| literal.bound(bytes.as_ref()?);
        bound(&range.lower).is_none_or(|lower| lower <= literal.value)
            && bound(&range.upper).is_none_or(|upper| literal.value <= upper)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;

    fn column() -> impl Strategy<Value = Vec<Option<Literal>>> {
        fn of(key: KeyType, value: impl Strategy<Value = Value>) -> impl Strategy<Value = Vec<Option<Literal>>> {
            vec(option::of(value.prop_map(move |value| Literal { value, key })), 1..6)
        }
        prop_oneof![
            of(KeyType::Date, any::<i32>().prop_map(|n| Value::Integer(n.into()))),
            of(KeyType::Integer(8), any::<i64>().prop_map(Value::Integer)),
            of(KeyType::Text, ".{0,3}".prop_map(|text| Value::Bytes(text.into_bytes()))),
            of(KeyType::Double, prop_oneof![Just(f64::NAN), any::<f64>()].prop_map(Value::Float)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_range_never_rules_out_one_of_its_own_values(column in column()) {
            let ranges = [range(column.iter().map(Option::as_ref))];
            prop_assert!(column.into_iter().all(|value| may_hold(&ranges, &[value])));
        }
    }

    #[test]
    fn a_range_rules_out_other_values() {
        let day = |day| Literal::new(Value::Integer(day), KeyType::Date);
        let ranges = [range([day(-1), day(256)].iter().map(Option::as_ref))];
        assert_eq!([day(-2), day(1), day(257), None].map(|day| may_hold(&ranges, &[day])), [false, true, false, false]);
    }

    #[test]
    fn bounds_have_icebergs_bytes() {
        let bound = |value, key| Literal { value, key }.to_bound();
        let decimal = KeyType::Decimal { precision: 9, scale: 2 };
        assert_eq!(bound(Value::Decimal(128), decimal), Some(vec![0, 128]));
        assert_eq!(bound(Value::Decimal(-128), decimal), Some(vec![128]));
        assert_eq!(bound(Value::Integer(1), KeyType::Time { precision: 0 }), Some(1000i64.to_le_bytes().into()));
        assert_eq!(bound(Value::Float(f64::NAN), KeyType::Double), None);
    }
}
