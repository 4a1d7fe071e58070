//! Released functions that now wrap others.

use super::{Table, serve};
use crate::{Result, api::Procedure, invocation::Invocation, report::Report};

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    Ok(serve(table, procedure, call).await?.report)
}
