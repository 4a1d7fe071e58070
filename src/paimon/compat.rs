//! Released names of what has since been renamed, and functions that now wrap others.

use super::{Table, serve};
use crate::{Result, api::Procedure, invocation::Invocation, report::Report};

/// Every root of every branch.
pub mod survey {
    pub use crate::paimon::all_roots::{AllRoots as Survey, Branch};
}

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    Ok(serve(table, procedure, call).await?.report)
}
