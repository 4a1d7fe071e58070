//! `undo_rollback`: publishes again what the branch's last rollback withdrew. Repeating an interrupted undo finishes it.

use std::sync::Arc;

use super::target;
use crate::{
    Error, Result,
    api::UndoRollbackRequest,
    error::reason,
    invocation::Invocation,
    paimon::{
        Table,
        collector::{Hold, check_whole},
        rollback::Rollback,
        roots::{Root, RootKind},
        view::{self, Change},
    },
    report::{Report, sample},
};

pub(crate) async fn run(table: Table, _: &UndoRollbackRequest, call: &Invocation) -> Result<Report> {
    if table.served_history().is_some() {
        return Err(Error::unsupported(
            "undo_rollback is not available in a Paimon REST catalog, whose server has no such call",
        )
        .advise("Use rollback_to_as_latest where a rollback may have to be taken back"));
    }
    let nothing =
        || Error::precondition(reason::NOTHING_TO_UNDO, "Lakeside has no rollback on record for this table and branch");
    let rollback = Rollback::saved(&table).await?.ok_or_else(nothing)?;
    let latest = target::latest(&table).await?;
    call.check_latest(Some(latest.id()))?;
    if !rollback.can_be_undone(&latest) {
        return Err(Error::precondition(
            reason::COMMITTED_SINCE,
            format!(
                "the rollback to {} cannot be undone: the table has changed since, and its head is now {latest}",
                rollback.target
            ),
        ));
    }
    check_whole(&table, &rollback.withdrawn, "what the rollback withdrew", &call.control).await?;

    let mut report = Report { snapshot_id: Some(latest.id()), ..Report::default() };
    report.detail("published_again", sample(&rollback.withdrawn));
    if rollback.undo_removes_target() && table.is_published(&rollback.target).await? {
        report.add_deleted(Arc::new(vec![
            rollback.target.file_row("withdrawn again, since the rollback made it from a tag"),
        ]));
    }
    // The tags get their refs afterwards, when it is known which names were free.
    let born: Vec<Root> = rollback.of_kind(RootKind::Snapshot).cloned().collect();
    let going = Vec::from_iter(rollback.undo_removes_target().then(|| rollback.target.clone()));
    let view =
        view::prepare(&table, Change { dying: &going, born: &born, frees_files: false }, call, &mut report).await?;
    if !call.dry_run {
        call.control.checkpoint()?;
        let hold = Hold::take(&table, "rollback", &latest, call).await?;
        let undone = rollback.undo(&table).await;
        for tag in hold.release(&table, undone).await? {
            report.warn(format!("{tag} was not put back on snapshot {}: its name has been used again", tag.id()));
        }
        view.publish(call, &mut report).await?;
    }
    let head = rollback.of_kind(RootKind::Snapshot).next_back().map_or(latest.id(), Root::id);
    report.set_integers(&[("previous_snapshot_id", latest.id()), ("current_snapshot_id", head)]);
    Ok(report)
}
