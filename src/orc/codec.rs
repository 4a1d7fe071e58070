//! The compression of the chunks that make up a stream.

use std::{cell::RefCell, io::Read};

use zstd::zstd_safe::{DCtx, get_frame_content_size};

use super::{lzo, proto::Postscript};
use crate::{Error, Result};

const USUAL_BLOCK_BYTES: u64 = 256 << 10;
/// A chunk's header has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
const LZ4_BEST_RATIO: usize = 255;

type Inflate = fn(&[u8], usize, &mut Vec<u8>) -> Option<()>;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    inflate: Inflate,
    block_bytes: usize,
}

thread_local! {
    static ZSTD: RefCell<Option<DCtx<'static>>> = RefCell::new(DCtx::try_create());
}

impl Codec {
    /// `None` if the file is not compressed.
    pub(super) fn of(postscript: &Postscript) -> Result<Option<Self>> {
        let inflate: Inflate = match postscript.compression {
            0 => return Ok(None),
            1 => |chunk, limit, out| read_bounded(flate2::bufread::DeflateDecoder::new(chunk), limit, out),
            2 => snappy,
            3 => lzo::decompress,
            4 => lz4,
            5 => zstandard,
            6 => |chunk, limit, out| read_bounded(brotli::Decompressor::new(chunk, 4096), limit, out),
            other => return Err(Error::unsupported(format!("the ORC compression number {other} is unknown"))),
        };
        let block_bytes = postscript.block_size.unwrap_or(USUAL_BLOCK_BYTES).min(MAX_BLOCK_BYTES) as usize;
        Ok(Some(Self { inflate, block_bytes }))
    }

    /// Appends the first chunk of `stream` to `out`, and returns the length that it had there.
    pub(super) fn next_chunk(&self, stream: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        let cut_short = || Error::corrupt("an ORC stream ends in the middle of a chunk");
        let (&[low, middle, high], rest) = stream.split_first_chunk().ok_or_else(cut_short)?;
        let header = u32::from_le_bytes([low, middle, high, 0]);
        let chunk = rest.get(..header as usize >> 1).ok_or_else(cut_short)?;
        if header & 1 == 1 {
            out.extend_from_slice(chunk);
        } else if (self.inflate)(chunk, self.block_bytes, out).is_none() {
            return Err(Error::corrupt("an ORC chunk does not decompress, or is larger than the file's block size"));
        }
        Ok(3 + chunk.len())
    }
}

fn read_bounded(reader: impl Read, limit: usize, out: &mut Vec<u8>) -> Option<()> {
    (reader.take(limit as u64 + 1).read_to_end(out).ok()? <= limit).then_some(())
}

/// Offers `fill` that much room, and keeps what it says that it used.
fn append(out: &mut Vec<u8>, room: usize, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<()> {
    let start = out.len();
    out.resize(start + room, 0);
    let used = fill(&mut out[start..])?;
    out.truncate(start + used);
    Some(())
}

fn snappy(chunk: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let room = snap::raw::decompress_len(chunk).ok()?.min(limit);
    append(out, room, |room| snap::raw::Decoder::new().decompress(chunk, room).ok())
}

fn lz4(chunk: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    append(out, limit.min(chunk.len() * LZ4_BEST_RATIO), |room| lz4_flex::block::decompress_into(chunk, room).ok())
}

fn zstandard(chunk: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let room = get_frame_content_size(chunk).ok()?.map_or(limit, |stated| stated.min(limit as u64) as usize);
    append(out, room, |room| ZSTD.with_borrow_mut(|context| context.as_mut()?.decompress(room, chunk).ok()))
}
