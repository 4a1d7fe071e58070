//! `rollback_to_as_latest`: commits an earlier state as a new snapshot, and deletes nothing.
//!
//! Our collector knows that files can come back. Java's expiry does not, so a restore by id also makes the permanent
//! tag that Java relies on.

use std::{collections::BTreeSet, sync::Arc};

use super::target;
use crate::{
    ErrorKind, Result,
    api::RollbackToAsLatestRequest,
    invocation::Invocation,
    paimon::{
        Table,
        collector::{Hold, check_whole},
        commit::{self, Outcome, Restore, Retries},
        format::{
            index_manifest::{self, DELETION_VECTORS},
            snapshot::RESTORE,
        },
        gate,
        roots::{Root, RootKind, stale_plan},
        view::Prepared,
    },
    report::Report,
};

/// The commit, and its Iceberg snapshot.
type Planned = (Restore, Prepared);

pub(crate) async fn run(table: Table, request: &RollbackToAsLatestRequest, call: &Invocation) -> Result<Report> {
    gate::check_commit(&table)?;
    gate::check_manifest_format(&table).await?;
    let retries = Retries::new(&table)?;
    let source = target::tag_or_snapshot(&table, &request.tag, request.snapshot_id).await?;
    check_whole(&table, std::slice::from_ref(&source), &source.to_string(), &call.control).await?;
    let mut report = Report::default();
    let (mut restore, mut view) = plan(&table, &source, call, &mut report).await?;
    commit::check_writers(&table, restore.draft.parent.as_ref(), call, &mut report)?;

    let name = format!("{RESTORE}{}-{}", source.id(), uuid::Uuid::new_v4());
    let pin = table.root(&table.branch, RootKind::Tag, name, Arc::new(source.snapshot.untagged()?))?;
    let pin = request.snapshot_id.map(|_| pin);
    if !call.dry_run {
        let hold = Hold::take(&table, "restore", &source, call).await?;
        let committed = commit_pinned(&table, &source, pin.as_ref(), (restore, view), retries, call, &mut report).await;
        (restore, view) = hold.release(&table, committed).await?;
        view.publish(call, &mut report).await?;
    }
    match pin {
        Some(pin) if call.dry_run => report.detail("protective_tag", format!("{RESTORE}{}-<uuid>", pin.id())),
        Some(pin) => report.detail("protective_tag", pin.name),
        None => report
            .detail("protected_by", format!("{source}; without it, Java's own expiry can delete the restored files")),
    }
    let current = restore.draft.root.id();
    report.set_integers(&[
        ("previous_snapshot_id", current - 1),
        ("rolled_back_snapshot_id", source.id()),
        ("current_snapshot_id", current),
    ]);
    Ok(report)
}

async fn plan(table: &Table, source: &Root, call: &Invocation, report: &mut Report) -> Result<Planned> {
    let latest = target::latest(table).await?;
    call.check_latest(Some(latest.id()))?;
    report.snapshot_id = Some(latest.id());
    let restore = commit::restore(table, &latest, source, call).await?;
    if !restore.changes_files && deletion_vectors(table, &latest).await? != deletion_vectors(table, source).await? {
        report.warn(
            "only deletion vectors differ from the latest snapshot, and streaming readers can miss such a change",
        );
    }
    let view = restore.draft.prepare_view(table, call, report).await?;
    Ok((restore, view))
}

async fn deletion_vectors(table: &Table, root: &Root) -> Result<BTreeSet<String>> {
    let Some(name) = &root.snapshot.index_manifest else { return Ok(BTreeSet::new()) };
    let names = table.decode_metadata(name, None, |file, _| {
        let mut names = BTreeSet::new();
        index_manifest::each_entry(file, |entry| {
            names.extend((entry.index_type == DELETION_VECTORS).then(|| entry.name.to_owned()));
            Ok(())
        })?;
        Ok(names)
    });
    Ok(names.await?.unwrap_or_default())
}

/// The tag comes first, so that Java's expiry never sees the commit without it. It stays if the commit may have landed.
async fn commit_pinned(
    table: &Table,
    source: &Root,
    pin: Option<&Root>,
    mut planned: Planned,
    mut retries: Retries,
    call: &Invocation,
    report: &mut Report,
) -> Result<Planned> {
    let committed = async {
        if let Some(pin) = pin {
            table.storage.put(&pin.location, pin.snapshot.json.clone()).await?;
        }
        loop {
            // Java's expiry does not see our hold, and may have listed the tags before this one.
            if !table.is_published(source).await? {
                return Err(stale_plan(format!("{source} was removed meanwhile")));
            }
            if commit::publish(table, &planned.0.draft, call, report).await? == Outcome::Landed {
                return Ok(planned);
            }
            retries.wait(call).await?;
            planned = plan(table, source, call, report).await?;
        }
    };
    match (committed.await, pin) {
        (Err(error), Some(pin)) if error.kind != ErrorKind::Unknown => {
            match table.storage.delete(&pin.location).await {
                Ok(()) => Err(error),
                Err(_) => Err(error.advise(format!("The {pin} is left over and can be deleted"))),
            }
        }
        (outcome, _) => outcome,
    }
}
