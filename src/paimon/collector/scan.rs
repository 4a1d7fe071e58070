//! Reads one manifest, either to take its files as candidates or to look for candidates in it.

use std::sync::Arc;

use foldhash::HashMap;

use super::candidates::{Candidate, Candidates, Id};
use crate::{
    Result,
    paimon::{
        Table,
        format::{
            index_manifest,
            layout::{Layout, Packing, packing, stored_name},
            manifest::Entry,
            manifest_list::ManifestMeta,
        },
    },
    report::FileKind,
    storage::Location,
};

/// An entry that names a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    pub candidate: Id,
    /// Tells apart the entries of one file, such as before and after a level upgrade.
    pub identity: u64,
    pub added: bool,
    pub compacted: bool,
}

impl Hit {
    fn of(entry: &Entry<'_>) -> Self {
        Self { candidate: 0, identity: entry.identity() as u64, added: entry.added, compacted: entry.compacted }
    }

    const INDEX: Self = Self { candidate: 0, identity: 0, added: true, compacted: false };
}

/// A partition's bytes and a bucket.
pub type Bucket = (Vec<u8>, i64);

/// How an entry is matched with a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    ByLocation,
    /// For candidates that came from a listing: a directory that we spell wrongly must not condemn its files.
    ByName,
}

/// The directories of one manifest's entries, which come in long runs.
#[derive(Default)]
pub struct Directories {
    pub locations: Vec<Location>,
    known: HashMap<(Bucket, String), u32>,
    last: Option<((Bucket, String), u32)>,
}

impl Directories {
    fn of(&mut self, layout: &Layout, entry: &Entry<'_>) -> Result<u32> {
        let external =
            entry.external_path.map_or("", |path| path.rsplit_once('/').map_or(path, |(directory, _)| directory));
        if let Some((((partition, bucket), directory), id)) = &self.last
            && (&partition[..], *bucket, &directory[..]) == (entry.partition, entry.bucket, external)
        {
            return Ok(*id);
        }
        let key = ((entry.partition.to_vec(), entry.bucket), external.to_owned());
        let id = match self.known.get(&key) {
            Some(id) => *id,
            None => {
                let id = self.push(layout.data_directory(entry.partition, entry.bucket, entry.external_path)?);
                self.known.insert(key.clone(), id);
                id
            }
        };
        self.last = Some((key, id));
        Ok(id)
    }

    fn push(&mut self, location: Location) -> u32 {
        if self.locations.last() != Some(&location) {
            self.locations.push(location);
        }
        self.locations.len() as u32 - 1
    }

    pub fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.known.keys().map(|(bucket, _)| bucket)
    }
}

/// Every file that a manifest names. The candidates' directories are positions in `directories`.
#[derive(Default)]
pub struct Contents {
    pub directories: Directories,
    pub files: Vec<(Candidate, Hit)>,
    /// The least creation time among the deleted files. One that is not recorded counts as the least possible.
    pub oldest_deleted: Option<i64>,
}

pub async fn contents(table: &Table, manifest: &ManifestMeta, kind: FileKind) -> Result<Option<Contents>> {
    let layout = table.layout.clone();
    let visit = move |contents: &mut Contents, entry: &Entry<'_>| {
        let (directory, hit) = (contents.directories.of(&layout, entry)?, Hit::of(entry));
        let mut add =
            |name: &str, kind, size| contents.files.push((Candidate { directory, name: name.into(), kind, size }, hit));
        let name = stored_name(entry.name, entry.external_path);
        match packing(entry.name) {
            Packing::Plain => add(name, kind, Some(entry.size)),
            Packing::Pack => add(name, kind, None),
            Packing::Slice => {}
        }
        entry.extra_files.iter().for_each(|name| add(name, FileKind::DataExtra, None));
        if !entry.added {
            let created = entry.creation_time.unwrap_or(i64::MIN);
            contents.oldest_deleted = Some(contents.oldest_deleted.map_or(created, |oldest| oldest.min(created)));
        }
        Ok(())
    };
    table.fold_manifest(manifest, Contents::default(), visit).await
}

/// The index files of an index manifest, and the manifest itself.
pub async fn index_contents(table: &Table, name: &str) -> Result<Option<Contents>> {
    let (layout, own_name) = (table.layout.clone(), Box::from(name));
    let decode = table.decode_metadata(name, None, move |file, size| {
        let mut contents = Contents::default();
        let mut add = |directory, name, kind, size| {
            let directory = contents.directories.push(directory);
            contents.files.push((Candidate { directory, name, kind, size }, Hit::INDEX));
        };
        add(layout.manifests.clone(), own_name, FileKind::IndexManifest, Some(size));
        index_manifest::each_entry(file, |entry| {
            let directories = layout.index_directories(entry)?;
            // Measuring a file that may be in either of two places also shows where it is.
            let size = Some(entry.size).filter(|_| directories.len() == 1);
            let name = stored_name(entry.name, entry.external_path);
            directories.into_iter().for_each(|directory| add(directory, name.into(), FileKind::Index, size));
            Ok(())
        })?;
        Ok(contents)
    });
    decode.await
}

pub async fn hits(
    table: &Table,
    manifest: &ManifestMeta,
    candidates: Arc<Candidates>,
    matching: Matching,
) -> Result<Option<Vec<Hit>>> {
    let layout = table.layout.clone();
    let visit = move |(hits, directories): &mut (Vec<Hit>, Directories), entry: &Entry<'_>| {
        let own = stored_name(entry.name, entry.external_path);
        for (candidate, file) in [own].iter().chain(&entry.extra_files).flat_map(|name| candidates.named(name)) {
            let is_that_file = matching == Matching::ByName || {
                let directory = directories.of(&layout, entry)?;
                directories.locations.get(directory as usize) == candidates.directory_of(file)
            };
            if is_that_file {
                hits.push(Hit { candidate, ..Hit::of(entry) });
            }
        }
        Ok(())
    };
    Ok(table.fold_manifest(manifest, Default::default(), visit).await?.map(|(hits, _)| hits))
}

/// Index files have names of their own, so the name is enough.
pub async fn index_hits(table: &Table, name: &str, candidates: Arc<Candidates>) -> Result<Option<Vec<Hit>>> {
    let decode = table.decode_metadata(name, None, move |file, _| {
        let mut hits = Vec::new();
        index_manifest::each_entry(file, |entry| {
            let found = candidates.named(stored_name(entry.name, entry.external_path));
            hits.extend(found.map(|(candidate, _)| Hit { candidate, ..Hit::INDEX }));
            Ok(())
        })?;
        Ok(hits)
    });
    decode.await
}
