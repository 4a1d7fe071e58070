//! The copy of the view that an Iceberg REST catalog keeps, with schema ids of its own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::metadata::{Listed, MAIN_REF, Metadata};
use crate::{
    Result,
    paimon::{Table, metastore::ViewServer},
};

/// Longer than a writer tries to reach the server.
const WRITER_MILLIS: i64 = 600_000;

#[derive(Debug, Clone)]
pub(super) struct RestCopy {
    server: Arc<dyn ViewServer>,
    database: String,
    table: String,
}

/// What the copy needs to show a version of the view.
pub(super) enum Difference {
    None,
    /// The requirements and the updates of one commit.
    Commit(Value),
    Ahead,
    /// Java would drop the table and make it again, which we never do.
    NeedsRebuild,
}

impl RestCopy {
    /// `None` unless our configuration names the server that the table's options name.
    pub(super) fn of(table: &Table) -> Option<Self> {
        let option = |key| table.options().get(key).map(str::trim).filter(|value| !value.is_empty());
        let (uri, warehouse) = (option("metadata.iceberg.rest.uri")?, option("metadata.iceberg.rest.warehouse"));
        let server = table.view_catalogs.rest.iter().find(|server| server.is_at(uri, warehouse.unwrap_or_default()))?;
        let (database, name) = table.name.split_once('.')?;
        Some(Self {
            server: server.clone(),
            database: option("metadata.iceberg.database").unwrap_or(database).to_owned(),
            table: option("metadata.iceberg.table").unwrap_or(name).to_owned(),
        })
    }

    pub(super) async fn difference(&self, view: &Metadata, now: i64) -> Result<Difference> {
        // Java makes the copy with its first commit, so one that we do not find may only be hidden from us.
        let copy = self.server.load(&self.database, &self.table).await?;
        Ok(copy.and_then(|copy| commit(&copy, view, now)).unwrap_or(Difference::NeedsRebuild))
    }

    pub(super) async fn check_writable(&self) -> Result<()> {
        self.update(json!({"requirements": [], "updates": []})).await
    }

    /// Does nothing if somebody else committed first.
    pub(super) async fn update(&self, commit: Value) -> Result<()> {
        self.server.update(&self.database, &self.table, commit).await
    }
}

fn commit(copy: &Value, view: &Metadata, now: i64) -> Option<Difference> {
    let snapshots = copy["snapshots"].as_array().map_or(&[][..], Vec::as_slice);
    let Some(current) = snapshots.iter().find(|snapshot| snapshot["snapshot-id"] == copy["current-snapshot-id"]) else {
        return (snapshots.is_empty() && copy["table-uuid"].is_string()).then_some(Difference::None);
    };
    let is = |snapshot: &Value, listed: &Listed| snapshot["manifest-list"] == listed.manifest_list.as_str();
    let is_kept = |snapshot: &Value| view.snapshots.iter().any(|listed| is(snapshot, listed));
    let (head, mut updates) = (view.head()?, Vec::new());
    let directory = |list: &str| list.rsplit_once('/').map(|(directory, _)| directory.to_owned());
    if directory(current["manifest-list"].as_str()?) != directory(&head.manifest_list) {
        return None;
    }
    if !is(current, head) && current["snapshot-id"].as_i64() >= Some(head.snapshot_id) {
        return Some(Difference::Ahead);
    }
    // A writer sends its own snapshot, and would fail if we were first.
    if !head.is_ours() && now.saturating_sub(head.timestamp_ms) < WRITER_MILLIS {
        is_kept(current).then_some(())?;
    } else if !is(current, head) {
        updates.push(json!({"action": "add-snapshot", "snapshot": added(copy, view, head)?}));
        updates.push(json!({"action": "set-snapshot-ref", "ref-name": MAIN_REF, "type": "branch", "snapshot-id": head.snapshot_id}));
    }
    let lost = snapshots.iter().filter(|snapshot| !is_kept(snapshot));
    updates
        .extend(lost.map(|snapshot| json!({"action": "remove-snapshots", "snapshot-ids": [snapshot["snapshot-id"]]})));
    let requirements = json!([
        {"type": "assert-table-uuid", "uuid": copy["table-uuid"]},
        {"type": "assert-ref-snapshot-id", "ref": MAIN_REF, "snapshot-id": copy["refs"][MAIN_REF]["snapshot-id"]},
    ]);
    Some(if updates.is_empty() {
        Difference::None
    } else {
        Difference::Commit(json!({"requirements": requirements, "updates": updates}))
    })
}

/// The head as the server would take it. After a rollback its numbers are too low for that.
fn added(copy: &Value, view: &Metadata, head: &Listed) -> Option<Value> {
    let mut snapshot = serde_json::to_value(head).ok()?;
    let is_later = snapshot["sequence-number"].as_i64() > copy["last-sequence-number"].as_i64()
        && snapshot["first-row-id"].as_i64() >= copy["next-row-id"].as_i64();
    let ids = |schema: &Value| -> Option<Vec<_>> {
        Some(schema["fields"].as_array()?.iter().map(|field| (field["id"].clone(), field["name"].clone())).collect())
    };
    let own = view.schemas.iter().find(|schema| schema["schema-id"] == view.current_schema_id)?;
    let served = copy["schemas"].as_array()?.iter().find(|schema| schema["schema-id"] == copy["current-schema-id"])?;
    // Paimon's committer counts schemas from 1. A copy that was registered from the file does not.
    let shift = served["schema-id"].as_i64()?.checked_sub(view.current_schema_id)?;
    let has_schema = ids(own) == ids(served) && (shift == 1 || own["fields"] == served["fields"]);
    snapshot["schema-id"] = json!(snapshot["schema-id"].as_i64()?.checked_add(shift)?);
    (is_later && has_schema).then_some(snapshot)
}
