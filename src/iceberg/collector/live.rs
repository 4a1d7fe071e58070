//! What the table's snapshots reach. If any part of that cannot be read, nothing may be deleted.

use ::iceberg::spec::SnapshotRef;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};

use super::{candidates::Candidates, replacements::Replacements};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        Table,
        manifest::{ManifestFile, ManifestSource, claimed_files},
    },
    invocation::Control,
    report::{FileKind, Report, sample},
};

/// Lists and manifests never change, so a later look at the table reads only those that are new.
#[derive(Default)]
pub(crate) struct LiveFiles {
    sources: HashSet<ManifestSource>,
    /// Each with a snapshot that lists it.
    manifests: HashMap<String, i64>,
    unread: Vec<ManifestFile>,
    /// Is shown every live entry that is read.
    pub(super) replacements: Option<Replacements>,
}

fn unreadable(snapshot_id: i64, error: Error) -> Error {
    let error = error.at(format!("snapshot {snapshot_id} is to stay, but cannot be read"));
    match error.kind {
        ErrorKind::DataLoss => error.advise("Restore the file, or expire that snapshot too"),
        _ => error,
    }
}

impl LiveFiles {
    /// Whether every snapshot seen so far is still there.
    pub(crate) fn is_part_of(&self, table: &Table) -> bool {
        let sources = table.metadata.snapshots().map(|snapshot| ManifestSource::of(&table.metadata, snapshot));
        self.sources.is_subset(&sources.collect())
    }

    pub(crate) fn has_manifest(&self, path: &str) -> bool {
        self.manifests.contains_key(path)
    }

    pub(crate) async fn read_lists(&mut self, table: &Table, control: &Control) -> Result<()> {
        let all = table.metadata.snapshots().map(|one| (one.clone(), ManifestSource::of(&table.metadata, one)));
        let new: Vec<_> = all.filter(|(_, source)| !self.sources.contains(source)).collect();
        control.begin("reading manifest lists", new.len());
        let read = |(snapshot, source): (SnapshotRef, ManifestSource)| async move {
            let id = snapshot.snapshot_id();
            let list = source.read(table, id, claimed_files(&snapshot)).await;
            let (_, manifests) = list.map_err(|error| unreadable(id, error))?;
            Ok::<_, Error>((id, source, manifests))
        };
        let mut lists = stream::iter(new).map(read).buffer_unordered(table.storage.concurrency(&table.location));
        while let Some((id, source, manifests)) = lists.try_next().await? {
            control.checkpoint()?;
            control.advance(1);
            self.sources.insert(source);
            for manifest in manifests {
                if self.manifests.insert(manifest.manifest_path.clone(), id).is_none() {
                    self.unread.push(manifest);
                }
            }
        }
        Ok(())
    }

    /// Takes all that this version of the table names out of the candidates. None may be added afterwards.
    pub(crate) async fn spare(
        &mut self,
        table: &Table,
        candidates: &mut Candidates,
        report: &mut Report,
        control: &Control,
    ) -> Result<()> {
        self.read_lists(table, control).await?;
        let metadata = &table.metadata;
        let statistics = metadata.statistics_files().iter().map(|file| &file.path);
        let versions = metadata.metadata_log().iter().map(|entry| &entry.metadata_file).chain([&metadata.file]);
        self.sources.iter().filter_map(ManifestSource::list).for_each(|path| candidates.spare(path));
        for path in self.manifests.keys().chain(statistics).chain(versions) {
            candidates.spare(path);
        }

        // What was read as an expired snapshot's list or manifest is nobody's data file.
        let only_manifests = candidates
            .files
            .values()
            .all(|file| file.snapshot_id.is_some() && matches!(file.kind, FileKind::Manifest | FileKind::ManifestList));
        if !only_manifests || !candidates.out_of_reach.is_empty() {
            self.spare_entries(table, candidates, control).await?;
        }
        let aliases = candidates.spare_aliases(&table.storage).await?;
        if !aliases.is_empty() {
            report.warn(format!("these stay, because the table may name them by another path: {}", sample(aliases)));
        }
        Ok(())
    }

    async fn spare_entries(&mut self, table: &Table, candidates: &mut Candidates, control: &Control) -> Result<()> {
        let unread = std::mem::take(&mut self.unread);
        let owner = |manifest: &ManifestFile| self.manifests.get(&manifest.manifest_path).copied().unwrap_or_default();
        let owners: Vec<i64> = unread.iter().map(owner).collect();
        control.begin("reading manifests", unread.len());
        let mut manifests = table.read_paths(unread).zip(stream::iter(owners)).boxed();
        while let Some((read, owner)) = manifests.next().await {
            control.checkpoint()?;
            control.advance(1);
            let (_, entries) = read.map_err(|error| unreadable(owner, error))?;
            for entry in entries.iter().filter(|entry| entry.is_live()) {
                candidates.spare(&entry.file.path);
                self.replacements.iter_mut().for_each(|replacements| replacements.note(entry));
            }
        }
        Ok(())
    }
}
