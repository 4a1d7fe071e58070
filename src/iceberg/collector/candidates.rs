//! Files that will go unless the table turns out to name them.

use std::{collections::hash_map::Entry, os::unix::fs::MetadataExt};

use foldhash::{HashMap, HashSet};

use crate::{
    Result,
    report::FileKind,
    storage::{Location, Storage, StoreId, split_name},
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    pub kind: FileKind,
    pub size: u64,
    /// The newest expired snapshot that reaches it. An orphan has none.
    pub snapshot_id: Option<i64>,
}

#[derive(Debug, Default)]
pub(crate) struct Candidates {
    pub files: HashMap<Location, Candidate>,
    /// Paths on storage that we do not speak.
    pub out_of_reach: HashSet<String>,
    /// Those of `files` that hold equality deletes.
    pub equality_deletes: HashSet<Location>,
    /// Files that were spared because they may be live under another path, and the live paths with their names.
    pub aliases: Vec<Location>,
    pub aliased: Vec<String>,
    /// How many of `files` have each name.
    names: HashMap<Box<str>, usize>,
    /// Live paths that have a candidate's name but not its location.
    namesakes: HashSet<String>,
}

fn name_of(path: &str) -> &str {
    split_name(path).1
}

impl Candidates {
    pub(crate) fn add(&mut self, location: Location, candidate: Candidate) {
        if let Entry::Vacant(new) = self.files.entry(location) {
            *self.names.entry(new.key().name().into()).or_default() += 1;
            new.insert(candidate);
        }
    }

    pub(crate) fn add_path(&mut self, path: &str, candidate: Candidate) {
        match Location::parse(path) {
            Ok(location) => self.add(location, candidate),
            Err(_) => self.out_of_reach.extend([path.to_owned()]),
        }
    }

    /// Keeps a file that the table names. [`Candidates::spare_aliases`] must follow before anything is deleted.
    pub(crate) fn spare(&mut self, path: &str) {
        self.out_of_reach.remove(path);
        let Some(count) = self.names.get_mut(name_of(path)).filter(|count| **count > 0) else { return };
        if Location::parse(path).is_ok_and(|location| self.files.remove(&location).is_some()) {
            *count -= 1;
        }
        if *count > 0 {
            self.namesakes.insert(path.to_owned());
        }
    }

    /// One file can have several paths: through a link, a second mount, or another name of its bucket. So a candidate
    /// with the name of a live file stays unless the two are shown to differ. Returns those that stay.
    pub(crate) async fn spare_aliases(&mut self, storage: &Storage) -> Result<Vec<Location>> {
        if self.namesakes.is_empty() {
            return Ok(Vec::new());
        }
        let mut live = HashMap::<String, Namesakes>::default();
        let stores: HashSet<StoreId> = self.files.keys().map(|file| file.store().clone()).collect();
        for path in std::mem::take(&mut self.namesakes) {
            if self.names.get(name_of(&path)).is_some_and(|count| *count > 0) {
                live.entry(name_of(&path).to_owned()).or_default().add(&path, &stores, storage).await?;
                self.aliased.push(path);
            }
        }
        let is_alias = |file: &Location| live.get(file.name()).is_some_and(|namesakes| namesakes.may_include(file));
        let aliases: Vec<Location> = self.files.keys().filter(|file| is_alias(file)).cloned().collect();
        for alias in &aliases {
            self.files.remove(alias);
            self.names.get_mut(alias.name()).into_iter().for_each(|count| *count -= 1);
        }
        self.aliases.extend(aliases.iter().cloned());
        Ok(aliases)
    }
}

/// The live files of one name.
#[derive(Default)]
struct Namesakes {
    /// One of them cannot be found under its own path, so it may be any candidate.
    has_lost_one: bool,
    inodes: HashSet<(u64, u64)>,
    stores: HashSet<StoreId>,
}

fn inode(file: &Location) -> Option<(u64, u64)> {
    file.disk_path()?.metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl Namesakes {
    /// A store that holds no candidate is not asked: it may be one that is long gone.
    async fn add(&mut self, path: &str, stores: &HashSet<StoreId>, storage: &Storage) -> Result<()> {
        match Location::parse(path) {
            Ok(file) if !self.has_lost_one && stores.contains(file.store()) && storage.head(&file).await?.is_some() => {
                self.inodes.extend(inode(&file));
                self.stores.insert(file.store().clone());
            }
            _ => self.has_lost_one = true,
        }
        Ok(())
    }

    fn may_include(&self, file: &Location) -> bool {
        self.has_lost_one
            || self.stores.iter().any(|store| store != file.store())
            || (file.capabilities().mounted && inode(file).is_none_or(|inode| self.inodes.contains(&inode)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_namesake_goes_only_if_it_is_another_file() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        let storage = Storage::new(&Default::default(), &[]).unwrap();
        let mut candidates = Candidates::default();
        for name in ["a/spelt", "a/linked", "a/foreign", "a/lost", "a/copied", "b/copied"] {
            let file = Location::parse(&format!("{root}/{name}")).unwrap();
            storage.put(&file, "x").await.unwrap();
            candidates.add(file, Candidate { kind: FileKind::Data, size: 1, snapshot_id: None });
        }
        std::os::unix::fs::symlink(format!("{root}/a"), format!("{root}/link")).unwrap();
        for live in ["file://R//a/spelt", "R/link/linked", "hdfs://host/a/foreign", "R/moved/lost", "R/a/copied"] {
            candidates.spare(&live.replacen('R', root, 1));
        }
        assert_eq!(candidates.spare_aliases(&storage).await.unwrap().len(), 3);
        assert_eq!(candidates.files.keys().map(Location::to_string).collect::<Vec<_>>(), [format!("{root}/b/copied")]);
    }
}
