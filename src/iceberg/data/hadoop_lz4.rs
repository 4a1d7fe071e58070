//! Reads the files that Java writes with the codec `lz4`.
//!
//! Hadoop cuts a page into blocks of 256 KiB, and the `parquet` crate fails on most pages that have several. So it is
//! asked for the pages as they are stored, and is given them back decompressed.

use std::{collections::HashMap, sync::Arc};

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups},
        async_reader::{AsyncFileReader, ParquetObjectReader},
        parquet_to_arrow_field_levels,
    },
    basic::Compression,
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData},
        serialized_reader::SerializedPageReader,
    },
};

use super::BATCH_ROWS;

/// No block grows more, so a damaged length cannot claim gigabytes.
const BEST_RATIO: usize = 255;

pub(super) fn is_used(footer: &ParquetMetaData) -> bool {
    let mut chunks = footer.row_groups().iter().flat_map(RowGroupMetaData::columns);
    footer.file_metadata().created_by().is_some_and(|writer| writer.starts_with("parquet-mr"))
        && chunks.all(|chunk| chunk.compression() == Compression::LZ4)
}

pub(super) fn read(
    input: ParquetObjectReader,
    footer: ArrowReaderMetadata,
    mask: ProjectionMask,
) -> stream::BoxStream<'static, Result<RecordBatch>> {
    let groups = stream::iter(footer.metadata().row_groups().to_vec());
    let readers = groups.then(move |group| open(input.clone(), footer.clone(), mask.clone(), group));
    readers.map_ok(|batches| stream::iter(batches).map_err(ParquetError::from)).try_flatten().boxed()
}

async fn open(
    mut input: ParquetObjectReader,
    footer: ArrowReaderMetadata,
    mask: ProjectionMask,
    group: RowGroupMetaData,
) -> Result<ParquetRecordBatchReader> {
    let range = |chunk: &ColumnChunkMetaData| {
        let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
        Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
    };
    let leaves: Vec<usize> = (0..group.num_columns()).filter(|leaf| mask.leaf_included(*leaf)).collect();
    let ranges: Option<Vec<_>> = leaves.iter().map(|leaf| range(group.columns().get(*leaf)?)).collect();
    let chunks = leaves.into_iter().zip(input.get_byte_ranges(ranges.ok_or_else(damaged)?).await?).collect();
    let levels = parquet_to_arrow_field_levels(footer.parquet_schema(), mask, Some(footer.schema().fields()))?;
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &Fetched { footer, group, chunks }, BATCH_ROWS, None)
}

fn damaged() -> ParquetError {
    ParquetError::General("an LZ4 column chunk is damaged".to_owned())
}

/// One row group, with the bytes of its chosen columns.
struct Fetched {
    footer: ArrowReaderMetadata,
    group: RowGroupMetaData,
    chunks: HashMap<usize, Bytes>,
}

impl RowGroups for Fetched {
    fn num_rows(&self) -> usize {
        self.group.num_rows().unsigned_abs() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, bytes) = self.group.columns().get(leaf).zip(self.chunks.get(&leaf)).ok_or_else(damaged)?;
        let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        let as_stored = as_stored.set_dictionary_page_offset(None).set_data_page_offset(0).build()?;
        let pages = SerializedPageReader::new(Arc::new(bytes.clone()), &as_stored, self.num_rows(), None)?;
        Ok(Box::new(OneChunk(Some(Box::new(Pages(pages))))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(&self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct Pages(SerializedPageReader<Bytes>);

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.0.get_next_page()? else { return Ok(None) };
        let (bytes, plain) = match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
        };
        let (levels, compressed) = bytes.split_at_checked(plain).ok_or_else(damaged)?;
        *bytes = decompress(compressed, levels.to_vec()).ok_or_else(damaged)?.into();
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

/// Each run has its plain length, and then as many blocks as fill it, each after its own length.
fn decompress(mut input: &[u8], mut output: Vec<u8>) -> Option<Vec<u8>> {
    let length = |input: &mut &[u8]| Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?) as usize);
    while !input.is_empty() {
        let (mut filled, most) = (output.len(), input.len().saturating_mul(BEST_RATIO));
        output.resize(filled + length(&mut input).filter(|plain| *plain <= most)?, 0);
        while filled < output.len() {
            let size = length(&mut input)?;
            filled += lz4_flex::block::decompress_into(input.split_off(..size)?, output.get_mut(filled..)?).ok()?;
        }
    }
    Some(output)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TWO_BLOCKS: &[u8] = b"\0\0\0\x0d\0\0\0\x07\x23ab\x02\0\x10c\0\0\0\x04\x30xyz";

    #[test]
    fn a_run_may_have_several_blocks_and_a_page_several_runs() {
        let page = [TWO_BLOCKS, b"\0\0\0\x01\0\0\0\x02\x10!\0\0\0\0"].concat();
        assert_eq!(decompress(&page, b"levels ".into()).unwrap(), b"levels ababababacxyz!");
    }

    #[test]
    fn a_run_must_have_the_length_that_it_claims() {
        for claimed in [12, 14, u32::MAX] {
            assert_eq!(decompress(&[&claimed.to_be_bytes(), &TWO_BLOCKS[4..]].concat(), Vec::new()), None);
        }
    }

    proptest! {
        #[test]
        fn a_damaged_page_is_refused_or_has_its_length(place in 4..TWO_BLOCKS.len(), byte: u8) {
            let mut page = TWO_BLOCKS.to_vec();
            page[place] = byte;
            prop_assert!(decompress(&page, Vec::new()).is_none_or(|plain| plain.len() == 13));
            prop_assert_eq!(decompress(&TWO_BLOCKS[..place], Vec::new()), None);
        }
    }
}
