//! The bytes of one stream, decompressed a chunk at a time.

use bytes::{Buf, Bytes};

use super::codec::Codec;
use crate::{Error, Result};

const MAX_FOOTER_BYTES: usize = 16 << 20;

pub(super) fn ended() -> Error {
    Error::corrupt("an ORC stream ends before its values do, or holds a run that is not valid")
}

pub(super) struct Input {
    codec: Option<Codec>,
    stored: Bytes,
    /// Decompressed, and read up to `position`.
    plain: Vec<u8>,
    position: usize,
}

impl Input {
    pub(super) fn new(stored: Bytes, codec: Option<Codec>) -> Self {
        Self { codec, stored, plain: Vec::new(), position: 0 }
    }

    /// All of a file's footer, or of a stripe's.
    pub(super) fn footer(mut self) -> Result<Bytes> {
        match self.window(MAX_FOOTER_BYTES + 1)? {
            plain if plain.len() > MAX_FOOTER_BYTES => Err(Error::unsupported("an ORC footer is larger than 16 MiB")),
            plain => Ok(Bytes::copy_from_slice(plain)),
        }
    }

    /// The next bytes: at least `wanted`, or all that are left.
    #[inline]
    fn window(&mut self, wanted: usize) -> Result<&[u8]> {
        let Some(codec) = &self.codec else { return Ok(&self.stored) };
        while self.plain.len() - self.position < wanted && !self.stored.is_empty() {
            self.plain.drain(..std::mem::take(&mut self.position));
            let length = codec.next_chunk(&self.stored, &mut self.plain)?;
            self.stored.advance(length);
        }
        Ok(&self.plain[self.position..])
    }

    /// Has `read` take something of at most `longest` bytes from the front of a slice.
    #[inline]
    pub(super) fn read<T>(&mut self, longest: usize, read: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T> {
        let mut window = self.window(longest)?;
        let before = window.len();
        let value = read(&mut window).ok_or_else(ended)?;
        let used = before - window.len();
        match self.codec {
            Some(_) => self.position += used,
            None => self.stored.advance(used),
        }
        Ok(value)
    }

    pub(super) fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            self.read(1, |window| {
                let share = window.len().min(length - bytes.len());
                bytes.extend_from_slice(window.split_off(..share)?);
                (share > 0).then_some(())
            })?;
        }
        Ok(bytes)
    }
}
