//! Strings and binaries, stored one after another or as keys into a stripe's dictionary.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BinaryArray, FixedSizeBinaryArray, StringArray},
    buffer::{NullBuffer, OffsetBuffer},
    error::ArrowError,
};

use super::{budget::Budget, input::Input, runs::Runs, schema::Kind};
use crate::{Error, Result};

pub(super) enum Strings {
    Direct { lengths: Runs<i64>, bytes: Input },
    Dictionary { starts: OffsetBuffer<i32>, bytes: Vec<u8>, keys: Runs<i64> },
}

pub(super) fn invalid(error: ArrowError) -> Error {
    Error::corrupt(format!("its ORC values do not fit their type: {error}"))
}

/// From the lengths of the values that are not NULL. Each of their items costs `item_bytes`.
pub(super) fn offsets(
    lengths: &[i64],
    nulls: Option<&NullBuffer>,
    item_bytes: usize,
    budget: &mut Budget,
) -> Result<OffsetBuffer<i32>> {
    if lengths.iter().any(|length| *length < 0) {
        return Err(Error::corrupt("it holds a negative ORC length"));
    }
    let mut lengths = lengths.iter().map(|length| *length as usize);
    // No budget is so large that an offset could overflow.
    budget.spend(lengths.clone().fold(0, usize::saturating_add).saturating_mul(item_bytes))?;
    Ok(match nulls {
        None => OffsetBuffer::from_lengths(lengths),
        Some(nulls) => {
            OffsetBuffer::from_lengths(nulls.iter().map(|valid| if valid { lengths.next().unwrap_or(0) } else { 0 }))
        }
    })
}

fn end(offsets: &OffsetBuffer<i32>) -> usize {
    offsets.last().map_or(0, |end| *end as usize)
}

impl Strings {
    pub(super) fn dictionary(
        size: usize,
        mut lengths: Runs<i64>,
        mut bytes: Input,
        keys: Runs<i64>,
        budget: &mut Budget,
    ) -> Result<Self> {
        budget.spend(size.saturating_mul(12))?;
        let starts = offsets(&lengths.take(size)?, None, 1, budget)?;
        Ok(Self::Dictionary { bytes: bytes.bytes(end(&starts))?, starts, keys })
    }

    /// `count` values, in the rows that are not NULL. Strings come as binaries if one of them is not UTF-8.
    pub(super) fn read(
        &mut self,
        count: usize,
        kind: Kind,
        nulls: Option<NullBuffer>,
        budget: &mut Budget,
    ) -> Result<ArrayRef> {
        let (offsets, bytes) = match self {
            Self::Direct { lengths, bytes } => {
                let offsets = offsets(&lengths.take(count)?, nulls.as_ref(), 1, budget)?;
                let bytes = bytes.bytes(end(&offsets))?;
                (offsets, bytes)
            }
            Self::Dictionary { starts, bytes, keys } => {
                let keys = keys.take(count)?;
                if keys.iter().any(|key| *key as u64 >= starts.len() as u64 - 1) {
                    return Err(Error::corrupt("it holds a key that its ORC dictionary lacks"));
                }
                let entry = |key: &i64| starts[*key as usize] as usize..starts[*key as usize + 1] as usize;
                let lengths: Vec<i64> = keys.iter().map(|key| entry(key).len() as i64).collect();
                let offsets = offsets(&lengths, nulls.as_ref(), 1, budget)?;
                let mut values = Vec::with_capacity(end(&offsets));
                keys.iter().for_each(|key| values.extend_from_slice(&bytes[entry(key)]));
                (offsets, values)
            }
        };
        let values = BinaryArray::try_new(offsets, bytes.into(), nulls).map_err(invalid)?;
        Ok(match kind {
            Kind::String => as_text(values),
            Kind::Char { letters, is_padded } => {
                as_text(values.iter().map(|value| value.map(|value| trimmed(value, letters, is_padded))).collect())
            }
            Kind::Fixed(length) => {
                budget.spend(values.iter().len().saturating_mul(length as usize))?;
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.iter(), length).map_err(invalid)?)
            }
            _ => Arc::new(values),
        })
    }
}

fn as_text(values: BinaryArray) -> ArrayRef {
    match StringArray::try_from_binary(values.clone()) {
        Ok(text) => Arc::new(text),
        Err(_) => Arc::new(values),
    }
}

fn trimmed(value: &[u8], letters: usize, is_padded: bool) -> &[u8] {
    let mut starts = value.iter().enumerate().filter(|(_, byte)| **byte & 0xc0 != 0x80);
    let value = starts.nth(letters).map_or(value, |(end, _)| &value[..end]);
    let padding = if is_padded { value.iter().rev().take_while(|byte| **byte == b' ').count() } else { 0 };
    &value[..value.len() - padding]
}
