//! Paimon's procedures, one to a file. Each reads top down: arguments, plan, apply, report.

mod expire_changelogs;
mod expire_snapshots;
mod limits;

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::{Table, collector::STALE_PLAN, gate};
use crate::{Error, Result, api::Procedure, invocation::Invocation, report::Report};

/// Runs a procedure, and starts it again if the table changed under its plan before anything was written.
pub async fn run(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    gate::check_maintainable(&table)?;
    let table = table.in_zone(&call.zone)?;
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(7).with_jitter();
    (|| dispatch(table.clone(), procedure, call)).retry(backoff).when(|error| error.reason == STALE_PLAN).await
}

async fn dispatch(table: Table, procedure: &Procedure, call: &Invocation) -> Result<Report> {
    call.control.checkpoint()?;
    match procedure {
        Procedure::ExpireSnapshots(request) => expire_snapshots::run(table, request, call).await,
        Procedure::ExpireChangelogs(request) => expire_changelogs::run(table, request, call).await,
        other => Err(Error::unsupported(format!("{} is not available on Paimon tables", other.envelope().procedure))),
    }
}

/// Flink users write an empty string for an argument that they mean to leave out.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.trim().is_empty())
}
