//! The `storage` listing. A tag's figure is what deleting it and expiring its snapshot frees.

use std::collections::{HashMap, HashSet};

use ::iceberg::spec::SnapshotRef;
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Table,
    manifest::{ManifestFile, ManifestSource},
    verify::{Sizes, line, list_parents, size_of},
};
use crate::{
    Error, Result,
    report::{Dataset, Holder, Usage},
    storage::{Location, is_staged},
};

pub(crate) async fn storage(table: &Table) -> Result<Dataset> {
    let holders = holders(table)?;
    let mut kept = HashMap::<Location, Holder>::new();
    let mut keep = |path: &str, holder: &Holder| {
        kept.entry(Location::parse(path)?).and_modify(|known| *known = known.and(holder)).or_insert(holder.clone());
        Ok::<_, Error>(())
    };
    let holder_of = |id: i64| holders.get(&id).unwrap_or(&Holder::History);
    let metadata = &table.metadata;
    metadata.statistics_files().iter().try_for_each(|file| keep(&file.path, holder_of(file.snapshot_id)))?;

    let mut manifests = HashMap::<String, (ManifestFile, Holder)>::new();
    let snapshots: Vec<SnapshotRef> = metadata.snapshots().cloned().collect();
    let read =
        |snapshot: SnapshotRef| async move { Ok::<_, Error>((table.named_manifests(&snapshot).await?, snapshot)) };
    let mut lists = stream::iter(snapshots).map(read).buffered(16).boxed();
    while let Some((list, snapshot)) = lists.try_next().await? {
        let holder = holder_of(snapshot.snapshot_id());
        ManifestSource::of(metadata, &snapshot).list().map_or(Ok(()), |list| keep(list, holder))?;
        for manifest in list {
            let known = manifests.entry(manifest.manifest_path.clone());
            known.and_modify(|(_, known)| *known = known.and(holder)).or_insert((manifest, holder.clone()));
        }
    }
    let mut read = table.read_paths(manifests.values().map(|(manifest, _)| manifest.clone()).collect()).boxed();
    while let Some((manifest, entries)) = read.try_next().await? {
        let Some((_, holder)) = manifests.get(&manifest.manifest_path) else { continue };
        keep(&manifest.manifest_path, holder)?;
        entries.iter().filter(|entry| entry.is_live()).try_for_each(|entry| keep(&entry.file.path, holder))?;
    }

    let others = metadata.refs.iter().filter(|(name, _)| **name != table.branch);
    let mut usage = Usage::new(others.map(|(name, to)| named(name, to.is_branch())));
    let versions = metadata.metadata_log().iter().map(|entry| &entry.metadata_file).chain([&metadata.file]);
    let versions: HashSet<Location> = versions.filter_map(|path| Location::parse(path).ok()).collect();
    let mut files = table.storage.list_recursively(&table.location)?;
    while let Some(file) = files.try_next().await? {
        let path = file.location.relative_to(&table.location).unwrap_or_default();
        let is_hidden = path.split('/').any(|part| part.starts_with(['.', '_']) && !part.contains('='));
        let is_other = (is_hidden && !is_staged(file.location.name()))
            || versions.contains(&file.location)
            || path == "metadata/version-hint.text";
        let unneeded = if is_other { Holder::Other } else { Holder::Orphans };
        usage.add(kept.remove(&file.location).unwrap_or(unneeded), file.size);
    }
    drop(files);

    let mut sizes = Sizes::new();
    list_parents(table, &kept.keys().collect::<Vec<_>>(), &mut sizes).await?;
    for (outside, holder) in kept {
        size_of(&outside, &sizes).into_iter().for_each(|size| usage.add(holder.clone(), size));
    }
    usage.dataset()
}

fn named(name: &str, is_branch: bool) -> Holder {
    if is_branch { Holder::Branch(name.to_owned()) } else { Holder::Tag(name.to_owned()) }
}

/// By snapshot id, where it is not history. A ref has its own snapshot, and a branch also those that only it came through.
fn holders(table: &Table) -> Result<HashMap<i64, Holder>> {
    let head = table.head_id()?;
    let own_line: HashSet<i64> = head.into_iter().flat_map(|head| line(table, head)).collect();
    let mut holders: HashMap<i64, Holder> = head.map(|id| (id, Holder::Head)).into_iter().collect();
    for (name, to) in table.metadata.refs.iter().filter(|(name, _)| **name != table.branch) {
        let holder = named(name, to.is_branch());
        let earlier = line(table, to.snapshot_id).into_iter().filter(|id| to.is_branch() && !own_line.contains(id));
        for id in earlier.chain([to.snapshot_id]) {
            holders.entry(id).and_modify(|known| *known = known.and(&holder)).or_insert(holder.clone());
        }
    }
    Ok(holders)
}
