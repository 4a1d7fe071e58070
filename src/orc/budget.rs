//! A limit on decoded bytes. A few bytes of runs can claim any number of values, so each claim is paid for first.

use crate::{Error, Result};

pub(super) struct Budget {
    left: usize,
    pub is_overdrawn: bool,
}

impl Budget {
    pub(super) fn new(bytes: usize) -> Self {
        Self { left: bytes, is_overdrawn: false }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.is_overdrawn = bytes > self.left;
        if self.is_overdrawn {
            return Err(Error::unsupported("one row, or the dictionaries of one ORC stripe, take over 512 MiB"));
        }
        self.left -= bytes;
        Ok(())
    }
}
