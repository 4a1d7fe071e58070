//! Avro container files, decoded by the writer's own schema without building values.
//!
//! A decoder names the few fields that it wants and skips the rest, which is most of a manifest.

mod codec;
mod container;
mod cursor;
mod malformed;
mod names;
pub(crate) mod rows;
mod shape;
mod vet;
pub(crate) mod write;

pub use codec::Codec;
pub(crate) use container::Header;
pub use container::{Block, Container, Encoding, Windowed};
pub use cursor::Cursor;
pub use malformed::Malformed;
pub use shape::{Field, Shape, select};
pub use vet::vet;
