//! A table's listings. Their columns have the names of Paimon's system tables.

mod files;

use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array, RecordBatch, StringArray};
use jiff::tz::TimeZone;

use super::{
    Table,
    format::snapshot::Snapshot,
    roots::RootKind,
    state::State,
    view::{self, Visibility},
};
use crate::{
    Error, Result, clock,
    error::did_you_mean,
    report::{Dataset, columns::Columns},
};

/// The names that [`list`] takes.
pub const LISTINGS: [&str; 8] =
    ["snapshots", "tags", "changelogs", "partitions", "files", "branches", "consumers", "storage"];

/// Times in the listing are wall clocks of `zone`.
pub async fn list(table: Table, listing: &str, zone: &TimeZone) -> Result<Dataset> {
    let table = table.in_zone(zone)?;
    let batch = match listing {
        "snapshots" => commits(&table, RootKind::Snapshot, zone).await?,
        "changelogs" => commits(&table, RootKind::Changelog, zone).await?,
        "tags" => tags(&table, zone).await?,
        "partitions" => partitions(&table).await?,
        "branches" => branches(&table).await?,
        "consumers" => consumers(&table, zone).await?,
        "storage" => return super::collector::storage(&table).await,
        "files" => return files::list(&table).await,
        _ => {
            let advice = did_you_mean(listing, LISTINGS);
            return Err(Error::invalid(format!(
                "there is no listing {listing:?}, only {}{advice}",
                LISTINGS.join(", ")
            )));
        }
    };
    Ok(Dataset::from_batch(batch))
}

async fn commits(table: &Table, kind: RootKind, zone: &TimeZone) -> Result<RecordBatch> {
    let series = table.series(&table.branch, kind).await?;
    let roots = table.load(&series, |id| Some(id) >= series.earliest()).await?;
    let snapshots: Vec<&Snapshot> = roots.iter().map(|root| &*root.snapshot).collect();
    Columns::of(&snapshots)
        .long("snapshot_id", |s| s.id)
        .long("schema_id", |s| s.schema_id)
        .text("commit_user", |s| &s.commit_user)
        .long("commit_identifier", |s| s.commit_identifier)
        .text("commit_kind", |s| &s.commit_kind)
        .wall_clock("commit_time", |s| Some(clock::wall_millis(s.time_millis, zone)))
        .text("base_manifest_list", |s| &s.base_manifest_list)
        .text("delta_manifest_list", |s| &s.delta_manifest_list)
        .optional_text("changelog_manifest_list", |s| s.changelog_manifest_list.as_ref())
        .optional_long("total_record_count", |s| s.total_record_count)
        .optional_long("delta_record_count", |s| s.delta_record_count)
        .optional_long("changelog_record_count", |s| s.changelog_record_count)
        .optional_long("watermark", |s| s.watermark)
        .optional_long("next_row_id", |s| s.next_row_id)
        .optional_text("operation", |s| s.operation.as_ref())
        .optional_text("writer_version", |s| s.writer_version.as_ref())
        .finish()
}

async fn tags(table: &Table, zone: &TimeZone) -> Result<RecordBatch> {
    let tags = table.tags().await?;
    let iso = |lifetime| jiff::SignedDuration::try_from(lifetime).ok().map(|lifetime| lifetime.to_string());
    let visibility = view::tag_visibility(table, &tags).await?;
    let hidden_files: Int64Array = visibility.iter().map(Visibility::hidden_files).collect();
    let visible: BooleanArray = visibility.iter().map(|visibility| Some(visibility.reason().is_none())).collect();
    let reasons: StringArray = visibility.iter().map(Visibility::reason).collect();
    Columns::of(&tags)
        .text("tag_name", |tag| &tag.name)
        .long("snapshot_id", |tag| tag.id())
        .long("schema_id", |tag| tag.snapshot.schema_id)
        .wall_clock("commit_time", |tag| Some(clock::wall_millis(tag.snapshot.time_millis, zone)))
        .optional_long("record_count", |tag| tag.snapshot.total_record_count)
        .wall_clock("create_time", |tag| tag.snapshot.tag_created().and_then(clock::wall_millis_of))
        .optional_text("time_retained", |tag| tag.snapshot.tag_lifetime().and_then(iso))
        .column("iceberg_visible", false, Arc::new(visible))
        .column("iceberg_reason", true, Arc::new(reasons))
        .column("iceberg_hidden_files", true, Arc::new(hidden_files))
        .finish()
}

async fn partitions(table: &Table) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    if let Some(latest) = table.latest().await? {
        for (partition, totals) in State::of(table, &latest).await?.partitions(table).await? {
            rows.push((table.layout.partition_path(&partition)?, totals));
        }
    }
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    Columns::of(&rows)
        .text("partition", |row| &row.0)
        .long("record_count", |row| row.1.rows)
        .long("file_size_in_bytes", |row| row.1.bytes)
        .long("file_count", |row| row.1.files)
        .wall_clock("last_update_time", |row| row.1.last_update)
        .finish()
}

/// Like Paimon's, it leaves out `main`.
async fn branches(table: &Table) -> Result<RecordBatch> {
    let others = table.branches().await?.into_iter().skip(1).collect();
    let rows =
        table.all(others, |table, branch| async move { table.series(&branch, RootKind::Snapshot).await }).await?;
    Columns::of(&rows)
        .text("branch_name", |series| &*series.branch)
        .optional_long("earliest_snapshot_id", |series| series.earliest())
        .optional_long("latest_snapshot_id", |series| series.latest())
        .finish()
}

async fn consumers(table: &Table, zone: &TimeZone) -> Result<RecordBatch> {
    Columns::of(&table.consumers(&table.branch).await?)
        .text("consumer_id", |consumer| &consumer.id)
        .long("next_snapshot_id", |consumer| consumer.next_snapshot)
        .wall_clock("last_update_time", |consumer| Some(clock::wall_millis(consumer.file.modified, zone)))
        .finish()
}
