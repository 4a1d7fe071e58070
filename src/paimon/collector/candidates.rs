//! The files that may go, kept compactly and found by name.

use std::hash::BuildHasher;

use foldhash::{HashMap, fast::RandomState};
use hashbrown::HashTable;

use crate::{Error, Result, report::FileKind, storage::Location};

/// A candidate's position.
pub type Id = u32;

#[derive(Debug)]
pub struct Candidate {
    /// A position in [`Candidates::directories`].
    pub directory: u32,
    pub name: Box<str>,
    pub kind: FileKind,
    /// `None` where the metadata does not say.
    pub size: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Candidates {
    pub directories: Vec<Location>,
    directory_ids: HashMap<Location, u32>,
    pub files: Vec<Candidate>,
    by_name: HashTable<Id>,
    hasher: RandomState,
}

impl Candidates {
    pub fn add_directory(&mut self, directory: &Location) -> u32 {
        if let Some(id) = self.directory_ids.get(directory) {
            return *id;
        }
        let id = self.directories.len() as u32;
        self.directories.push(directory.clone());
        self.directory_ids.insert(directory.clone(), id);
        id
    }

    /// Adds a file unless it is there already.
    pub fn add(&mut self, file: Candidate) -> Result<Id> {
        let known = self.named(&file.name).find(|(_, known)| known.directory == file.directory).map(|(id, _)| id);
        if let Some(id) = known {
            self.files.get_mut(id as usize).into_iter().for_each(|known| known.size = known.size.or(file.size));
            return Ok(id);
        }
        if matches!(&*file.name, "" | "." | "..")
            || file.name.bytes().any(|byte| byte == b'/' || byte.is_ascii_control())
        {
            return Err(Error::corrupt(format!(
                "the metadata names the file {:?}, which is not a plain file name",
                file.name
            )));
        }
        let id = Id::try_from(self.files.len()).map_err(|_| Error::unsupported("too many files for one call"))?;
        let hash = self.hasher.hash_one(&*file.name);
        self.files.push(file);
        let rehash = |id: &Id| self.files.get(*id as usize).map_or(0, |file| self.hasher.hash_one(&*file.name));
        self.by_name.insert_unique(hash, id, rehash);
        Ok(id)
    }

    /// The candidates of this name, in any directory.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (Id, &'a Candidate)> {
        let similar = self.by_name.iter_hash(self.hasher.hash_one(name));
        similar.filter_map(|id| Some((*id, self.files.get(*id as usize)?))).filter(move |(_, file)| &*file.name == name)
    }

    pub fn directory_of(&self, file: &Candidate) -> Option<&Location> {
        self.directories.get(file.directory as usize)
    }

    pub fn location(&self, file: &Candidate) -> Option<Location> {
        self.directory_of(file)?.child(&file.name).ok()
    }

    pub fn find(&self, directory: &Location, name: &str) -> Option<Id> {
        self.named(name).find(|(_, file)| self.directory_of(file) == Some(directory)).map(|(id, _)| id)
    }
}
