//! Finds the snapshot or tag that a call names.

use super::arguments::given;
use crate::{
    Error, Result,
    error::{did_you_mean, reason},
    paimon::{Table, roots::Root},
};

pub(crate) async fn latest(table: &Table) -> Result<Root> {
    table.latest().await?.ok_or_else(|| Error::precondition(reason::NO_SNAPSHOT, "the table has no snapshot yet"))
}

pub(crate) async fn tag_or_snapshot(table: &Table, tag: &Option<String>, snapshot_id: Option<i64>) -> Result<Root> {
    match (given(tag), snapshot_id) {
        (Some(name), None) => by_tag(table, name).await,
        (None, Some(id)) => by_id(table, id).await,
        _ => Err(Error::invalid("give exactly one of `tag` and `snapshot_id`")),
    }
}

pub(crate) async fn by_tag(table: &Table, name: &str) -> Result<Root> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        table.tag_files(&table.branch).await?.into_iter().partition(|(other, _)| other == name);
    table.load_tags(&table.branch, wanted).await?.pop().ok_or_else(|| {
        let advice = did_you_mean(name, others.iter().map(|(other, _)| other.as_str()));
        Error::not_found(reason::TAG_NOT_FOUND, format!("tag '{name}' does not exist{advice}"))
    })
}

/// The snapshot of that id or, if it has expired, a tag on it.
pub(crate) async fn by_id(table: &Table, id: i64) -> Result<Root> {
    let series = table.snapshots().await?;
    if let Some(snapshot) = table.load(&series, |other| other == id).await?.pop() {
        return Ok(snapshot);
    }
    table.tags().await?.into_iter().find(|tag| tag.id() == id).ok_or_else(|| {
        let range = series.earliest().zip(series.latest());
        let known = range.map_or("no snapshot".to_owned(), |(first, last)| format!("snapshots {first} to {last}"));
        Error::not_found(
            reason::SNAPSHOT_NOT_FOUND,
            format!("snapshot {id} does not exist and no tag holds it; the table has {known}"),
        )
    })
}
