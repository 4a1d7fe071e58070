//! `ancestors_of`: a snapshot and its ancestors, newest first, as far as they have not expired.

use crate::{
    Error, Result,
    api::{Row, spark::AncestorsOfRequest},
    error::reason,
    iceberg::Table,
    invocation::Invocation,
    report::Report,
};

pub(crate) async fn run(table: Table, request: &AncestorsOfRequest, call: &Invocation) -> Result<Report> {
    let head = table.head_id()?;
    call.check_latest(head)?;
    let newest = request.snapshot_id.or(head);
    let newest = newest.ok_or_else(|| Error::not_found(reason::SNAPSHOT_NOT_FOUND, "the table has no snapshot"))?;
    table.metadata.named_snapshot(newest)?;

    let mut report = Report { snapshot_id: head, ..Report::default() };
    report.set_columns(&[("snapshot_id", true), ("timestamp", true)]);
    let line = table.metadata.ancestors(newest);
    report.rows = line.map(|one| Row { cells: vec![one.snapshot_id().into(), one.timestamp_ms().into()] }).collect();
    Ok(report)
}
