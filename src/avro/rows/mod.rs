//! The records of a data file as Arrow arrays, a block at a time.

mod builder;
mod column;
#[cfg(test)]
mod tests;

use arrow::array::StructArray;

use self::builder::{Allowance, Builder};
pub(crate) use self::column::Column;
use super::{Codec, Cursor, Malformed, codec::MAX_BLOCK_BYTES, container::Header};
use crate::Result;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 32 << 20;
/// Records without any stored column take no bytes, so only this limits their number.
const MAX_EMPTY_RECORDS: usize = 1 << 24;

/// Takes the bytes that follow a file's header, in pieces of any size.
pub(crate) struct Blocks {
    codec: Codec,
    sync: Vec<u8>,
    /// Read up to `position`.
    stored: Vec<u8>,
    position: usize,
}

impl Blocks {
    pub(crate) fn new(header: &Header) -> Self {
        Self { codec: header.codec, sync: header.sync.clone(), stored: Vec::new(), position: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.stored.drain(..std::mem::take(&mut self.position));
        self.stored.extend_from_slice(bytes);
    }

    /// The next block's count of records and its compressed bytes, if it is all here.
    pub(crate) fn next_block(&mut self) -> Result<Option<(usize, &[u8])>> {
        let mut rest = Cursor(&self.stored[self.position..]);
        let (count, length) = match (rest.varint(), rest.varint()) {
            (Ok(count), Ok(length)) => (count, length),
            _ if rest.0.is_empty() => return Ok(None),
            (Err(malformed), _) | (_, Err(malformed)) => return Err(malformed.into()),
        };
        let within = |figure| usize::try_from(figure).ok().filter(|figure| *figure <= MAX_BLOCK_BYTES);
        let figures = within(count).zip(within(length));
        let (count, length) = figures.ok_or(Malformed("an Avro block has no valid size, or is larger than 64 MiB"))?;
        let Ok(framed) = rest.take(length + self.sync.len()) else { return Ok(None) };
        let (block, sync) = framed.split_at(length);
        if sync != self.sync {
            return Err(Malformed("an Avro block does not end in the file's sync marker").into());
        }
        self.position = self.stored.len() - rest.0.len();
        Ok(Some((count, block)))
    }

    /// At the end of the file.
    pub(crate) fn check_all_read(&self) -> Result<()> {
        match self.position == self.stored.len() {
            true => Ok(()),
            false => Err(Malformed("it is truncated: it ends in the middle of an Avro block").into()),
        }
    }
}

pub(crate) struct Rows {
    pub blocks: Blocks,
    /// The current block, decompressed and read up to `position`, and the records that it has left.
    plain: Vec<u8>,
    position: usize,
    left: usize,
    record: Builder,
    allowance: Allowance,
}

impl Rows {
    /// `columns` are all of the file's, and those that are skipped give NULL.
    pub(crate) fn new(header: &Header, columns: Vec<Column>) -> Result<Self> {
        let (blocks, record) = (Blocks::new(header), Builder::new(Column::record(columns))?);
        Ok(Self { blocks, plain: Vec::new(), position: 0, left: 0, record, allowance: Allowance::default() })
    }

    /// A full batch, or `None` if that needs more of the file.
    pub(crate) fn next_batch(&mut self) -> Result<Option<StructArray>> {
        while self.record.rows() < BATCH_ROWS && self.allowance.spent < BATCH_BYTES {
            if self.left == 0 {
                if !self.start_block()? {
                    return Ok(None);
                }
                continue;
            }
            let mut cursor = Cursor(&self.plain[self.position..]);
            self.record.read_item(&mut cursor, &mut self.allowance)?;
            (self.position, self.left) = (self.plain.len() - cursor.0.len(), self.left - 1);
        }
        self.allowance = Allowance::default();
        self.record.finish_rows().map(Some)
    }

    /// The last batch, once the whole file was pushed and [`Rows::next_batch`] has no more.
    pub(crate) fn finish(&mut self) -> Result<StructArray> {
        self.blocks.check_all_read()?;
        self.record.finish_rows()
    }

    fn start_block(&mut self) -> Result<bool> {
        if self.position < self.plain.len() {
            return Err(Malformed("an Avro block has bytes after its last record").into());
        }
        let codec = self.blocks.codec;
        let Some((count, block)) = self.blocks.next_block()? else { return Ok(false) };
        codec.decompress(block, &mut self.plain)?;
        if codec == Codec::Null {
            self.plain.extend_from_slice(block);
        }
        if count > self.plain.len().max(MAX_EMPTY_RECORDS) {
            return Err(Malformed("an Avro block is too short for its count of records").into());
        }
        (self.position, self.left) = (0, count);
        Ok(true)
    }
}
