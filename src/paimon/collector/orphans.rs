//! Finds and removes old files that no root of any branch names.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;
use futures::TryStreamExt;

use super::{
    candidate_index::CandidateIndex,
    candidates::{Candidate, Candidates, Id},
    live::find_live,
    reach::{Files, Reach},
    removal::Removal,
    sweep::{FilesToDelete, allowed_external_locations, is_entry, metadata_directories},
    undo::Undoable,
};
use crate::{
    Error, ErrorKind, Result,
    error::reason,
    invocation::Invocation,
    paimon::{
        Table,
        all_roots::AllRoots,
        rollback::Rollback,
        roots::{EARLIEST, LATEST, Root, RootKind},
        table::declared_external_paths,
    },
    report::{CallResult, FileKind, Report, sample},
    storage::{FileInfo, Location},
    sweep::Bounds,
};

const DATA_PATHS: [&str; 1] = ["data-file.external-paths"];

pub struct Orphans {
    pub report: Report,
    /// Unreferenced files that are too young to go, if they were asked for.
    pub too_young: usize,
}

/// What counts as an orphan.
#[derive(Default)]
pub struct Search<'a> {
    /// Only files last modified strictly before this go.
    pub cutoff: i64,
    /// For the dry run of a call that first removes roots: that removal, and the files that it takes itself.
    pub after: Option<(&'a Removal, &'a HashSet<String>)>,
    pub count_young: bool,
}

pub async fn remove_orphans(table: &Table, search: Search<'_>, call: &Invocation) -> Result<Orphans> {
    let (result, too_young) = collect_orphans(table, search, call).await?;
    Ok(Orphans { report: result.report, too_young })
}

/// Lists the files before it reads the roots, so that a commit in between is seen to use what it wrote. Also returns
/// how many are too young.
pub(crate) async fn collect_orphans(
    table: &Table,
    search: Search<'_>,
    call: &Invocation,
) -> Result<(CallResult, usize)> {
    let mut report = Report::default();
    call.control.begin("listing files", 0);
    let mut listed = Listed { candidates: Candidates::default(), is_old: Vec::new(), search: &search };
    listed.metadata(table).await?;
    listed.data(table, &table.layout.data).await?;
    let external = external_data_directories(table, &mut report).await?;
    for directory in &external {
        listed.data(table, directory).await?;
    }

    let is_old = listed.is_old;
    let mut index = CandidateIndex::of_listed(listed.candidates);
    let choose = |all_roots: &AllRoots, _: &CandidateIndex| match search.after {
        Some((removal, _)) => everything_named(&removal.applied_to(all_roots)),
        None => everything_named(all_roots),
    };
    let mut live = find_live(table, &mut index, None, choose, &call.control).await?;
    // A rollback saves its record before it withdraws a root, and an undo removes it last. So the records are read
    // both before and after the last look.
    let mut rollbacks = Rollback::all_saved(table).await?;
    if !call.dry_run {
        // The first look can take minutes, in which a restore or an undo may have published old files again.
        live = find_live(table, &mut index, None, choose, &call.control).await?;
        rollbacks.extend(Rollback::all_saved(table).await?);
    }

    let unreferenced = (0..).zip(is_old).filter(|(candidate, _)| live.held.by(*candidate).is_none());
    let (old, young): (Vec<(Id, bool)>, Vec<_>) = unreferenced.partition(|(_, is_old)| *is_old);
    let mut orphans: HashSet<Id> = old.into_iter().map(|(candidate, _)| candidate).collect();
    spare_linked(table, &external, &index.candidates, &mut orphans, &mut report)?;
    let undoable = Undoable::among(rollbacks, &live.all_roots, search.cutoff, &mut report)?;
    let mut result = CallResult::from(report);
    undoable.spare(table, &mut index, &mut orphans, &call.control, &mut result).await?;
    for rollback in undoable.old.iter().filter(|_| !orphans.is_empty()) {
        result.report.warn(format!("without these files, the rollback to {} may no longer be undone", rollback.target));
    }

    let reasons = vec!["no snapshot, tag or changelog refers to it".to_owned()];
    let mut to_delete = FilesToDelete::new(index.candidates.clone(), reasons, |id| orphans.contains(&id).then_some(0));
    if !call.dry_run {
        to_delete.delete(table, &call.control).await?;
        to_delete.remove_empty_directories(table).await;
    }
    result.report.add_deleted(Arc::new(to_delete));
    Ok((result, young.len()))
}

