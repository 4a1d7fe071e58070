//! `create_tag_from_watermark`: tags the oldest snapshot, or tagged snapshot, whose watermark is at or above a value.

use super::tags;
use crate::{
    Error, Result, api::CreateTagFromWatermarkRequest, error::reason, invocation::Invocation, paimon::Table,
    report::Report,
};

pub(crate) async fn run(table: Table, request: &CreateTagFromWatermarkRequest, call: &Invocation) -> Result<Report> {
    tags::check_name(&request.tag)?;
    let lifetime = tags::lifetime(&request.time_retained)?;
    let (series, mut report) = tags::begin(&table, call).await?;
    let source = tags::first_from(&table, &series, request.watermark, |root| root.snapshot.real_watermark()).await?;
    let source = source.ok_or_else(|| {
        let message = format!("Could not find any snapshot whose watermark later than {}.", request.watermark);
        Error::not_found(reason::SNAPSHOT_NOT_FOUND, message)
    })?;
    tags::create(&table, &request.tag, &source, lifetime, call, &mut report).await?;
    tags::set_chosen(&mut report, &request.tag, &source);
    Ok(report)
}
