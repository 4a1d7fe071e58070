//! What the tag procedures share: names, sources, writing a tag and deleting tags.

pub(crate) mod automatic;
pub(super) mod file;
pub(super) mod renames;

use std::{sync::Arc, time::Duration};

use sha2::{Digest, Sha256};

use super::arguments::given;
use crate::{
    Error, ErrorKind, Result,
    api::{Column, ColumnType, Row},
    clock,
    error::{did_you_mean, reason},
    invocation::Invocation,
    paimon::{
        Table,
        collector::{Hold, Removal, Replacements, collect_with},
        format::snapshot::RESTORE,
        gate,
        roots::{Root, RootKind, Series, stale_plan},
        state::State,
        view::{self, Change},
    },
    report::{CallResult, FileKind, Report},
    storage::Creation,
};

/// Far beyond this, adding the lifetime to a date fails in every Java writer that expires tags.
const MAX_LIFETIME: Duration = Duration::from_secs(100_000 * 365 * 86_400);

pub(crate) fn check_name(name: &str) -> Result<()> {
    check_existing_name(name)?;
    if name.contains(',') {
        return Err(Error::invalid(format!("the tag name {name:?} has a comma, at which delete_tag would split it")));
    }
    if name != name.trim() {
        return Err(Error::invalid(format!(
            "the tag name {name:?} starts or ends with a space, which delete_tag would cut off"
        )));
    }
    Ok(())
}

/// Java lets a tag have a comma, and such a tag can still be renamed.
pub(crate) fn check_existing_name(name: &str) -> Result<()> {
    if name.trim().is_empty() {
        return Err(Error::invalid("Tag name shouldn't be blank."));
    }
    match name.contains(|c: char| c == '/' || c.is_control()) {
        true => Err(Error::invalid(format!("the tag name {name:?} has a `/` or a control character"))),
        false => Ok(()),
    }
}

pub(crate) fn lifetime(time_retained: &Option<String>) -> Result<Option<Duration>> {
    match given(time_retained).map(clock::parse_duration).transpose().map_err(|error| error.at("time_retained"))? {
        Some(lifetime) if lifetime > MAX_LIFETIME => {
            Err(Error::invalid("time_retained is over 100000 years; leave it out for a tag that never expires"))
        }
        lifetime => Ok(lifetime),
    }
}

/// Lists the snapshots, checks the caller's expectation and starts the report.
pub(crate) async fn begin(table: &Table, call: &Invocation) -> Result<(Series, Report)> {
    let series = table.snapshots().await?;
    call.check_latest(series.latest())?;
    let report = Report { snapshot_id: series.latest(), ..Report::default() };
    Ok((series, report))
}

pub(crate) async fn existing(table: &Table, name: &str) -> Result<Root> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        table.tag_files(&table.branch).await?.into_iter().partition(|(found, _)| found == name);
    table.load_tags(&table.branch, wanted).await?.pop().ok_or_else(|| {
        let advice = did_you_mean(name, others.iter().map(|(name, _)| name.as_str()));
        let end = if advice.is_empty() { "." } else { &advice };
        Error::not_found(reason::TAG_NOT_FOUND, format!("Tag '{name}' doesn't exist{end}"))
    })
}

/// The latest snapshot, or the one with this id, or else a tag on that id. `verb` is "create" or "replace".
pub(crate) async fn source(table: &Table, series: &Series, id: Option<i64>, verb: &str) -> Result<Root> {
    let missing = |which: String| {
        Error::not_found(reason::SNAPSHOT_NOT_FOUND, format!("Cannot {verb} tag because {which} doesn't exist."))
    };
    let id = id.or(series.latest()).ok_or_else(|| missing("latest snapshot".to_owned()))?;
    if let Some(snapshot) = table.load(series, |found| found == id && Some(id) >= series.earliest()).await?.pop() {
        return Ok(snapshot);
    }
    table.tags().await?.into_iter().find(|tag| tag.id() == id).ok_or_else(|| missing(format!("given snapshot #{id}")))
}

/// The oldest snapshot whose `measure` is at least `least`, or the oldest such tag if it measures less than that.
pub(crate) async fn first_from(
    table: &Table,
    series: &Series,
    least: i64,
    measure: impl Fn(&Root) -> Option<i64>,
) -> Result<Option<Root>> {
    let snapshots = table.load(series, |id| Some(id) >= series.earliest()).await?;
    let first = |roots: Vec<Root>| roots.into_iter().filter(|root| measure(root) >= Some(least)).min_by_key(Root::id);
    Ok([first(snapshots), first(table.tags().await?)].into_iter().flatten().min_by_key(&measure))
}

