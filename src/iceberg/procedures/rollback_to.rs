//! `rollback_to` and `rollback_to_timestamp`: move a branch back, in one commit.
//!
//! No snapshot, tag or file is removed. What the branch leaves behind stays readable until it expires.

use ::iceberg::{TableUpdate, spec::SnapshotReference};

use super::arguments::given;
use crate::{
    Error, Result,
    api::{RollbackToRequest, RollbackToTimestampRequest},
    clock,
    error::reason,
    iceberg::{Table, publish::publish},
    invocation::Invocation,
    report::{Report, sample},
};

pub(crate) async fn by_name(table: Table, request: &RollbackToRequest, call: &Invocation) -> Result<Report> {
    let target = |table: &Table, head: i64| match (given(&request.tag), request.snapshot_id) {
        // The snapshots between a tag and the head may have expired, so a tag need not be an ancestor.
        (Some(tag), None) => Ok(table.metadata.tagged_snapshot(tag)?.snapshot_id()),
        (None, Some(id)) => {
            table.metadata.named_snapshot(id)?;
            if table.metadata.ancestors(head).any(|ancestor| ancestor.snapshot_id() == id) {
                return Ok(id);
            }
            let message = format!("snapshot {id} is not an ancestor of branch {}", table.branch);
            Err(Error::precondition(reason::NOT_AN_ANCESTOR, message)
                .advise("To go there all the same, tag it and roll back to the tag"))
        }
        _ => Err(Error::invalid("give either tag or snapshot_id")),
    };
    roll_back(table, call, target).await
}

pub(crate) async fn by_timestamp(
    table: Table,
    request: &RollbackToTimestampRequest,
    call: &Invocation,
) -> Result<Report> {
    let target = |table: &Table, head: i64| {
        let found = table.metadata.ancestors(head).find(|snapshot| snapshot.timestamp_ms() <= request.timestamp);
        found.map(|snapshot| snapshot.snapshot_id()).ok_or_else(|| {
            let time = clock::describe(request.timestamp, &call.zone);
            let message = format!("branch {} has no snapshot committed at or before {time}", table.branch);
            Error::not_found(reason::SNAPSHOT_NOT_FOUND, message)
                .advise("The timestamp is in milliseconds since the epoch")
        })
    };
    roll_back(table, call, target).await
}

async fn roll_back(table: Table, call: &Invocation, target: impl Fn(&Table, i64) -> Result<i64>) -> Result<Report> {
    let head =
        table.head_id()?.ok_or_else(|| Error::not_found(reason::SNAPSHOT_NOT_FOUND, "the table has no snapshot"))?;
    let decide = |table: &Table| {
        // Java would roll back over the new commit, which the caller has not seen.
        let Some(reference) = table.metadata.refs.get(&table.branch).filter(|now| now.snapshot_id == head) else {
            return Err(Error::conflict("a writer committed during the rollback, so nothing was changed")
                .advise("Send the call again to discard that commit too"));
        };
        let snapshot_id = target(table, head)?;
        let moved = TableUpdate::SetSnapshotRef {
            ref_name: table.branch.clone(),
            reference: SnapshotReference { snapshot_id, ..reference.clone() },
        };
        let updates = Vec::from_iter((snapshot_id != head).then_some(moved));
        Ok((table.change([table.branch.as_str()], updates, call.now()), snapshot_id))
    };
    let current = publish(table.clone(), call, decide).await?;

    let mut report = Report { snapshot_id: Some(head), ..Report::default() };
    match call.context.flink_1_18 {
        true => report.set_result("Success"),
        false => report.set_integers(&[("previous_snapshot_id", head), ("current_snapshot_id", current)]),
    }
    let line = |from| table.metadata.ancestors(from).map(|snapshot| snapshot.snapshot_id());
    let kept: foldhash::HashSet<i64> = line(current).collect();
    let abandoned = sample(line(head).take_while(|id| !kept.contains(id)));
    if !abandoned.is_empty() {
        report.detail("abandoned_snapshots", abandoned);
    }
    Ok(report)
}
