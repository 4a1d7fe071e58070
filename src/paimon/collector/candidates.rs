//! The files that may go, kept compactly and found by name.

use std::hash::BuildHasher;

use foldhash::{HashMap, fast::RandomState};
use hashbrown::HashTable;

use crate::{Error, Result, report::FileKind, storage::Location};

/// A candidate's position.
pub(crate) type Id = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Candidate<'a> {
    /// A position in [`Candidates::directories`].
    pub directory: u32,
    pub name: &'a str,
    pub kind: FileKind,
    /// `None` where the metadata does not say.
    pub size: Option<u64>,
}

#[derive(Debug)]
struct Record {
    /// Where the name ends. It starts where the one before ends.
    name_end: usize,
    size: u64,
    directory: u32,
    kind: FileKind,
    has_size: bool,
}

/// A list of files in two allocations: 24 bytes and the name for each.
#[derive(Debug, Default)]
pub(crate) struct Packed {
    names: String,
    records: Vec<Record>,
}

impl Packed {
    pub(crate) fn push(&mut self, Candidate { directory, name, kind, size }: Candidate<'_>) {
        self.names.push_str(name);
        let (name_end, has_size) = (self.names.len(), size.is_some());
        self.records.push(Record { name_end, size: size.unwrap_or_default(), directory, kind, has_size });
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> Option<Candidate<'_>> {
        let &Record { name_end, size, directory, kind, has_size } = self.records.get(id as usize)?;
        let before = id.checked_sub(1).and_then(|before| self.records.get(before as usize));
        let name = self.names.get(before.map_or(0, |before| before.name_end)..name_end)?;
        Some(Candidate { directory, name, kind, size: has_size.then_some(size) })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, Candidate<'_>)> {
        (0..=Id::MAX).map_while(|id| Some((id, self.get(id)?)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Candidates {
    pub directories: Vec<Location>,
    directory_ids: HashMap<Location, u32>,
    pub files: Packed,
    /// Each with the hash of its name, so that the table grows without reading the names again.
    by_name: HashTable<(Id, u32)>,
    hasher: RandomState,
}

/// The table takes its buckets from the low bits of a hash and its tags from the high ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Candidates {
    pub(crate) fn add_directory(&mut self, directory: &Location) -> u32 {
        if let Some(id) = self.directory_ids.get(directory) {
            return *id;
        }
        let id = self.directories.len() as u32;
        self.directories.push(directory.clone());
        self.directory_ids.insert(directory.clone(), id);
        id
    }

    /// Adds a file unless it is there already.
    pub(crate) fn add(&mut self, file: Candidate<'_>) -> Result<Id> {
        let hash = self.hash(file.name);
        let known = self.with_hash(file.name, hash).find(|(_, known)| known.directory == file.directory);
        if let Some((id, Candidate { size, .. })) = known {
            if let (None, Some(size), Some(record)) = (size, file.size, self.files.records.get_mut(id as usize)) {
                (record.size, record.has_size) = (size, true);
            }
            return Ok(id);
        }
        // Without an early exit, this looks at many bytes at once.
        let has_bad_byte = file.name.bytes().fold(false, |bad, byte| bad | (byte == b'/') | byte.is_ascii_control());
        if has_bad_byte || matches!(file.name, "" | "." | "..") {
            return Err(Error::corrupt(format!(
                "the metadata names the file {:?}, which is not a plain file name",
                file.name
            )));
        }
        let id = Id::try_from(self.files.len()).map_err(|_| Error::unsupported("too many files for one call"))?;
        self.files.push(file);
        self.by_name.insert_unique(spread(hash), (id, hash), |(_, hash)| spread(*hash));
        Ok(id)
    }

    fn hash(&self, name: &str) -> u32 {
        self.hasher.hash_one(name) as u32
    }

    fn with_hash<'a>(&'a self, name: &'a str, hash: u32) -> impl Iterator<Item = (Id, Candidate<'a>)> {
        let similar = self.by_name.iter_hash(spread(hash)).filter(move |(_, other)| *other == hash);
        similar.filter_map(|(id, _)| Some((*id, self.files.get(*id)?))).filter(move |(_, file)| file.name == name)
    }

    /// The candidates of this name, in any directory.
    pub(crate) fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (Id, Candidate<'a>)> {
        self.with_hash(name, self.hash(name))
    }

    pub(crate) fn directory_of(&self, file: &Candidate<'_>) -> Option<&Location> {
        self.directories.get(file.directory as usize)
    }

    pub(crate) fn location(&self, file: &Candidate<'_>) -> Option<Location> {
        self.directory_of(file)?.child(file.name).ok()
    }

    pub(crate) fn find(&self, directory: &Location, name: &str) -> Option<Id> {
        self.named(name).find(|(_, file)| self.directory_of(file) == Some(directory)).map(|(id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_file_is_kept_once_with_its_first_known_size(
            files in vec((0..3u32, "[aé-]{1,4}", option::of(any::<u64>())), 0..200),
        ) {
            let (mut candidates, mut expected) = (Candidates::default(), Vec::<Candidate<'_>>::new());
            for (directory, name, size) in &files {
                let file = Candidate { directory: *directory, name, kind: FileKind::Data, size: *size };
                let known = expected.iter().position(|other| (other.directory, other.name) == (*directory, name));
                prop_assert_eq!(candidates.add(file).unwrap() as usize, known.unwrap_or(expected.len()));
                match known {
                    Some(id) => expected[id].size = expected[id].size.or(*size),
                    None => expected.push(file),
                }
            }
            prop_assert_eq!(&candidates.files.iter().map(|(_, file)| file).collect::<Vec<_>>(), &expected);
            for file in &expected {
                let namesakes = expected.iter().filter(|other| other.name == file.name);
                prop_assert_eq!(candidates.named(file.name).count(), namesakes.count());
            }
        }
    }
}
