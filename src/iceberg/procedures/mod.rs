//! The procedures of an Iceberg table, one file each.

use super::Table;
use crate::{Error, Result, api::Procedure, invocation::Invocation, report::Report};

pub async fn run(_table: Table, procedure: &Procedure, _call: &Invocation) -> Result<Report> {
    Err(Error::unsupported(format!(
        "{} is for Paimon tables, and this is an Iceberg table",
        procedure.envelope().procedure
    )))
}
