//! What a table's own retention makes due, as the call that would apply it. Nothing here writes.
//!
//! No Iceberg writer expires snapshots by itself, so only what the table declares counts, and not the five days that
//! `expire_snapshots` assumes.

use ::iceberg::spec::SnapshotRetention;

use super::Table;
use crate::{Result, api::ExpireSnapshotsRequest, invocation::Invocation, report::Due};

const MAX_AGE: &str = "history.expire.max-snapshot-age-ms";
const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";
/// A cut-off that no snapshot is older than, in any zone.
const NEVER: &str = "1970-01-02";

/// One call serves every branch and tag. `name` is the table as a request spells it.
pub async fn due(table: &Table, name: &str, with_tags: bool, call: &Invocation) -> Result<Due> {
    let metadata = &table.metadata;
    let held = |why: String| Ok(Due { held_by: vec![why], ..Due::default() });
    if !collects_garbage(table)? {
        return held("`gc.enabled` is false".to_owned());
    }
    let has_age = metadata.text_property(MAX_AGE).is_some();
    let has_rule = |retention: &SnapshotRetention| match retention {
        SnapshotRetention::Branch { max_snapshot_age_ms, max_ref_age_ms, .. } => {
            max_snapshot_age_ms.or(*max_ref_age_ms).is_some()
        }
        SnapshotRetention::Tag { max_ref_age_ms } => max_ref_age_ms.is_some(),
    };
    if !has_age
        && metadata.text_property(MAX_REF_AGE).is_none()
        && !metadata.refs.values().any(|to| has_rule(&to.retention))
    {
        return held(format!("the table sets no `{MAX_AGE}`"));
    }
    let older_than = (!has_age).then(|| NEVER.to_owned());
    let request = ExpireSnapshotsRequest { table: name.to_owned(), older_than, ..Default::default() };
    let question = ExpireSnapshotsRequest { max_deletes: Some(0), ..request.clone() }.into();
    let answer =
        Box::pin(super::serve(table.clone(), &question, &Invocation { dry_run: true, ..call.clone() })).await?;
    if answer.expired_refs > 0 && !with_tags {
        return held("tags are skipped, and expiring snapshots would remove a tag or branch too".to_owned());
    }
    let is_due = answer.remaining > 0 || answer.resumed || answer.expired_refs > 0;
    Ok(if is_due { Due { calls: vec![request.into()], ..Due::default() } } else { answer.into() })
}

pub fn collects_garbage(table: &Table) -> Result<bool> {
    Ok(table.metadata.flag("gc.enabled") != Some(false))
}
