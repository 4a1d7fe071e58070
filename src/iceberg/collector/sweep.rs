//! The files that go: the limits on where they may be, their list, and their deletion.

use super::candidates::{Candidate, Candidates};
use crate::{
    Error, Result,
    iceberg::Table,
    invocation::Control,
    report::{FileKind, FileList, FileRow, Totals, outside_table},
    storage::Location,
    sweep::{Bounds, Waves, delete_in_waves},
};

pub(crate) fn is_table_metadata(name: &str) -> bool {
    name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
}

pub(crate) const VERSION_HINT: &str = "version-hint.text";

/// Refuses an expiry that would delete outside the table and the places that its catalog allows.
pub(crate) fn check_confined(table: &Table, candidates: &Candidates) -> Result<()> {
    let is_version = |file: &&Location| is_table_metadata(file.name()) || file.name() == VERSION_HINT;
    if let Some(file) = candidates.files.keys().find(is_version) {
        return Err(Error::corrupt(format!("a snapshot names {file} as its own, but that is the table's metadata")));
    }
    candidates.out_of_reach.iter().try_for_each(|path| Location::check_spelling(path))?;
    let mut bounds = Bounds::of(table.external_locations.iter().chain([&table.location]));
    let outside = bounds.one_outside(candidates.files.keys()).map(Location::to_string);
    match outside.as_ref().or(candidates.out_of_reach.iter().next()) {
        Some(file) => Err(outside_table(file)),
        None => Ok(()),
    }
}

/// By wave, then by location.
pub(crate) struct FilesToDelete(Vec<(Location, Candidate)>);

impl FilesToDelete {
    pub(crate) fn new(candidates: Candidates) -> Self {
        let mut files: Vec<_> = candidates.files.into_iter().collect();
        files.sort_unstable_by(|a, b| (a.1.kind.wave(), &a.0).cmp(&(b.1.kind.wave(), &b.0)));
        Self(files)
    }

    pub(crate) fn count_among(&self, files: &foldhash::HashSet<Location>) -> u64 {
        self.0.iter().filter(|(file, _)| files.contains(file)).count() as u64
    }

    /// Files that were already gone leave the list.
    pub(crate) async fn delete(&mut self, table: &Table, control: &Control) -> Result<()> {
        if !self.0.is_empty() {
            // A reader that is still sent to an older version would miss the files.
            table.catalog.catch_up().await?;
        }
        let gone = delete_in_waves(&table.storage, self, control).await?;
        self.0.retain(|(file, _)| !gone.contains(file));
        Ok(())
    }
}

impl Waves for FilesToDelete {
    const HAVE_CHECKSUMS: bool = true;

    fn kind_and_size(&self, position: usize) -> Option<(FileKind, u64)> {
        self.0.get(position).map(|(_, file)| (file.kind, file.size))
    }

    fn location(&self, position: usize) -> Option<Location> {
        self.0.get(position).map(|(location, _)| location.clone())
    }
}

impl FileList for FilesToDelete {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn row(&self, index: usize) -> Option<FileRow> {
        let (location, file) = self.0.get(index)?;
        let reason = match file.snapshot_id {
            Some(id) => format!("last needed by snapshot {id}"),
            None => "no snapshot refers to it".to_owned(),
        };
        Some(FileRow { path: location.to_string(), kind: file.kind, size_bytes: file.size, reason })
    }

    fn totals(&self) -> Totals {
        self.0.iter().map(|(_, file)| (file.kind, file.size)).collect()
    }
}
