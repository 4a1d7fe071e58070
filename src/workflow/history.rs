//! Flare's actions `expire_snapshots` and `remove_orphans`, as requests.

use super::{
    context::{Context, target},
    yaml::{Mapping, Node},
};
use crate::{
    Result,
    api::{CallContext, ExpireSnapshotsRequest, Procedure, RemoveOrphanFilesRequest},
    catalog::Acl,
    clock,
};

/// They change only how fast Spark deletes.
const TUNING_KEYS: [&str; 3] = ["max_concurrent_deletes", "maxConcurrentDeletes", "streamDeleteResults"];

/// What both actions have.
struct Parts<'a> {
    table: String,
    context: CallContext,
    older_than: Option<String>,
    dry_run: bool,
    options: Option<Mapping<'a>>,
}

impl<'a> Parts<'a> {
    fn read(node: &'a Node, job: &Context, time_keys: &[&str], other_keys: &[&str]) -> Result<Self> {
        let action = node.mapping(&["name", "input", "options"], &[])?;
        let (address, mut context) = target(&action, job)?;
        "iceberg".clone_into(&mut context.expected_catalog_type);
        let options = action.get("options").map(|node| node.mapping(&[time_keys, other_keys].concat(), &TUNING_KEYS));
        let mut parts = Self {
            table: address.table_text(),
            context,
            older_than: None,
            dry_run: false,
            options: options.transpose()?,
        };

        let times: Vec<_> = time_keys.iter().filter_map(|key| Some((*key, parts.option(key)?))).collect();
        if let Some((_, second)) = times.get(1) {
            return Err(second.error(format!("give only one of {}", time_keys.join(", "))));
        }
        if let Some((key, time)) = times.first() {
            parts.set_cutoff(key, time)?;
        }
        parts.dry_run = parts.flag("dryRun")?;
        if address.acl == Some(Acl::Read) && !parts.dry_run {
            return Err(action.required("input")?.error("acl=r makes the table read-only; give its address `?acl=rw`"));
        }
        Ok(parts)
    }

    /// An option without a value is there, so that reading it fails: its default might delete more.
    fn option(&self, key: &str) -> Option<&'a Node> {
        self.options.as_ref()?.required(key).ok()
    }

    fn flag(&self, key: &str) -> Result<bool> {
        self.option(key).map_or(Ok(false), Node::boolean)
    }

    /// A request takes a local time, so an instant becomes one of UTC.
    fn set_cutoff(&mut self, key: &str, node: &Node) -> Result<()> {
        let text = node.text()?;
        let instant = match text.parse::<i64>() {
            Ok(millis) => jiff::Timestamp::from_millisecond(millis).ok(),
            Err(_) => text.parse().ok(),
        };
        let local = instant.map(|instant| instant.strftime("%Y-%m-%d %H:%M:%S%.f").to_string());
        let local = local.unwrap_or_else(|| text.to_owned());
        if clock::parse_local_time(&local, &jiff::tz::TimeZone::UTC).is_err() {
            return Err(node.error(format!(
                "{key} takes milliseconds since the epoch, or a time as 2024-01-31T12:00:00Z or '2024-01-31 12:00:00'"
            )));
        }
        if instant.is_some() {
            "UTC".clone_into(&mut self.context.time_zone);
        }
        self.older_than = Some(local);
        Ok(())
    }
}

pub(super) fn expire_snapshots(node: &Node, job: &Context) -> Result<Procedure> {
    let times = ["olderThanMillis", "expireOlderThan", "olderThanTimestamp"];
    let parts = Parts::read(node, job, &times, &["retainLast", "snapshotIds"])?;
    let count = |node: &Node| {
        let count = node.text()?.parse::<i32>().ok().filter(|count| *count > 0);
        count.ok_or_else(|| node.error("a whole number of at least 1 was expected"))
    };
    let id = |node: &Node| {
        let id = node.text()?.parse::<i64>().map_err(|_| node.error("a snapshot id was expected"))?;
        Ok(id.to_string())
    };
    let ids = parts.option("snapshotIds").map(|list| list.items()?.iter().map(id).collect::<Result<Vec<_>>>());
    Ok(Procedure::ExpireSnapshots(ExpireSnapshotsRequest {
        retain_min: parts.option("retainLast").map(count).transpose()?,
        snapshot_ids: ids.transpose()?.map(|ids| ids.join(",")),
        table: parts.table,
        older_than: parts.older_than,
        context: Some(parts.context),
        ..ExpireSnapshotsRequest::default()
    }))
}

pub(super) fn remove_orphans(node: &Node, job: &Context) -> Result<Procedure> {
    let times = ["olderThanMillis", "olderThanTimestamp", "olderThan"];
    let parts = Parts::read(node, job, &times, &["location", "dryRun", "acceptLiveWriter"])?;
    let accept_live_writer = parts.flag("acceptLiveWriter")?;
    Ok(Procedure::RemoveOrphanFiles(RemoveOrphanFilesRequest {
        location: parts.option("location").map(Node::text).transpose()?.map(str::to_owned),
        table: parts.table,
        older_than: parts.older_than,
        dry_run: parts.dry_run,
        context: Some(CallContext { accept_live_writer, ..parts.context }),
        ..RemoveOrphanFilesRequest::default()
    }))
}
