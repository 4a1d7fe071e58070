//! The files that go: their list, the limits on where they may be, and their deletion.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

use super::candidates::{Candidate, Candidates, Id};
use crate::{
    Error, Result,
    invocation::Control,
    paimon::{Table, table::declared_external_paths},
    report::{FileKind, FileList, FileRow, Totals, outside_table},
    storage::Location,
};

const EXTERNAL_PATH_OPTIONS: [&str; 2] = ["data-file.external-paths", "global-index.external-path"];
/// No entry of a manifest has any business in these.
const METADATA_DIRECTORIES: [&str; 9] =
    ["schema", "snapshot", "changelog", "tag", "consumer", "branch", "manifest", "metadata", "_lakeside"];

#[derive(Debug, Clone, Copy)]
struct Item {
    candidate: Id,
    /// A position in `reasons`.
    reason: u32,
    size: u64,
}

/// By wave, then by directory.
pub(crate) struct FilesToDelete {
    candidates: Arc<Candidates>,
    items: Vec<Item>,
    reasons: Vec<String>,
}

impl FilesToDelete {
    /// Takes the candidates for which `reason` gives a position in `reasons`.
    pub(crate) fn new(candidates: Arc<Candidates>, reasons: Vec<String>, reason: impl Fn(Id) -> Option<usize>) -> Self {
        let item = |(candidate, file): (Id, Candidate<'_>)| {
            Some(Item { candidate, reason: reason(candidate)? as u32, size: file.size.unwrap_or_default() })
        };
        let mut items: Vec<Item> = candidates.files.iter().filter_map(item).collect();
        items.sort_by_cached_key(|item| {
            candidates
                .files
                .get(item.candidate)
                .map(|file| u64::from(file.kind.wave()) << 32 | u64::from(file.directory))
        });
        Self { candidates, items, reasons }
    }

    fn file(&self, item: &Item) -> Option<Candidate<'_>> {
        self.candidates.files.get(item.candidate)
    }

    fn files(&self) -> impl Iterator<Item = Candidate<'_>> {
        self.items.iter().filter_map(|item| self.file(item))
    }

    /// The directories of the files that manifests, and not lists or snapshots, name.
    fn entry_directories(&self) -> BTreeSet<&Location> {
        let from_entry =
            |kind| matches!(kind, FileKind::Data | FileKind::ChangelogData | FileKind::DataExtra | FileKind::Index);
        let mut ids: Vec<u32> = self.files().filter(|file| from_entry(file.kind)).map(|file| file.directory).collect();
        ids.dedup();
        ids.into_iter().filter_map(|id| self.candidates.directories.get(id as usize)).collect()
    }

    /// Refuses a plan that would delete outside the table and the places that its catalog allows.
    pub(crate) async fn check_confined(&self, table: &Table) -> Result<()> {
        let mut outside = Vec::new();
        for directory in self.entry_directories() {
            match directory.relative_to(&table.location).and_then(|path| path.split('/').next()) {
                Some(top) if METADATA_DIRECTORIES.contains(&top) => {
                    return Err(Error::corrupt(format!(
                        "a manifest places a data file in {directory}, among the table's metadata"
                    )));
                }
                Some(_) => {}
                None => outside.push(directory),
            }
        }
        if outside.is_empty() {
            return Ok(());
        }
        let allowed = allowed_external_locations(table).await?;
        match outside.into_iter().find(|directory| !is_within(directory, &allowed)) {
            Some(directory) => Err(outside_table(format_args!("files in {directory}"))),
            None => Ok(()),
        }
    }

    /// Asks storage for the sizes that the metadata does not give, and drops those files that are not there.
    pub(crate) async fn measure(&mut self, table: &Table) -> Result<()> {
        let is_unmeasured = |item: &Item| self.file(item).filter(|file| file.size.is_none());
        let unmeasured =
            self.items.iter().filter_map(is_unmeasured).map(|file| self.candidates.location(&file)).collect();
        let sizes = table.all(unmeasured, |table, location: Option<Location>| async move {
            let Some(location) = location else { return Ok(None) };
            Ok(table.storage.head(&location).await?.map(|file| file.size))
        });
        let mut sizes = sizes.await?.into_iter();
        let files = &self.candidates.files;
        self.items.retain_mut(|item| {
            let size = files.get(item.candidate).and_then(|file| file.size.or_else(|| sizes.next().flatten()));
            item.size = size.unwrap_or_default();
            size.is_some()
        });
        Ok(())
    }

    /// Deletes wave by wave, and stops after one that is not complete. Files that were already gone leave the list.
    pub(crate) async fn delete(&mut self, table: &Table, control: &Control) -> Result<()> {
        control.begin("deleting files", self.items.len());
        let mut gone = HashSet::default();
        let wave = |item: &Item| self.file(item).map(|file| file.kind.wave());
        let waves: Vec<&[Item]> = self.items.chunk_by(|a, b| wave(a) == wave(b)).collect();
        for wave in waves {
            let locations: Box<dyn Iterator<Item = Location> + Send> =
                Box::new(wave.iter().filter_map(|item| self.candidates.location(&self.file(item)?)));
            let deletion = table.storage.delete_all(locations, control).await;
            deletion.complete()?;
            gone.extend(deletion.missing.iter().filter_map(|file| self.candidates.find(&file.parent()?, file.name())));
        }
        self.items.retain(|item| !gone.contains(&item.candidate));
        Ok(())
    }

    /// Removes the bucket and partition directories that the deletes emptied, never recursively.
    pub(crate) async fn remove_empty_directories(&self, table: &Table) {
        for bucket in self.entry_directories().into_iter().filter(|directory| directory.name().starts_with("bucket-")) {
            let mut current = Some(bucket.clone());
            while let Some(directory) = current.filter(|directory| directory.is_inside(&table.layout.data)) {
                current = directory.parent();
                if !table.storage.remove_empty_directory(&directory).await {
                    break;
                }
            }
        }
    }
}

/// The places outside the table's directory in which its files may be deleted.
pub(crate) async fn allowed_external_locations(table: &Table) -> Result<Vec<Location>> {
    let mut allowed = table.policy.external_locations.clone();
    if table.policy.trust_table_external_paths {
        allowed.extend(declared_external_paths(&table.storage, &table.location, &EXTERNAL_PATH_OPTIONS).await?);
    }
    Ok(allowed)
}

pub(crate) fn is_within(directory: &Location, places: &[Location]) -> bool {
    places.iter().any(|place| directory == place || directory.is_inside(place))
}

impl FileList for FilesToDelete {
    fn count(&self) -> usize {
        self.items.len()
    }

    fn row(&self, index: usize) -> Option<FileRow> {
        let item = self.items.get(index)?;
        let file = self.file(item)?;
        Some(FileRow {
            path: format!("{}/{}", self.candidates.directory_of(&file)?, file.name),
            kind: file.kind,
            size_bytes: item.size,
            reason: self.reasons.get(item.reason as usize)?.clone(),
        })
    }

    fn totals(&self) -> Totals {
        self.items.iter().filter_map(|item| Some((self.file(item)?.kind, item.size))).collect()
    }
}
