//! `replace_tag`: moves a tag to another snapshot, with a new lifetime or none.
//!
//! As in Java it deletes no data file, because someone may be reading the tag or making a branch from it.

use std::slice;

use super::tags;
use crate::{
    Result,
    api::ReplaceTagRequest,
    invocation::Invocation,
    paimon::{
        Table,
        roots::stale_plan,
        view::{self, Change},
    },
    report::Report,
};

pub(crate) async fn run(table: Table, request: &ReplaceTagRequest, call: &Invocation) -> Result<Report> {
    tags::check_existing_name(&request.tag)?;
    let lifetime = tags::lifetime(&request.time_retained)?;
    let (series, mut report) = tags::begin(&table, call).await?;
    let old = tags::existing(&table, &request.tag).await?;
    let source = tags::source(&table, &series, request.snapshot_id, "replace").await?;
    let new = tags::draft(&table, &request.tag, &source, lifetime, call).await?;

    let view =
        view::prepare(&table, Change { born: slice::from_ref(&new), ..Change::default() }, call, &mut report).await?;
    view.explain(&new, &mut report).await?;
    report.detail("tagged_snapshot", new.id());
    report.detail("previous_snapshot", old.id());
    if !old.is_same(&new) {
        tags::warn_of_restores(&table, &series, slice::from_ref(&old), &mut report).await?;
        if !series.contains(old.id()) {
            report
                .detail("left", format!("files that only snapshot {} needed stay until remove_orphan_files", old.id()));
        }
    }
    report.set_result("Success");
    if call.dry_run {
        return Ok(report);
    }

    let replace = async {
        table.storage.put(&new.location, new.snapshot.json.clone()).await?;
        if table.is_published(&source).await? {
            return Ok(());
        }
        table.storage.put(&old.location, old.snapshot.json.clone()).await?;
        Err(stale_plan(format!("{source} was removed meanwhile")))
    };
    tags::holding(&table, &new, &source, call, replace).await?;
    view.publish(call, &mut report).await?;
    Ok(report)
}
