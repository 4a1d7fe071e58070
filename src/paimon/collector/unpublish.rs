//! Takes outgoing roots out of readers' sight, before any file that they name is deleted.

use std::{collections::BTreeMap, sync::Arc};

use super::{Removal, pending::check_not_held};
use crate::{
    Result,
    invocation::Invocation,
    paimon::{
        Table,
        roots::{EARLIEST, LATEST, Root, RootKind, Series, stale_plan},
    },
    sweep::delete_reported,
};

/// The outgoing roots that are still published, by directory.
pub(crate) struct Confirmed {
    series: Vec<(Series, Vec<Root>)>,
    tags: Vec<Root>,
}

impl Confirmed {
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Root> {
        self.series.iter().flat_map(|(_, roots)| roots).chain(&self.tags)
    }
}

/// Checks, as late as possible, that what the plan rests on still holds. An outgoing root that has gone is somebody
/// else's work; one whose file now holds another commit means that a rollback came between.
pub(crate) async fn confirm(table: &Table, removal: &Removal, call: &Invocation) -> Result<Confirmed> {
    let mut groups = BTreeMap::<(Arc<str>, RootKind), BTreeMap<&str, &Root>>::new();
    for root in &removal.dying {
        groups.entry((root.branch.clone(), root.kind)).or_default().insert(&root.name, root);
    }
    let mut confirmed = Confirmed { series: Vec::new(), tags: Vec::new() };
    for ((branch, kind), planned) in groups {
        let (series, now) = if kind == RootKind::Tag {
            let mut files = table.tag_files(&branch).await?;
            files.retain(|(name, _)| planned.contains_key(&**name));
            (None, table.load_tags(&branch, files).await?)
        } else {
            let series = table.series(&branch, kind).await?;
            let now = table.load(&series, |id| planned.contains_key(&*id.to_string())).await?;
            (Some(series), now)
        };
        if let Some(changed) =
            now.iter().find(|root| !planned.get(&*root.name).is_some_and(|planned| planned.is_same(root)))
        {
            return Err(stale_plan(format!("{changed} was replaced meanwhile")));
        }
        match series {
            Some(series) => confirmed.series.push((series, now)),
            None => confirmed.tags.extend(now),
        }
    }

    let anchor = async {
        match &removal.anchor {
            Some(anchor) if !table.is_published(anchor).await? => {
                Err(stale_plan(format!("{anchor} was removed meanwhile")))
            }
            _ => Ok(()),
        }
    };
    let consumers = async {
        let Some(floor) = removal.consumer_floor else { return Ok(()) };
        match table.consumers(&table.branch).await?.into_iter().find(|consumer| consumer.next_snapshot < floor) {
            Some(consumer) => {
                Err(stale_plan(format!("consumer {} now needs snapshot {}", consumer.id, consumer.next_snapshot)))
            }
            None => Ok(()),
        }
    };
    tokio::try_join!(check_not_held(table, &removal.dying, call), anchor, consumers)?;
    Ok(confirmed)
}

pub(crate) async fn unpublish(
    table: &Table,
    removal: &Removal,
    confirmed: &Confirmed,
    call: &Invocation,
) -> Result<()> {
    let still_going: Vec<i64> =
        confirmed.roots().filter(|root| root.kind == RootKind::Snapshot).map(Root::id).collect();
    let born = removal
        .born
        .iter()
        .filter(|root| root.kind == RootKind::Changelog && still_going.binary_search(&root.id()).is_ok());
    publish_changelogs(table, born.cloned().collect()).await?;

    for (series, going) in &confirmed.series {
        move_hints(table, series, going).await?;
    }
    call.control.begin("withdrawing history", confirmed.roots().count());
    let files: Vec<_> = confirmed.roots().map(Root::file).collect();
    let mut directories: Vec<_> = files.iter().filter_map(|(file, ..)| file.parent()).collect();
    delete_reported(&table.storage, files, &call.control).await?;
    // After a power cut, a root must not come back without its files.
    directories.dedup();
    for directory in &directories {
        table.storage.sync_directory(directory).await?;
    }
    let attachments =
        removal.attachments.iter().map(|(file, kind)| (file.location.clone(), *kind, file.size)).collect();
    delete_reported(&table.storage, attachments, &call.control).await
}

async fn publish_changelogs(table: &Table, changelogs: Vec<Root>) -> Result<()> {
    if changelogs.is_empty() {
        return Ok(());
    }
    table
        .all(
            changelogs,
            |table, root| async move { table.storage.put(&root.location, root.snapshot.json.clone()).await },
        )
        .await?;
    let series = table.series(&table.branch, RootKind::Changelog).await?;
    match series.latest() {
        Some(latest) => table.write_hint(&series.directory, LATEST, latest).await,
        None => Ok(()),
    }
}

/// Leaves both hints such that Java finds the right ends once `going`, the oldest of the series, are gone.
pub async fn move_hints(table: &Table, series: &Series, going: &[Root]) -> Result<()> {
    let last_going = going.iter().map(Root::id).max();
    let stays = |id: i64| Some(id) > last_going && series.contains(id);
    let (Some(first), Some(latest)) = (series.ids().find(|id| stays(*id)), series.latest()) else { return Ok(()) };

    // Java believes `LATEST` whenever the id after it is absent, so removing that id would move the head back.
    let hinted = table.read_hint(&series.directory, LATEST).await?;
    if let Some(hinted) = hinted.filter(|hinted| *hinted != latest && !stays(hinted.saturating_add(1))) {
        let named = series.directory.child(&format!("{}-{hinted}", series.kind.name()))?;
        let is_newer_than_listing = hinted > latest && table.storage.head(&named).await?.is_some();
        if !is_newer_than_listing {
            table.write_hint(&series.directory, LATEST, latest).await?;
        }
    }
    // A Flink sink fails on a hole above `EARLIEST`, and lowering the hint would expose another line's snapshots.
    if series.earliest_hint.is_none_or(|earliest| earliest < first) {
        table.write_hint(&series.directory, EARLIEST, first).await?;
    }
    Ok(())
}
