//! Released names of what has since been renamed or moved.

pub use super::removal::Removal as Doom;
