//! `rename_tag`: gives a tag another name, and keeps its lifetime.
//!
//! The new name is written before the old one goes, so a crash leaves both and never neither.

use std::{slice, sync::Arc};

use super::tags;
use crate::{
    Result,
    api::RenameTagRequest,
    invocation::Invocation,
    paimon::{
        Table,
        roots::{Root, RootKind},
        view::{self, Change},
    },
    report::Report,
};

pub(crate) async fn run(table: Table, request: &RenameTagRequest, call: &Invocation) -> Result<Report> {
    let (from, to) = (&request.tag_name, &request.target_tag_name);
    tags::check_existing_name(from)?;
    tags::check_name(to)?;
    let (_, mut report) = tags::begin(&table, call).await?;
    let old = tags::existing(&table, from).await?;
    let new = table.root(&table.branch, RootKind::Tag, to, old.snapshot.clone())?;
    tags::check_free(&table, &new).await?;

    let change = Change { dying: slice::from_ref(&old), born: slice::from_ref(&new), frees_files: false };
    let view = view::prepare(&table, change, call, &mut report).await?;
    view.explain(&new, &mut report).await?;
    report.add_deleted(Arc::new(vec![old.file_row("renamed")]));
    report.set_result(format!("Rename [{from}] to [{to}] successfully."));
    if call.dry_run {
        return Ok(report);
    }

    let rename = async {
        tags::write_new(&table, &new, &old).await?;
        keep_age(&old, &new);
        old.delete(&table.storage).await
    };
    tags::holding(&table, &new, &old, call, rename).await?;
    view.publish(call, &mut report).await?;
    Ok(report)
}

/// `expire_tags` dates a tag without a lifetime by its file, and on a disk Java's rename keeps that date.
fn keep_age(old: &Root, new: &Root) {
    if let Some((old, new)) = old.location.disk_path().zip(new.location.disk_path()) {
        let modified = std::fs::metadata(old).and_then(|file| file.modified());
        let kept = modified.and_then(|modified| std::fs::File::open(new)?.set_modified(modified));
        if let Err(error) = kept {
            tracing::warn!(%error, "a renamed tag counts as new");
        }
    }
}
