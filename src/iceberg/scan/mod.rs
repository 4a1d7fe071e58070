//! The live data files of a branch that a filter may match, each with the deletes that apply to it.

mod delete_index;
mod files;
mod scanner;

pub(crate) use delete_index::referenced_path;
pub use files::{Listed, Scan, ScanFile, SharedDeletes};
pub(crate) use files::{by_path, digest};
pub(crate) use scanner::Scanner;

pub use super::prune::pruner::Pruning;
