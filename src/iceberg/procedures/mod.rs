//! The procedures of an Iceberg table, one file each.

mod arguments;
pub mod delete_from_dataset;
mod expire_snapshots;
mod remove_orphan_files;
mod rollback_to;
mod tags;

use super::Table;
use crate::{Error, Result, api::Procedure, invocation::Invocation, report::Report};

pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    table.begin(call).await?;
    match procedure {
        Procedure::ExpireSnapshots(request) => expire_snapshots::run(table, request, call).await,
        Procedure::RemoveOrphanFiles(request) => remove_orphan_files::run(table, request, call).await,
        Procedure::RollbackTo(request) => rollback_to::by_name(table, request, call).await,
        Procedure::RollbackToTimestamp(request) => rollback_to::by_timestamp(table, request, call).await,
        Procedure::CreateTag(request) => tags::create(table, request, call).await,
        Procedure::DeleteTag(request) => tags::delete(table, request, call).await,
        other => Err(Error::unsupported(format!(
            "{} is for Paimon tables, and this is an Iceberg table",
            other.envelope().procedure
        ))),
    }
}
