//! `reset_consumer`: moves a streaming reader's position to a snapshot, or deletes it, as Java's procedure does.
//!
//! The old position need not be readable, so this also repairs a consumer whose file is damaged.

use super::clear_consumers::{consumer_files, describe, remove};
use crate::{
    Error, Result,
    api::ResetConsumerRequest,
    error::reason,
    invocation::Invocation,
    paimon::{Table, collector::Hold},
    report::Report,
};

pub(crate) async fn run(table: Table, request: &ResetConsumerRequest, call: &Invocation) -> Result<Report> {
    let id = &request.consumer_id;
    if id.trim().is_empty() || id.contains(['/', '\\']) || id.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "{id:?} is not a consumer's id: it must not be blank, or contain `/`, `\\` or a control character"
        )));
    }
    let (series, mut consumers) = tokio::try_join!(table.snapshots(), consumer_files(&table))?;
    call.check_latest(series.latest())?;
    consumers.retain(|(name, _)| name == id);
    let mut report = Report { snapshot_id: series.latest(), ..Report::default() };
    report.set_result("Success");

    let Some(next) = request.next_snapshot_id else {
        if consumers.is_empty() {
            report.warn(format!("there is no consumer {id:?}; `lakeside list consumers` shows those there are"));
        }
        remove(&table, consumers, call, &mut report).await?;
        return Ok(report);
    };
    let Some(target) = table.load(&series, |id| id == next).await?.pop().filter(|root| !root.hidden) else {
        let there = match series.earliest().zip(series.latest()) {
            Some((earliest, latest)) => format!("choose one from {earliest} to {latest}"),
            None => "the table has none".to_owned(),
        };
        return Err(Error::not_found(reason::SNAPSHOT_NOT_FOUND, format!("snapshot {next} does not exist; {there}")));
    };
    match consumers.first() {
        Some((_, file)) => report.detail("before", describe(&table, id, file, call).await?),
        None => {
            report.warn(format!("consumer {id:?} is new; until a reader moves it, it keeps snapshot {next} and later"))
        }
    }
    report.detail("next_snapshot", next);
    if !call.dry_run {
        let file = table.branch_directory(&table.branch)?.join("consumer")?.child(&format!("consumer-{id}"))?;
        // Another Lakeside may be about to expire the very snapshot that the reader is sent to.
        let hold = Hold::take(&table, "reset-consumer", &target, call).await?;
        let written = table.storage.put(&file, format!("{{\n  \"nextSnapshot\" : {next}\n}}")).await;
        hold.release(&table, written).await?;
    }
    Ok(report)
}
