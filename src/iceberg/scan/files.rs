//! What a scan finds.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    iceberg::manifest::{ContentFile, DataContentType, Entry, ManifestFile},
};

/// A live entry and the manifest that holds it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub manifest: Arc<str>,
    pub entry: Entry,
}

/// Delete files that apply to many data files: those of one partition that have the same equality columns.
#[derive(Debug, Serialize, Deserialize)]
pub struct SharedDeletes {
    /// Empty for position deletes.
    pub equality_ids: Vec<i32>,
    /// Oldest first.
    pub files: Vec<Listed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScanFile {
    pub data: Listed,
    /// Statistics prove that every row matches.
    pub wholly_matches: bool,
    /// Deletion vectors and position delete files that name this file alone.
    pub own_deletes: Vec<Listed>,
    pub shared_deletes: Vec<Arc<SharedDeletes>>,
}

impl ScanFile {
    pub fn file(&self) -> &ContentFile {
        &self.data.entry.file
    }

    /// Position deletes reach the data of their own commit; equality deletes only what is older.
    pub fn is_reached_by(&self, delete: &Entry) -> bool {
        match delete.file.content {
            DataContentType::EqualityDeletes => delete.sequence_number > self.data.entry.sequence_number,
            _ => delete.sequence_number >= self.data.entry.sequence_number,
        }
    }

    pub fn deletes(&self) -> impl Iterator<Item = &Entry> {
        let shared = self.shared_deletes.iter().flat_map(|shared| &shared.files);
        self.own_deletes.iter().chain(shared).map(|listed| &listed.entry).filter(|delete| self.is_reached_by(delete))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Scan {
    /// Sorted by partition, so that files which share deletes are read together.
    pub files: Vec<Arc<ScanFile>>,
    /// All of the snapshot's manifests.
    pub manifests: Vec<ManifestFile>,
    /// All of the snapshot's, whichever files they reach.
    pub shared_deletes: Vec<Arc<SharedDeletes>>,
    /// The rows of the whole table, where metadata gives them exactly.
    pub rows: Option<u64>,
    /// Files left out as Spark leaves them out, although their NaNs may match.
    pub overlooked: usize,
}

impl Scan {
    pub(crate) fn by_path(&self) -> Result<HashMap<&str, &Arc<ScanFile>>> {
        by_path(&self.files)
    }
}

/// Refuses a file with two entries: deletes name a file by its path, so each entry would get a deletion vector.
pub(crate) fn by_path<'a>(
    files: impl IntoIterator<Item = &'a Arc<ScanFile>>,
) -> Result<HashMap<&'a str, &'a Arc<ScanFile>>> {
    let mut live = HashMap::new();
    match files.into_iter().find(|file| live.insert(file.file().path.as_str(), *file).is_some()) {
        Some(twice) => Err(Error::corrupt(format!("the table lists {} twice", twice.file().path))
            .advise("Remove one of its entries first")),
        None => Ok(live),
    }
}

/// The same in every process of one version.
pub(crate) fn digest(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), value)
}
