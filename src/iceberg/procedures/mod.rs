//! The procedures of an Iceberg table, one file each.

pub mod delete_from_dataset;
mod expire_snapshots;
mod remove_orphan_files;
mod rollback_to;
mod tags;

use super::{MAIN_BRANCH, Table};
use crate::{Error, Result, api::Procedure, clock, invocation::Invocation, report::Report};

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

/// Flink users write an empty string for an argument that they mean to leave out.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.trim().is_empty())
}

fn older_than(argument: &Option<String>, call: &Invocation) -> Result<Option<i64>> {
    let parsed = given(argument).map(|text| clock::parse_local_time(text, &call.zone));
    parsed.transpose().map_err(|error| error.at("older_than"))
}

fn meaningless(argument: &str, is_given: bool) -> Result<()> {
    match is_given {
        true => Err(Error::invalid(format!("{argument} has no meaning for an Iceberg table; leave it out"))),
        false => Ok(()),
    }
}

fn whole_table(table: &Table, procedure: &str) -> Result<()> {
    match table.branch == MAIN_BRANCH {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("{procedure} covers every branch of an Iceberg table; name the table itself")))
        }
    }
}
