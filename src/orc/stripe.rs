//! One stripe: where the streams of the chosen columns lie, and their rows in batches.

use std::{collections::HashSet, ops::Range};

use arrow::array::{Array, StructArray};
use bytes::Bytes;

use super::{
    budget::Budget,
    column::{Fields, Streams},
    input::Input,
    proto::{Stream, StripeFooter, decode},
    schema::{Column, Kind},
    tail::{Stripe, Tail},
};
use crate::{Error, Result};

/// A power of two, so that smaller batches end where larger ones did.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 64 << 20;
/// For a single row, and again for a stripe's dictionaries.
const MAX_BYTES: usize = 512 << 20;

pub(crate) struct Layout {
    columns: Vec<Column>,
    rows: u64,
    /// By column and kind of stream.
    ranges: Vec<((u32, i32), Range<u64>)>,
    streams: Streams,
}

impl Layout {
    /// `footer` holds the bytes of the stripe's footer, and `columns` are some of the tail's.
    pub(crate) fn parse(tail: &Tail, stripe: &Stripe, footer: Bytes, columns: &[Column]) -> Result<Self> {
        let footer: StripeFooter = decode(Input::new(footer, tail.codec).footer()?, "stripe footer")?;
        let (mut wanted, mut pending) = (HashSet::new(), Vec::from_iter(columns));
        while let Some(column) = pending.pop() {
            if column.kind != Kind::Skipped {
                wanted.insert(column.number);
                pending.extend(&column.children);
            }
        }
        let (mut ranges, mut start) = (Vec::new(), stripe.start);
        for stream in &footer.streams {
            let end = start.saturating_add(stream.length);
            if end > stripe.footer.start {
                return Err(Error::corrupt("an ORC stream ends after its stripe does"));
            }
            if wanted.contains(&stream.column) && stream.kind <= Stream::SECONDARY && end > start {
                ranges.push(((stream.column, stream.kind), start..end));
            }
            start = end;
        }
        let streams = Streams {
            bytes: Default::default(),
            codec: tail.codec,
            encodings: footer.encodings,
            writer_zone: String::from_utf8_lossy(&footer.writer_zone).into(),
            is_proleptic: tail.is_proleptic,
        };
        Ok(Self { columns: columns.to_vec(), rows: stripe.rows, ranges, streams })
    }

    pub(crate) fn ranges(&self) -> Vec<Range<u64>> {
        self.ranges.iter().map(|(_, range)| range.clone()).collect()
    }

    /// `bytes` are what the file has in [`Layout::ranges`].
    pub(crate) fn rows(mut self, bytes: Vec<Bytes>) -> Rows {
        self.streams.bytes = self.ranges.iter().map(|(name, _)| *name).zip(bytes).collect();
        Rows { layout: self, decoders: None, batch_rows: BATCH_ROWS, decoded: 0, given: 0 }
    }
}

pub(crate) struct Rows {
    layout: Layout,
    decoders: Option<Fields>,
    batch_rows: usize,
    decoded: u64,
    given: u64,
}

impl Rows {
    /// Nothing says beforehand how large rows are. If a batch proves too large, the stripe starts over in smaller ones.
    fn batch(&mut self) -> Result<StructArray> {
        loop {
            let Layout { columns, streams, rows, .. } = &self.layout;
            let decoders = match &mut self.decoders {
                Some(decoders) => decoders,
                none => none.insert(Fields::new(columns, streams, &mut Budget::new(MAX_BYTES))?),
            };
            let mut budget = Budget::new(if self.batch_rows == 1 { MAX_BYTES } else { BATCH_BYTES });
            match decoders.read((rows - self.decoded).min(self.batch_rows as u64) as usize, None, &mut budget) {
                Err(_) if budget.is_overdrawn && self.batch_rows > 1 => {
                    (self.decoders, self.decoded, self.batch_rows) = (None, 0, self.batch_rows.div_ceil(8));
                }
                outcome => {
                    let batch = outcome?;
                    self.decoded += batch.len() as u64;
                    if self.decoded > self.given {
                        return Ok(batch);
                    }
                }
            }
        }
    }
}

impl Iterator for Rows {
    type Item = Result<StructArray>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (self.given < self.layout.rows).then(|| self.batch())?;
        self.given = if batch.is_ok() { self.decoded } else { self.layout.rows };
        Some(batch)
    }
}
