//! Paimon's `BinaryRow`, in which manifests store partitions and their bounds.

use std::cmp::Ordering;

use crate::avro::Malformed;

const MALFORMED: Malformed = Malformed("a partition's bytes do not fit the table's partition keys");
const SLOT: usize = 8;
/// Up to these precisions a value fits its slot.
const COMPACT_DECIMAL: u32 = 18;
const COMPACT_TIMESTAMP: u32 = 3;

/// The types that a partition key can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyType {
    Boolean,
    /// A signed integer of this many bytes.
    Integer(usize),
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Text,
    Binary,
    Date,
    Time {
        precision: u32,
    },
    Timestamp {
        precision: u32,
        zoned: bool,
    },
}

impl KeyType {
    /// Reads a type as a schema file spells it, such as `DECIMAL(10, 2) NOT NULL`.
    pub fn parse(sql: &str) -> Option<Self> {
        let sql = sql.to_ascii_uppercase();
        let words: Vec<&str> = sql.split(['(', ')', ',', ' ']).filter(|word| !word.is_empty()).collect();
        let number =
            |index: usize, default: u32| words.get(index).and_then(|word| word.parse().ok()).unwrap_or(default);
        Some(match *words.first()? {
            "BOOLEAN" => Self::Boolean,
            "TINYINT" => Self::Integer(1),
            "SMALLINT" => Self::Integer(2),
            "INT" | "INTEGER" => Self::Integer(4),
            "BIGINT" => Self::Integer(8),
            "FLOAT" => Self::Float,
            "DOUBLE" => Self::Double,
            "DECIMAL" | "DEC" | "NUMERIC" => Self::Decimal { precision: number(1, 10), scale: number(2, 0).min(38) },
            "STRING" | "VARCHAR" | "CHAR" => Self::Text,
            "BYTES" | "VARBINARY" | "BINARY" => Self::Binary,
            "DATE" => Self::Date,
            "TIME" => Self::Time { precision: number(1, 0) },
            "TIMESTAMP" => Self::Timestamp { precision: number(1, 6), zoned: words.contains(&"LOCAL") },
            "TIMESTAMP_LTZ" => Self::Timestamp { precision: number(1, 6), zoned: true },
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value {
    Null,
    /// Also a boolean, a date in days and a time in milliseconds.
    Integer(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// Also text, in UTF-8.
    Bytes(Vec<u8>),
    Timestamp {
        millis: i64,
        nanos: u32,
    },
}

impl Value {
    /// Paimon's order among values of one type.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) if a.is_nan() || b.is_nan() => a.is_nan().cmp(&b.is_nan()),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            _ => self.partial_cmp(other).unwrap_or(Ordering::Equal),
        }
    }
}

fn header_bytes(fields: usize) -> usize {
    (fields + 71) / 64 * SLOT
}

/// Reads a row behind its big-endian field count.
pub fn decode(serialized: &[u8], types: &[KeyType]) -> Result<Vec<Value>, Malformed> {
    let (count, row) = serialized.split_first_chunk().ok_or(MALFORMED)?;
    if u32::from_be_bytes(*count) as usize != types.len() {
        return Err(MALFORMED);
    }
    let field = |(index, key): (usize, &KeyType)| {
        if row.get(1 + index / 8)? & (1 << (index % 8)) != 0 {
            return Some(Value::Null);
        }
        decode_slot(row, *row.get(header_bytes(types.len()) + index * SLOT..)?.first_chunk()?, *key)
    };
    types.iter().enumerate().map(field).collect::<Option<_>>().ok_or(MALFORMED)
}

fn decode_slot(row: &[u8], slot: [u8; SLOT], key: KeyType) -> Option<Value> {
    let word = u64::from_le_bytes(slot);
    let (offset, low) = ((word >> 32) as usize, word as u32);
    let signed = |bytes: usize| Value::Integer((word as i64) << (64 - 8 * bytes) >> (64 - 8 * bytes));
    let outside = |length: usize| row.get(offset..offset.checked_add(length)?);
    Some(match key {
        KeyType::Boolean => Value::Integer(i64::from(word as u8 != 0)),
        KeyType::Integer(bytes) => signed(bytes),
        KeyType::Date | KeyType::Time { .. } => signed(4),
        KeyType::Float => Value::Float(f32::from_bits(low).into()),
        KeyType::Double => Value::Float(f64::from_bits(word)),
        KeyType::Decimal { precision, .. } if precision <= COMPACT_DECIMAL => Value::Decimal((word as i64).into()),
        KeyType::Decimal { .. } => {
            let (first, rest) = outside(low as usize).filter(|bytes| bytes.len() <= 16)?.split_first()?;
            Value::Decimal(rest.iter().fold(i128::from(*first as i8), |value, byte| value << 8 | i128::from(*byte)))
        }
        KeyType::Text | KeyType::Binary if word >> 63 == 1 => {
            Value::Bytes(slot.get(..SLOT - 1)?.get(..(word >> 56 & 0x7f) as usize)?.to_vec())
        }
        KeyType::Text | KeyType::Binary => Value::Bytes(outside(low as usize)?.to_vec()),
        KeyType::Timestamp { precision, .. } if precision <= COMPACT_TIMESTAMP => {
            Value::Timestamp { millis: word as i64, nanos: 0 }
        }
        KeyType::Timestamp { .. } => {
            let millis = i64::from_le_bytes(*outside(SLOT)?.first_chunk()?);
            Value::Timestamp { millis, nanos: Some(low).filter(|nanos| *nanos < 1_000_000)? }
        }
    })
}

/// The inverse of [`decode`].
pub fn encode(values: &[Value], types: &[KeyType]) -> Vec<u8> {
    let mut header = vec![0; header_bytes(types.len())];
    let fixed = header.len() + types.len() * SLOT;
    let (mut slots, mut variable) = (Vec::new(), Vec::new());
    let mut outside = |bytes: &[u8], room: usize, low: usize| {
        let start = variable.len();
        variable.extend(bytes);
        variable.resize(start + room, 0);
        ((fixed + start) as u64) << 32 | low as u64
    };
    for (index, (value, key)) in values.iter().zip(types).enumerate() {
        let word = match (value, *key) {
            (Value::Null, _) => {
                header.get_mut(1 + index / 8).into_iter().for_each(|bits| *bits |= 1 << (index % 8));
                0
            }
            (Value::Integer(value), KeyType::Integer(bytes)) => *value as u64 & (u64::MAX >> (64 - 8 * bytes)),
            (Value::Integer(value), _) => u64::from(*value as u32),
            (Value::Float(value), KeyType::Float) => (*value as f32).to_bits().into(),
            (Value::Float(value), _) => value.to_bits(),
            (Value::Decimal(value), KeyType::Decimal { precision, .. }) if precision <= COMPACT_DECIMAL => {
                *value as u64
            }
            (Value::Decimal(value), _) => {
                let sign_bits = if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
                let bytes: Vec<u8> = value.to_be_bytes().into_iter().skip((sign_bits as usize - 1) / 8).collect();
                outside(&bytes, 16, bytes.len())
            }
            (Value::Bytes(bytes), _) if bytes.len() < SLOT => {
                bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
                    | (0x80 | bytes.len() as u64) << 56
            }
            (Value::Bytes(bytes), _) => outside(bytes, bytes.len().next_multiple_of(SLOT), bytes.len()),
            (Value::Timestamp { millis, .. }, KeyType::Timestamp { precision, .. })
                if precision <= COMPACT_TIMESTAMP =>
            {
                *millis as u64
            }
            (Value::Timestamp { millis, nanos }, _) => outside(&millis.to_le_bytes(), SLOT, *nanos as usize),
        };
        slots.extend(word.to_le_bytes());
    }
    [&(types.len() as u32).to_be_bytes()[..], &header, &slots, &variable].concat()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn field() -> impl Strategy<Value = (KeyType, Value)> {
        let timestamp = |precision| KeyType::Timestamp { precision, zoned: false };
        let decimal = |precision| KeyType::Decimal { precision, scale: 2 };
        prop_oneof![
            Just((KeyType::Text, Value::Null)),
            any::<i8>().prop_map(|n| (KeyType::Integer(1), Value::Integer(n.into()))),
            any::<i32>().prop_map(|n| (KeyType::Date, Value::Integer(n.into()))),
            any::<i64>().prop_map(|n| (KeyType::Integer(8), Value::Integer(n))),
            (-1e9f32..1e9).prop_map(|n| (KeyType::Float, Value::Float(n.into()))),
            any::<i64>().prop_map(move |n| (decimal(18), Value::Decimal(n.into()))),
            (any::<i128>(), 0..128u32).prop_map(move |(n, shift)| (decimal(38), Value::Decimal(n >> shift))),
            vec(any::<u8>(), 0..20).prop_map(|bytes| (KeyType::Text, Value::Bytes(bytes))),
            any::<i64>().prop_map(move |millis| (timestamp(3), Value::Timestamp { millis, nanos: 0 })),
            (any::<i64>(), 0..1_000_000u32)
                .prop_map(move |(millis, nanos)| (timestamp(9), Value::Timestamp { millis, nanos })),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn rows_survive_a_round_trip(fields in vec(field(), 0..70)) {
            let (types, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
            prop_assert_eq!(decode(&encode(&values, &types), &types), Ok(values));
        }

        #[test]
        fn any_bytes_give_a_whole_row_or_an_error(fields in vec(field(), 1..4), bytes in vec(any::<u8>(), 0..64)) {
            let types: Vec<_> = fields.into_iter().map(|(key, _)| key).collect();
            let row = [&(types.len() as u32).to_be_bytes()[..], &bytes].concat();
            prop_assert!(decode(&row, &types).ok().is_none_or(|values| values.len() == types.len()));
        }
    }

    #[test]
    fn known_rows_have_javas_bytes() {
        assert_eq!(encode(&[], &[]), [0; 12]);
        let row = encode(&[Value::Bytes(b"ab".to_vec()), Value::Null], &[KeyType::Text, KeyType::Date]);
        assert_eq!(row, *b"\0\0\0\x02\0\x02\0\0\0\0\0\0ab\0\0\0\0\0\x82\0\0\0\0\0\0\0\0");
    }

    #[test]
    fn schema_spellings_are_read() {
        assert_eq!(KeyType::parse("DECIMAL(20, 4) NOT NULL"), Some(KeyType::Decimal { precision: 20, scale: 4 }));
        let zoned = KeyType::Timestamp { precision: 3, zoned: true };
        assert_eq!(KeyType::parse("TIMESTAMP(3) WITH LOCAL TIME ZONE"), Some(zoned));
        assert_eq!(KeyType::parse("VARIANT"), None);
    }
}
