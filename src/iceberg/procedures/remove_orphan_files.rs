//! `remove_orphan_files`: deletes old files in the table's directory that no snapshot of any branch or tag needs.
//!
//! It takes what Spark's procedure takes, and stops if the directory holds another table. It is safe to repeat.

use super::arguments::{given, meaningless, older_than, whole_table};
use crate::{
    Error, Result,
    api::RemoveOrphanFilesRequest,
    clock::{self, DAY_MILLIS},
    error::reason,
    iceberg::{
        Table,
        collector::{check_collectable, orphans::remove_orphans},
    },
    invocation::Invocation,
    report::Report,
    storage::Location,
};

const DEFAULT_AGE: i64 = 3 * DAY_MILLIS;

pub(crate) async fn run(table: Table, request: &RemoveOrphanFilesRequest, call: &Invocation) -> Result<Report> {
    whole_table(&table, "remove_orphan_files")?;
    meaningless("parallelism", request.parallelism.is_some())?;
    meaningless("mode", given(&request.mode).is_some())?;
    let (cutoff, within) = (cutoff(request, call)?, within(&table, request)?);
    check_collectable(&table)?;
    call.check_latest(table.head_id()?)?;

    let mut report = Report { snapshot_id: table.head_id()?, ..Report::default() };
    report.detail("cutoff", clock::describe(cutoff, &call.zone));
    report.absorb(remove_orphans(&table, &within, cutoff, call).await?);
    report.set_texts("result", [report.deleted.files().to_string(), report.deleted.bytes().to_string()]);
    Ok(report)
}

fn cutoff(request: &RemoveOrphanFilesRequest, call: &Invocation) -> Result<i64> {
    let now = call.now();
    let cutoff = older_than(&request.older_than, call)?.unwrap_or(now - DEFAULT_AGE);
    let shown = clock::describe(cutoff, &call.zone);
    if cutoff > now {
        let message =
            format!("older_than must be in the past, or files that are being written would be deleted; it is {shown}");
        return Err(Error::invalid(message));
    }
    if cutoff > now - DAY_MILLIS && !call.context.accept_live_writer {
        let message = format!(
            "older_than ({shown}) is less than a day ago, so files that a writer has yet to commit would count as orphans"
        );
        return Err(Error::precondition(reason::RECENT_CUTOFF, message)
            .advise("If no writer is running, add accept_live_writer => true to the call"));
    }
    Ok(cutoff)
}

fn within(table: &Table, request: &RemoveOrphanFilesRequest) -> Result<Location> {
    let Some(text) = given(&request.location) else { return Ok(table.location.clone()) };
    let location = Location::parse(text).map_err(|error| error.at("location"))?;
    if location != table.location && !location.is_inside(&table.location) {
        let message = format!("location {location} is outside {}, and may hold other tables' files", table.location);
        return Err(Error::precondition(reason::OUTSIDE_TABLE, message));
    }
    Ok(location)
}
