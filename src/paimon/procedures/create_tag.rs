//! `create_tag`: names a snapshot. Of several calls for one name, one wins.

use super::tags;
use crate::{Result, api::CreateTagRequest, invocation::Invocation, paimon::Table, report::Report};

pub(crate) async fn run(table: Table, request: &CreateTagRequest, call: &Invocation) -> Result<Report> {
    tags::check_name(&request.tag)?;
    let lifetime = tags::lifetime(&request.time_retained)?;
    let (series, mut report) = tags::begin(&table, call).await?;
    let source = tags::source(&table, &series, request.snapshot_id, "create").await?;
    tags::create(&table, &request.tag, &source, lifetime, call, &mut report).await?;
    report.set_result("Success");
    Ok(report)
}
