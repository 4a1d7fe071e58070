//! The error of the decoders.

use crate::Error;

/// Why bytes are not what they should be. It is small, because the decoders pass it around in their hot loops.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Error::corrupt(malformed.0)
    }
}
