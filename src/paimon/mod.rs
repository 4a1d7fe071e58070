//! Apache Paimon tables.

pub mod format;
pub mod gate;
pub mod reader;
pub mod records;
pub mod roots;
pub mod survey;
mod table;

pub use table::{MAIN_BRANCH, Policy, Table};

use crate::{
    Error, Result,
    api::Procedure,
    invocation::Invocation,
    report::{Dataset, Report},
};

/// The names that [`list`] takes.
pub const LISTINGS: [&str; 7] = ["snapshots", "tags", "changelogs", "partitions", "files", "branches", "consumers"];

pub async fn run(_table: Table, procedure: &Procedure, _call: &Invocation) -> Result<Report> {
    Err(Error::unsupported(format!("{} is not available on Paimon tables", procedure.envelope().procedure)))
}

/// Times in the listing are wall clocks of `zone`.
pub async fn list(_table: Table, listing: &str, _zone: &jiff::tz::TimeZone) -> Result<Dataset> {
    Err(Error::unsupported(format!("{listing} is not available on Paimon tables")))
}
