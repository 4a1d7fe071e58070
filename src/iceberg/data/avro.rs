//! An Avro data or delete file, read a window at a time.

use arrow::{
    array::{Array, StructArray},
    datatypes::{DataType, Field, Fields},
};
use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};

use super::{
    conform::Ids,
    projection::{StoredColumn, project},
    source::Source,
};
use crate::{
    Error, Result,
    avro::{
        Header,
        rows::{Blocks, Column, Rows},
    },
};

pub(crate) const AVRO_WINDOW_BYTES: u64 = 8 << 20;
const HEADER_GUESS: u64 = 64 << 10;
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) struct AvroFile {
    source: Source,
    header: Header,
    columns: Vec<Column>,
    /// How much of the file was read.
    offset: u64,
}

impl AvroFile {
    pub(super) async fn open(mut source: Source) -> Result<Self> {
        let (most, mut length) = (source.size.min(MAX_HEADER_BYTES), HEADER_GUESS);
        let header = loop {
            match Header::parse(&source.hold(0..length.min(most)).await?) {
                Err(_) if length < most => length *= 16,
                outcome => break outcome.map_err(|error| source.blame(error))?,
            }
        };
        let columns = Column::parse(&header.schema).map_err(|error| source.blame(error))?;
        Ok(Self { offset: header.length as u64, source, header, columns })
    }

    pub(super) fn fields(&self) -> Fields {
        self.columns.iter().map(Column::field).collect()
    }

    /// Only the blocks say, so this reads the whole file.
    pub(super) async fn count_rows(&mut self) -> Result<u64> {
        let (mut blocks, mut rows) = (Blocks::new(&self.header), 0);
        while let Some(window) = self.next_window().await? {
            blocks.push(&window);
            while let Some((count, _)) = blocks.next_block().map_err(|error| self.source.blame(error))? {
                rows += count as u64;
            }
        }
        self.offset = self.header.length as u64;
        blocks.check_all_read().map(|()| rows).map_err(|error| self.source.blame(error))
    }

    /// The stream fails unless the file has the `expected` number of rows.
    pub(super) fn read(
        mut self,
        ids: Ids<'_>,
        wanted: &Fields,
        expected: u64,
    ) -> Result<BoxStream<'static, Result<StructArray>>> {
        let mut columns = std::mem::take(&mut self.columns);
        let rows = project(&mut columns, ids, &[wanted]).and_then(|()| Rows::new(&self.header, columns));
        let rows = rows.map_err(|error| self.source.blame(error))?;
        let batches = stream::try_unfold(Some((self, rows, 0)), move |state| async move {
            let Some((mut file, mut rows, before)) = state else { return Ok(None) };
            let (batch, is_last) = file.next_batch(&mut rows).await?;
            let count = before + batch.len() as u64;
            if count > expected || (is_last && count < expected) {
                let found = if is_last { count.to_string() } else { "more".to_owned() };
                let message = format!("it has {found} rows, but its manifest says {expected}");
                return Err(file.source.blame(Error::corrupt(message)));
            }
            Ok(Some((batch, (!is_last).then_some((file, rows, count)))))
        });
        Ok(batches.boxed())
    }

    /// With whether it is the last.
    async fn next_batch(&mut self, rows: &mut Rows) -> Result<(StructArray, bool)> {
        loop {
            if let Some(batch) = rows.next_batch().map_err(|error| self.source.blame(error))? {
                return Ok((batch, false));
            }
            match self.next_window().await? {
                Some(window) => rows.blocks.push(&window),
                None => return Ok((rows.finish().map_err(|error| self.source.blame(error))?, true)),
            }
        }
    }

    async fn next_window(&mut self) -> Result<Option<Bytes>> {
        let range = self.offset..self.source.size.min(self.offset + AVRO_WINDOW_BYTES);
        self.offset = range.end;
        if range.is_empty() { Ok(None) } else { self.source.read(range).await.map(Some) }
    }
}

impl StoredColumn for Column {
    fn field(&self) -> Field {
        Column::field(self)
    }

    fn children(&mut self) -> &mut [Self] {
        &mut self.children
    }

    fn skip(&mut self) {
        self.is_skipped = true;
    }

    fn read_as(&mut self, wanted: &DataType) -> Result<()> {
        Column::read_as(self, wanted);
        Ok(())
    }
}
