//! Apache Paimon tables.

mod all_roots;
mod cache;
mod catalog;
pub mod collector;
pub mod commit;
mod compat;
mod file_catalog;
pub mod format;
pub mod gate;
mod listings;
mod procedures;
pub mod reader;
pub mod records;
mod rollback;
pub mod roots;
mod staged;
pub mod state;
mod table;
pub mod view;

pub use compat::{run, survey};
pub(crate) use file_catalog::FileCatalog;
pub use format::file_names::MAIN_BRANCH;
pub use listings::{LISTINGS, list};
pub use procedures::due;
pub(crate) use procedures::serve;
pub use table::{Policy, Table};