/// The result of the two procedures that choose a snapshot.
pub(crate) fn set_chosen(report: &mut Report, name: &str, source: &Root) {
    use ColumnType::{Bigint, String};
    let columns = [("tagName", String), ("snapshot", Bigint), ("commit_time", Bigint), ("watermark", String)];
    report.columns = columns.map(|(name, kind)| Column { name: name.to_owned(), r#type: kind.into() }).into();
    let watermark = source.snapshot.watermark.map_or("null".to_owned(), |watermark| watermark.to_string());
    let cells = vec![name.to_owned().into(), source.id().into(), source.snapshot.time_millis.into(), watermark.into()];
    report.rows = vec![Row { cells }];
}

/// A tag on the commit of `source`, not yet written.
pub(crate) async fn draft(
    table: &Table,
    name: &str,
    source: &Root,
    lifetime: Option<Duration>,
    call: &Invocation,
) -> Result<Root> {
    // Java's expiry removes a snapshot's file last, so a listed snapshot may already be in pieces.
    State::of(table, source).await?;
    automatic::check_not_tagged(table, name, source).await?;
    let snapshot = file::with_lifetime(&source.snapshot, lifetime, call)?;
    table.root(&table.branch, RootKind::Tag, name, Arc::new(snapshot))
}

pub(crate) async fn create(
    table: &Table,
    name: &str,
    source: &Root,
    lifetime: Option<Duration>,
    call: &Invocation,
    report: &mut Report,
) -> Result<()> {
    gate::check_tag_change(table)?;
    let wants_success_file = file::wants_success_file(table)?;
    let tag = draft(table, name, source, lifetime, call).await?;
    check_free(table, &tag, call).await?;
    let view =
        view::prepare(table, Change { born: std::slice::from_ref(&tag), ..Change::default() }, call, report).await?;
    view.explain(&tag, report).await?;
    report.detail("tagged_snapshot", tag.id());
    if call.dry_run {
        return Ok(());
    }
    holding(table, &tag, source, call, write_new(table, &tag, source)).await?;
    view.publish(call, report).await?;
    // Last, because it tells those who wait for the tag to start reading.
    if wants_success_file {
        file::write_success_file(table, name, call)
            .await
            .map_err(|error| error.advise("The tag itself was created"))?;
    }
    Ok(())
}

async fn check_free(table: &Table, tag: &Root, call: &Invocation) -> Result<()> {
    table.storage.head(&tag.location).await?.map_or(Ok(()), |_| Err(taken(tag)))?;
    renames::check_settled(table, tag, call).await
}

pub(super) fn taken(tag: &Root) -> Error {
    let message = format!("Tag '{}' already exists. Choose another name, or move it with replace_tag", tag.name);
    Error::new(ErrorKind::AlreadyExists, reason::TAG_EXISTS, message)
}

/// Does `work` while no other Lakeside can collect `source`.
pub(crate) async fn holding(
    table: &Table,
    tag: &Root,
    source: &Root,
    call: &Invocation,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    call.control.checkpoint()?;
    let purpose = format!("tag-{:.16x}", Sha256::digest(&tag.name));
    let hold = Hold::take(table, &purpose, source, call).await?;
    hold.release(table, work.await).await
}

/// Writes the tag if its name is free, and withdraws it if Java has removed its source meanwhile.
async fn write_new(table: &Table, tag: &Root, source: &Root) -> Result<()> {
    if table.storage.create(&tag.location, file::bytes_of(tag)).await? == Creation::Taken {
        return Err(taken(tag));
    }
    if table.is_published(source).await? {
        return Ok(());
    }
    table.storage.delete(&tag.location).await?;
    Err(stale_plan(format!("{source} was removed meanwhile")))
}

/// Deletes tags through the collector, and returns those that it removed.
pub(crate) async fn delete(
    table: &Table,
    series: &Series,
    tags: Vec<Root>,
    fate: &'static str,
    call: &Invocation,
    result: &mut CallResult,
) -> Result<Vec<Root>> {
    let mut attachments = Vec::new();
    if !tags.is_empty() {
        gate::check_tag_change(table)?;
        warn_of_restores(table, series, &tags, &mut result.report).await?;
        attachments.extend(file::success_files(table, &tags).await?.into_iter().map(|file| (file, FileKind::Other)));
    }
    let removal = Removal { dying: tags, fate, attachments, ..Removal::default() };
    let collected = collect_with(table, removal, Replacements::Unchecked, call).await?;
    result.absorb(collected.result);
    Ok(collected.removed)
}

/// Java's expiry assumes that a deleted file never comes back. Only a tag keeps it off the files of a restore.
pub(crate) async fn warn_of_restores(table: &Table, series: &Series, tags: &[Root], report: &mut Report) -> Result<()> {
    let oldest = tags.iter().map(Root::id).min();
    let mut restores = table.load(series, |id| Some(id) > oldest).await?;
    restores.retain(|root| root.snapshot.is_restore());
    // A restore does not name its target, but it copies these fields from it.
    let copied = |root: &Root| {
        let snapshot = &root.snapshot;
        (snapshot.schema_id, snapshot.total_record_count, snapshot.watermark, snapshot.index_manifest.clone())
    };
    let was_restored =
        |tag: &Root| restores.iter().any(|restore| restore.id() > tag.id() && copied(restore) == copied(tag));
    for tag in tags.iter().filter(|tag| tag.name.starts_with(RESTORE) || was_restored(tag)) {
        report.warn(format!(
            "{tag} protects the files that rollback_to_as_latest restored. Without it, Java's snapshot expiry, a \
             writer's included, could delete restored files that are live; Lakeside's expiry keeps them"
        ));
    }
    Ok(())
}
