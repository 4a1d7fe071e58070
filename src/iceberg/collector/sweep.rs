//! The files that go: the limits on where they may be, their list, and their deletion.

use foldhash::{HashMap, HashSet};

use super::candidates::{Candidate, Candidates};
use crate::{
    Error, Result,
    iceberg::Table,
    invocation::Control,
    report::{FileList, FileRow, outside_table},
    storage::Location,
};

/// Where a local directory really is. A link inside a table can lead anywhere.
fn resolved(directory: &Location) -> Location {
    let real = directory.disk_path().and_then(|path| path.canonicalize().ok());
    real.and_then(|path| Location::parse(path.to_str()?).ok()).unwrap_or_else(|| directory.clone())
}

/// The directories in which files may be deleted.
pub(crate) struct Bounds {
    roots: Vec<Location>,
    verdicts: HashMap<Location, bool>,
}

impl Bounds {
    pub(crate) fn of<'a>(roots: impl IntoIterator<Item = &'a Location>) -> Self {
        let roots = roots.into_iter().flat_map(|root| [root.clone(), resolved(root)]).collect();
        Self { roots, verdicts: HashMap::default() }
    }

    pub(crate) fn contain(&mut self, file: &Location) -> bool {
        let Some(directory) = file.parent() else { return false };
        *self.verdicts.entry(directory).or_insert_with_key(|directory| {
            let real = resolved(directory);
            self.roots.iter().any(|root| real == *root || real.is_inside(root))
        })
    }
}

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
    let mut bounds = Bounds::of(table.external_locations.iter().chain([&table.location]));
    let outside = candidates.files.keys().find(|file| !bounds.contain(file)).map(Location::to_string);
    match outside.as_ref().or(candidates.out_of_reach.iter().next()) {
        Some(file) => Err(outside_table(file)),
        None => Ok(()),
    }
}

/// By wave, then by location.
pub(crate) struct FilesToDelete(Vec<(Location, Candidate)>);

/// Hadoop keeps a checksum beside each local file, and deletes the two together.
fn checksum_of(file: &Location) -> Option<Location> {
    const LONGEST_NAME: usize = 255;
    let name = file
        .capabilities()
        .checksum_files
        .then(|| format!(".{}.crc", file.name()))
        .filter(|name| name.len() <= LONGEST_NAME)?;
    file.parent()?.child(&name).ok()
}

impl FilesToDelete {
    pub(crate) fn new(candidates: Candidates) -> Self {
        let mut files: Vec<_> = candidates.files.into_iter().collect();
        files.sort_by(|a, b| (a.1.kind.wave(), &a.0).cmp(&(b.1.kind.wave(), &b.0)));
        Self(files)
    }

    /// Deletes wave by wave, and stops after one that is not complete. Files that were already gone leave the list.
    pub(crate) async fn delete(&mut self, table: &Table, control: &Control) -> Result<()> {
        if !self.0.is_empty() {
            // A reader that is still sent to an older version would miss the files.
            table.catalog.catch_up().await?;
        }
        control.begin("deleting files", self.0.len());
        let mut gone = HashSet::default();
        let waves: Vec<_> = self.0.chunk_by(|a, b| a.1.kind.wave() == b.1.kind.wave()).collect();
        for wave in waves {
            control.checkpoint()?;
            let files: Vec<Location> = wave.iter().map(|(file, _)| file.clone()).collect();
            let checksums: Vec<Location> = files.iter().filter_map(checksum_of).collect();
            table.storage.delete_all(checksums, &Control::default()).await.complete()?;
            let deletion = table.storage.delete_all(files, control).await;
            deletion.complete()?;
            gone.extend(deletion.missing);
        }
        self.0.retain(|(file, _)| !gone.contains(file));
        Ok(())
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
}
