//! Apache Paimon tables.

pub mod collector;
pub mod commit;
pub mod format;
pub mod gate;
mod listings;
mod procedures;
pub mod reader;
pub mod records;
mod rollback;
pub mod roots;
pub mod state;
pub mod survey;
mod table;
pub mod view;

pub use listings::{LISTINGS, list};
pub use procedures::{due, run};
pub use table::{MAIN_BRANCH, Policy, Table};