/// A link can lead a listing to files of another table, or to this one's snapshots, which no manifest names either.
fn spare_linked(
    table: &Table,
    external: &[Location],
    candidates: &Candidates,
    orphans: &mut HashSet<Id>,
    report: &mut Report,
) -> Result<()> {
    let (mut searched, mut metadata) =
        (Bounds::of(external.iter().chain([&table.location])), metadata_directories(table)?);
    let mut linked = BTreeSet::new();
    orphans.retain(|id| {
        let Some(file) = candidates.files.get(*id) else { return false };
        let Some(directory) = candidates.directory_of(&file) else { return false };
        let is_linked =
            !searched.contain_directory(directory) || (is_entry(file.kind) && metadata.contain_directory(directory));
        linked.extend(is_linked.then_some(directory));
        !is_linked
    });
    if !linked.is_empty() {
        report.warn(format!(
            "the files in these directories stay, because a link leads out of the table's data: {}",
            sample(linked)
        ));
    }
    Ok(())
}

/// Like Java, this keeps whatever any root still names, even in a DELETE entry or a list that it no longer needs.
fn everything_named(all_roots: &AllRoots) -> Result<Vec<(Root, Reach)>> {
    let mut roots = Vec::new();
    for branch in &all_roots.branches {
        if branch.options.is_none() && branch.roots().next().is_some() {
            return Err(Error::precondition(
                reason::BRANCH_WITHOUT_SCHEMA,
                format!("branch {} has no schema; wait until it is made, or delete what is left of it", branch.name),
            ));
        }
        for series in [&branch.snapshots, &branch.changelogs, &branch.tags] {
            let first = series.iter().find(|root| !root.hidden).map(Root::id);
            roots.extend(series.iter().map(|root| {
                let needed = Reach::of(root, branch.options.as_ref());
                // A series can start with a copy of a tag, whose changelog went with its snapshot.
                let changelog_must_be_whole = root.kind != RootKind::Tag && Some(root.id()) > first;
                let named = Reach {
                    tree: true,
                    files: Files::Named,
                    indexes: true,
                    changelog: true,
                    changelog_must_be_whole,
                    ..needed
                };
                (root.clone(), named)
            }));
        }
    }
    Ok(roots)
}

struct Listed<'a> {
    candidates: Candidates,
    /// For each candidate.
    is_old: Vec<bool>,
    search: &'a Search<'a>,
}

