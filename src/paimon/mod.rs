//! Apache Paimon tables.

mod all_roots;
mod cache;
pub mod collector;
pub mod commit;
mod compat;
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
pub use listings::{LISTINGS, list};
pub use procedures::due;
pub(crate) use procedures::serve;
pub use table::{MAIN_BRANCH, Policy, Table};
