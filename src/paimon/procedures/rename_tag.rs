//! `rename_tag`: gives a tag another name, and keeps its lifetime.
//!
//! The new name is written before the old one goes, so a crash leaves both and never neither. The new file says which
//! file it is a copy of, and by that a repeat knows that it may go on. It then races with an attempt that may only be
//! slow, and two rules keep that attempt's deletes harmless:
//!
//! - Each attempt holds the old name until its delete is answered, and deletes only after it has seen the new name
//!   unheld and then present. Whoever removes that name in turn has begun later, so the last of them leaves a tag.
//! - A copy is withdrawn only by its writer, and only if no other attempt can have built on it.

use std::{slice, sync::Arc};

use super::tags::{self, file, renames};
use crate::{
    Error, Result,
    api::RenameTagRequest,
    error::reason,
    invocation::Invocation,
    paimon::{
        Table,
        collector::Hold,
        roots::{Root, RootKind, stale_plan},
        view::{self, Change},
    },
    report::Report,
    storage::Creation,
};

pub(crate) async fn run(table: Table, request: &RenameTagRequest, call: &Invocation) -> Result<Report> {
    let (from, to) = (&request.tag_name, &request.target_tag_name);
    tags::check_existing_name(from)?;
    tags::check_name(to)?;
    let (_, mut report) = tags::begin(&table, call).await?;
    report.set_result(format!("Rename [{from}] to [{to}] successfully."));
    let old = match tags::existing(&table, from).await {
        Err(error) if error.reason == reason::TAG_NOT_FOUND && has_moved(&table, from, to, call).await? => {
            view::update(&table, Change::default(), call, &mut report).await?;
            return Ok(report);
        }
        found => found?,
    };
    let new = table.root(&table.branch, RootKind::Tag, to, old.snapshot.clone())?;
    let rename = Rename { table: &table, old: &old, new: &new, call };
    rename.check_target(&rename.start_of_copy().await?).await?;
    renames::check_settled(&table, &new, call).await?;

    let change = Change { dying: slice::from_ref(&old), born: slice::from_ref(&new), frees_files: false };
    let view = view::prepare(&table, change, call, &mut report).await?;
    view.explain(&new, &mut report).await?;
    report.add_deleted(Arc::new(vec![old.file_row("renamed")]));
    if call.dry_run {
        return Ok(report);
    }

    call.control.checkpoint()?;
    let hold = renames::hold(&table, &old, to, call).await?;
    let creation = match rename.copy(&hold).await {
        Ok(creation) => creation,
        Err(error) => return hold.release(&table, Err(error)).await,
    };
    // After a failure the hold stays: a delete that was not answered may yet land.
    if table.is_published(&old).await? {
        old.delete(&table.storage).await?;
    }
    view.publish(call, &mut report).await?;
    // It also stays to tell the copy's writer, if that may still run, why the old name is gone.
    if creation == Creation::Taken && rename.has_rival(&hold).await.unwrap_or(true) {
        return Ok(report);
    }
    hold.release(&table, Ok(report)).await
}

/// Whether an attempt that did not end has got as far as removing the old name.
async fn has_moved(table: &Table, from: &str, to: &str, call: &Invocation) -> Result<bool> {
    for old in renames::attempts(table, from, to, call).await?.into_iter().flat_map(|attempt| attempt.roots) {
        if table.is_published(&table.root(&table.branch, RootKind::Tag, to, old.snapshot)?).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Rename<'a> {
    table: &'a Table,
    old: &'a Root,
    new: &'a Root,
    call: &'a Invocation,
}

impl Rename<'_> {
    async fn start_of_copy(&self) -> Result<Vec<u8>> {
        match self.table.storage.read_with_info(&self.old.location).await? {
            Some((json, info)) if json == self.old.snapshot.json => {
                Ok(file::start_of_copy(&json, &info, &self.new.name))
            }
            _ => Err(stale_plan(format!("{} was changed meanwhile", self.old))),
        }
    }

    /// The new name must be free, or have a copy of the old file.
    async fn check_target(&self, start_of_copy: &[u8]) -> Result<()> {
        match self.table.storage.read(&self.new.location).await? {
            Some(json) if !json.starts_with(start_of_copy) => Err(tags::taken(self.new)),
            _ => Ok(()),
        }
    }

    /// Whether another attempt at the same rename may be running.
    async fn has_rival(&self, hold: &Hold) -> Result<bool> {
        let attempts = renames::attempts(self.table, &self.old.name, &self.new.name, self.call).await?;
        Ok(attempts.iter().any(|attempt| attempt.is_running(self.call) && !hold.is(attempt)))
    }

    /// Writes the copy or finds it. After this the old name may go.
    async fn copy(&self, hold: &Hold) -> Result<Creation> {
        let Self { table, old, new, call } = *self;
        let start = self.start_of_copy().await?;
        let creation = table.storage.create(&new.location, file::with_own_mark(&start)).await?;
        if creation == Creation::Taken {
            self.check_target(&start).await?;
        } else if !table.is_published(old).await? && !self.has_rival(hold).await? {
            // Java may have deleted the tag, and its files with it.
            table.storage.delete(&new.location).await?;
            return Err(stale_plan(format!("{old} was removed meanwhile")));
        }
        keep_age(old, new);
        renames::check_settled(table, new, call).await?;
        match table.is_published(new).await? {
            true => Ok(creation),
            false => Err(Error::conflict(format!("{new} was removed or moved as soon as it was written"))),
        }
    }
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
