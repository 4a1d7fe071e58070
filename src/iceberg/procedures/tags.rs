//! `create_tag` and `delete_tag`, each one commit. Deleting a tag frees no file until its snapshot expires.

use std::collections::BTreeSet;

use ::iceberg::{
    TableUpdate,
    spec::{SnapshotReference, SnapshotRetention},
};

use super::arguments::given;
use crate::{
    Error, ErrorKind, Result,
    api::{CreateTagRequest, DeleteTagRequest},
    clock,
    error::reason,
    iceberg::{MAIN_BRANCH, Table, publish::publish},
    invocation::Invocation,
    report::Report,
};

pub(crate) async fn create(table: Table, request: &CreateTagRequest, call: &Invocation) -> Result<Report> {
    let name = request.tag.as_str();
    if name.is_empty()
        || name != name.trim()
        || name == MAIN_BRANCH
        || name.contains(|c: char| c == ',' || c.is_control())
    {
        return Err(Error::invalid(format!(
            "{name:?} is not a valid tag name: it must not be blank or `main`, start or end with a space, or contain \
             `,` or a control character"
        )));
    }
    let lifetime = given(&request.time_retained).map(clock::parse_duration).transpose();
    let lifetime = lifetime.map_err(|error| error.at("time_retained"))?.map(clock::millis);
    let no_snapshot = || Error::not_found(reason::SNAPSHOT_NOT_FOUND, "the table has no snapshot to tag");
    let head = table.head_id()?;
    let snapshot_id = request.snapshot_id.or(head).ok_or_else(no_snapshot)?;

    let mut report = Report { snapshot_id: head, ..Report::default() };
    report.detail("tagged_snapshot", snapshot_id);
    let committed = table.metadata.named_snapshot(snapshot_id)?.timestamp_ms();
    if let Some(lifetime) = lifetime.or(table.metadata.property("history.expire.max-ref-age-ms")?) {
        let end = committed.saturating_add(lifetime);
        let shown = clock::describe(end, &call.zone);
        if end <= call.now() || lifetime == 0 {
            let message =
                format!("Iceberg counts a tag's lifetime from its snapshot's commit, so it would end at {shown}");
            return Err(Error::invalid(message).advise("Give a longer time_retained"));
        }
        report.detail("expires", shown);
    }

    let decide = |table: &Table| {
        table.metadata.named_snapshot(snapshot_id)?;
        if let Some(taken) = table.metadata.refs.get(name) {
            let kind = if taken.is_branch() { "branch" } else { "tag" };
            let message = format!("{kind} {name:?} already exists, at snapshot {}", taken.snapshot_id);
            return Err(Error::new(ErrorKind::AlreadyExists, reason::TAG_EXISTS, message).advise("Choose another name"));
        }
        let reference = SnapshotReference::new(snapshot_id, SnapshotRetention::Tag { max_ref_age_ms: lifetime });
        let updates = vec![TableUpdate::SetSnapshotRef { ref_name: name.to_owned(), reference }];
        Ok((table.change([name], updates, call.now()), ()))
    };
    publish(table, call, decide).await?;
    report.set_result("Success");
    Ok(report)
}

pub(crate) async fn delete(table: Table, request: &DeleteTagRequest, call: &Invocation) -> Result<Report> {
    // Other engines allow a comma in a tag's name.
    let names: BTreeSet<&str> = match table.metadata.refs.contains_key(&request.tag) {
        true => [request.tag.as_str()].into(),
        false => request.tag.split(',').map(str::trim).collect(),
    };
    let mut report = Report { snapshot_id: table.head_id()?, ..Report::default() };
    let decide = |table: &Table| {
        let (mut updates, mut freed) = (Vec::new(), Vec::new());
        for name in &names {
            freed.push(format!("{name}, of snapshot {}", table.metadata.tagged_snapshot(name)?.snapshot_id()));
            updates.push(TableUpdate::RemoveSnapshotRef { ref_name: (*name).to_owned() });
        }
        Ok((table.change(names.iter().copied(), updates, call.now()), freed))
    };
    publish(table, call, decide).await?.iter().for_each(|tag| report.detail("deleted_tag", tag));
    report.set_result("Success");
    Ok(report)
}
