//! The files that go: their list, the limits on where they may be, and their deletion.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

use super::{
    candidates::{Candidate, Candidates, Id},
    removal::Removal,
};
use crate::{
    Error, Result,
    invocation::Control,
    paimon::{Table, table::declared_external_paths},
    report::{FileKind, FileList, FileRow, Totals, outside_table},
    storage::Location,
    sweep::{Bounds, Waves, delete_in_waves, resolved},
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

    /// The directories of the files of some kinds.
    fn directories(&self, wanted: impl Fn(FileKind) -> bool) -> BTreeSet<&Location> {
        let mut ids: Vec<u32> = self.files().filter(|file| wanted(file.kind)).map(|file| file.directory).collect();
        ids.dedup();
        ids.into_iter().filter_map(|id| self.candidates.directories.get(id as usize)).collect()
    }

    /// Refuses a plan that would delete outside the table and the places that its catalog allows.
    pub(crate) async fn check_confined(&self, table: &Table, removal: &Removal) -> Result<()> {
        let mut metadata = metadata_directories(table)?;
        if let Some(directory) = self.directories(is_entry).into_iter().find(|found| metadata.contain_directory(found))
        {
            return Err(Error::corrupt(format!(
                "a manifest places a data file in {directory}, among the table's metadata"
            )));
        }
        let roots = removal.dying.iter().map(|root| &root.location);
        let mut outside: BTreeSet<Location> = roots
            .chain(removal.attachments.iter().map(|(file, _)| &file.location))
            .filter_map(Location::parent)
            .collect();
        outside.extend(self.directories(|_| true).into_iter().cloned());
        let mut own = Bounds::of([&table.location]);
        outside.retain(|directory| !own.contain_directory(directory));
        if outside.is_empty() {
            return Ok(());
        }
        let mut allowed = allowed_external_locations(table).await?;
        match outside.iter().find(|directory| !allowed.contain_directory(directory)) {
            Some(directory) => Err(outside_table(format_args!("files in {}", resolved(directory)))),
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

    /// Files that were already gone leave the list.
    pub(crate) async fn delete(&mut self, table: &Table, control: &Control) -> Result<()> {
        let gone = delete_in_waves(&table.storage, self, control).await?;
        let gone: HashSet<Id> =
            gone.iter().filter_map(|file| self.candidates.find(&file.parent()?, file.name())).collect();
        self.items.retain(|item| !gone.contains(&item.candidate));
        Ok(())
    }

    /// Removes the bucket and partition directories that the deletes emptied, never recursively.
    pub(crate) async fn remove_empty_directories(&self, table: &Table) {
        for bucket in self.directories(is_entry).into_iter().filter(|directory| directory.name().starts_with("bucket-"))
        {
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
pub(crate) async fn allowed_external_locations(table: &Table) -> Result<Bounds> {
    let mut allowed = table.policy.external_locations.clone();
    if table.policy.trust_table_external_paths {
        allowed.extend(declared_external_paths(&table.storage, &table.location, &EXTERNAL_PATH_OPTIONS).await?);
    }
    Ok(Bounds::of(&allowed))
}

/// Whether manifests, and not lists or snapshots, name the files of this kind.
pub(crate) fn is_entry(kind: FileKind) -> bool {
    matches!(kind, FileKind::Data | FileKind::ChangelogData | FileKind::DataExtra | FileKind::Index)
}

pub(crate) fn metadata_directories(table: &Table) -> Result<Bounds> {
    let directories: Vec<_> =
        METADATA_DIRECTORIES.iter().map(|name| table.location.child(name)).collect::<Result<_>>()?;
    Ok(Bounds::of(&directories))
}

impl Waves for FilesToDelete {
    const HAVE_CHECKSUMS: bool = false;

    fn kind_and_size(&self, position: usize) -> Option<(FileKind, u64)> {
        let item = self.items.get(position)?;
        Some((self.file(item)?.kind, item.size))
    }

    fn location(&self, position: usize) -> Option<Location> {
        self.candidates.location(&self.file(self.items.get(position)?)?)
    }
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