impl Listed<'_> {
    fn add(&mut self, file: &FileInfo, kind: FileKind) -> Result<()> {
        let is_old = file.modified < self.search.cutoff;
        let is_taken = self.search.after.is_some_and(|(_, taken)| taken.contains(&file.location.to_string()));
        if let Some(directory) = file.location.parent().filter(|_| (is_old || self.search.count_young) && !is_taken) {
            let directory = self.candidates.add_directory(&directory);
            self.candidates.add(Candidate { directory, name: file.location.name(), kind, size: Some(file.size) })?;
            self.is_old.resize(self.candidates.files.len(), is_old);
        }
        Ok(())
    }

    async fn metadata(&mut self, table: &Table) -> Result<()> {
        let layout = &table.layout;
        for (directory, kind) in [
            (&layout.manifests, None),
            (&layout.indexes, Some(FileKind::Index)),
            (&layout.statistics, Some(FileKind::Statistics)),
        ] {
            for file in table.storage.list(directory).await?.files {
                self.add(&file, kind.unwrap_or_else(|| manifest_kind(file.location.name())))?;
            }
        }
        table.staged_files().await?.iter().try_for_each(|file| self.add(file, FileKind::Other))?;
        for branch in table.branches().await? {
            for kind in [RootKind::Snapshot, RootKind::Changelog] {
                let prefix = format!("{}-", kind.name());
                for file in table.storage.list(&table.root_directory(&branch, kind)?).await?.files {
                    let name = file.location.name();
                    if !name.starts_with(&prefix) && ![EARLIEST, LATEST].contains(&name) {
                        self.add(&file, FileKind::Other)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the files directly inside `bucket-*` directories at the depth of the partition keys, and those of a
    /// partition that has no bucket left.
    async fn data(&mut self, table: &Table, root: &Location) -> Result<()> {
        let mut level = vec![root.clone()];
        let list = |table: Table, directory: Location| async move { table.storage.list(&directory).await };
        for _ in &table.layout.partition_keys {
            let below = table.all(level, list).await?.into_iter().flat_map(|listing| listing.directories);
            level = below.filter(|directory| directory.name().contains('=')).collect();
        }
        let mut buckets = Vec::new();
        let mut partitions = table.each(level, list);
        while let Some(mut partition) = partitions.try_next().await? {
            if partition.directories.is_empty() && !table.layout.partition_keys.is_empty() {
                partition.files.iter().try_for_each(|file| self.add_data(file))?;
            }
            partition.directories.retain(|directory| directory.name().starts_with("bucket-"));
            buckets.extend(partition.directories);
        }
        let mut buckets = table.each(buckets, list);
        while let Some(bucket) = buckets.try_next().await? {
            bucket.files.iter().try_for_each(|file| self.add_data(file))?;
        }
        Ok(())
    }

    fn add_data(&mut self, file: &FileInfo) -> Result<()> {
        let name = file.location.name();
        // Packs of blobs are named only inside data files, which we do not read.
        if name.ends_with(".managed.blob") {
            return Ok(());
        }
        self.add(file, if name.contains("changelog-") { FileKind::ChangelogData } else { FileKind::Data })
    }
}

fn manifest_kind(name: &str) -> FileKind {
    match name {
        _ if name.ends_with(".sidecar") || name.ends_with(".reassign-plan") => FileKind::ManifestExtra,
        _ if name.starts_with("manifest-list-") => FileKind::ManifestList,
        _ if name.starts_with("manifest-") => FileKind::Manifest,
        _ if name.starts_with("index-manifest-") => FileKind::IndexManifest,
        _ => FileKind::Other,
    }
}

/// Paimon adds no table name below an external path, so another table's files there would look like our orphans.
async fn external_data_directories(table: &Table, report: &mut Report) -> Result<Vec<Location>> {
    let declared: Vec<&str> = DATA_PATHS.iter().flat_map(|key| table.options().external_paths(key)).collect();
    if declared.is_empty() {
        return Ok(Vec::new());
    }
    let (allowed, neighbours) = tokio::join!(allowed_external_locations(table), neighbours(table));
    let (mut allowed, neighbours) = match neighbours {
        // A metastore may well list tables that are not ours to read.
        Err(error) if table.listed_tables.is_some() && error.kind != ErrorKind::Unavailable => {
            report.warn(format!(
                "its external paths were not searched for orphans, because another table may use them: {error}"
            ));
            return Ok(Vec::new());
        }
        neighbours => (allowed?, neighbours?),
    };
    let mut directories = Vec::new();
    for text in declared {
        let path =
            Location::parse_normalised(text).map_err(|error| Error::unsupported(error.message).at(DATA_PATHS[0]))?;
        let overlaps = |other: &Location| other.may_be_within(&path) || path.may_be_within(other);
        if let Some((neighbour, _)) = neighbours.iter().find(|(_, paths)| paths.iter().any(overlaps)) {
            report.warn(format!(
                "{path} was not searched for orphans, because the table at {neighbour} keeps files there too"
            ));
        } else if !allowed.contain_directory(&path) {
            report.warn(format!(
                "{path} was not searched for orphans, because the catalog's `external_locations` do not include it"
            ));
        } else {
            let below = table.layout.data.relative_to(&table.location);
            directories.push(below.map_or(Ok(path.clone()), |below| path.join(below))?);
        }
    }
    Ok(directories)
}

/// Every other table of the catalog, with the places where it keeps data.
async fn neighbours(table: &Table) -> Result<Vec<(Location, Vec<Location>)>> {
    let places = |table: Table, location: Location| async move {
        let mut paths = declared_external_paths(&table.storage, &location, &DATA_PATHS).await?;
        paths.push(location.clone());
        Ok((location, paths))
    };
    let others = match &table.listed_tables {
        Some(listed) => listed.directories().await?.into_iter().filter(|other| *other != table.location).collect(),
        None => table.catalog.neighbours().await?,
    };
    table.all(others, places).await
}
