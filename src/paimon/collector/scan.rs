//! Reads one manifest, either to take its files as candidates or to look for candidates in it.

use std::{
    hash::BuildHasher,
    num::Wrapping,
    sync::{Arc, LazyLock},
};

use foldhash::{HashMap, quality::RandomState};

use super::candidates::{Candidate, Candidates, Id, Packed};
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
pub(crate) struct Hit {
    pub candidate: Id,
    /// Tells apart the entries of one file, such as before and after a level upgrade.
    pub identity: u64,
    pub added: bool,
    pub compacted: bool,
}

impl Hit {
    const INDEX: Self = Self { candidate: 0, identity: 0, added: true, compacted: false };
}

/// What is kept of a manifest that has been read.
#[derive(Default)]
pub(crate) struct Scanned {
    pub hits: Vec<Hit>,
    pub checksum: Checksum,
}

/// The hashes of the ADDs' identities less those of the DELETEs'. So manifests that leave the same files have the same
/// sum, however their entries are ordered, split or cancelled. It means nothing outside this process.
pub(crate) type Checksum = Wrapping<u64>;

fn checksum(entry: &Entry<'_>) -> Checksum {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let place = (entry.partition, entry.bucket, entry.level, entry.external_path.unwrap_or_default());
    let file = (entry.name, &entry.extra_files, entry.embedded_index.unwrap_or_default());
    let hash = Wrapping(HASHER.hash_one((place, file)));
    if entry.added { hash } else { -hash }
}

/// Makes the hits of one manifest's entries.
#[derive(Default)]
struct Identities {
    /// The partition, bucket and level of the last plain entry, and their digest.
    last: Option<(Vec<u8>, i64, i64, u64)>,
}

impl Identities {
    fn hit(&mut self, entry: &Entry<'_>) -> Hit {
        Hit { candidate: 0, identity: self.of(entry), added: entry.added, compacted: entry.compacted }
    }

    /// A plain entry names one candidate, which has the entry's own name. So its identity can do without the name,
    /// and a run of such entries needs one digest.
    fn of(&mut self, entry: &Entry<'_>) -> u64 {
        let is_plain = entry.extra_files.is_empty()
            && entry.external_path.is_none_or(str::is_empty)
            && entry.embedded_index.is_none_or(<[u8]>::is_empty);
        match &self.last {
            _ if !is_plain => entry.identity() as u64,
            Some((partition, bucket, level, identity))
                if (&partition[..], *bucket, *level) == (entry.partition, entry.bucket, entry.level) =>
            {
                *identity
            }
            _ => {
                let identity = entry.nameless_identity() as u64;
                self.last = Some((entry.partition.to_vec(), entry.bucket, entry.level, identity));
                identity
            }
        }
    }
}

/// A partition's bytes and a bucket.
pub(crate) type Bucket = (Vec<u8>, i64);

/// How an entry is matched with a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Matching {
    ByLocation,
    /// For candidates that came from a listing: a directory that we spell wrongly must not condemn its files.
    ByName,
}

/// The directories of one manifest's entries, which come in long runs.
#[derive(Default)]
pub(crate) struct Directories {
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

    pub(crate) fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.known.keys().map(|(bucket, _)| bucket)
    }
}

/// Every file that a manifest names. The candidates' directories are positions in `directories`.
#[derive(Default)]
pub(crate) struct Contents {
    pub directories: Directories,
    pub files: Packed,
    /// One for each file, in their order.
    pub hits: Vec<Hit>,
    pub checksum: Checksum,
}

impl Contents {
    fn push(&mut self, file: Candidate<'_>, hit: Hit) {
        self.files.push(file);
        self.hits.push(hit);
    }
}

pub(crate) async fn contents(table: &Table, manifest: &ManifestMeta, kind: FileKind) -> Result<Option<Contents>> {
    let (layout, mut identities) = (table.layout.clone(), Identities::default());
    let visit = move |contents: &mut Contents, entry: &Entry<'_>| {
        let (directory, hit) = (contents.directories.of(&layout, entry)?, identities.hit(entry));
        let mut add = |name: &str, kind, size| contents.push(Candidate { directory, name, kind, size }, hit);
        let name = stored_name(entry.name, entry.external_path);
        match packing(entry.name) {
            Packing::Plain => add(name, kind, Some(entry.size)),
            Packing::Pack => add(name, kind, None),
            Packing::Slice => {}
        }
        entry.extra_files.iter().for_each(|name| add(name, FileKind::DataExtra, None));
        contents.checksum += checksum(entry);
        Ok(())
    };
    table.fold_manifest(manifest, Contents::default(), visit).await
}

/// The index files of an index manifest, and the manifest itself.
pub(crate) async fn index_contents(table: &Table, name: &str) -> Result<Option<Contents>> {
    let (layout, own_name) = (table.layout.clone(), name.to_owned());
    let decode = table.decode_metadata(name, None, move |file, size| {
        let mut contents = Contents::default();
        let mut add = |directory, name: &str, kind, size| {
            let directory = contents.directories.push(directory);
            contents.push(Candidate { directory, name, kind, size }, Hit::INDEX);
        };
        add(layout.manifests.clone(), &own_name, FileKind::IndexManifest, Some(size));
        index_manifest::each_entry(file, |entry| {
            let directories = layout.index_directories(entry)?;
            // Measuring a file that may be in either of two places also shows where it is.
            let size = Some(entry.size).filter(|_| directories.len() == 1);
            let name = stored_name(entry.name, entry.external_path);
            directories.into_iter().for_each(|directory| add(directory, name, FileKind::Index, size));
            Ok(())
        })?;
        Ok(contents)
    });
    decode.await
}

pub(crate) async fn hits(
    table: &Table,
    manifest: &ManifestMeta,
    candidates: Arc<Candidates>,
    matching: Matching,
) -> Result<Option<Scanned>> {
    let (layout, mut identities) = (table.layout.clone(), Identities::default());
    let visit = move |(scanned, directories): &mut (Scanned, Directories), entry: &Entry<'_>| {
        scanned.checksum += checksum(entry);
        let own = stored_name(entry.name, entry.external_path);
        for (candidate, file) in [own].iter().chain(&entry.extra_files).flat_map(|name| candidates.named(name)) {
            let is_that_file = matching == Matching::ByName || {
                let directory = directories.of(&layout, entry)?;
                directories.locations.get(directory as usize) == candidates.directory_of(&file)
            };
            if is_that_file {
                scanned.hits.push(Hit { candidate, ..identities.hit(entry) });
            }
        }
        Ok(())
    };
    Ok(table.fold_manifest(manifest, Default::default(), visit).await?.map(|(scanned, _)| scanned))
}

/// Index files have names of their own, so the name is enough.
pub(crate) async fn index_hits(table: &Table, name: &str, candidates: Arc<Candidates>) -> Result<Option<Scanned>> {
    let decode = table.decode_metadata(name, None, move |file, _| {
        let mut hits = Vec::new();
        index_manifest::each_entry(file, |entry| {
            let found = candidates.named(stored_name(entry.name, entry.external_path));
            hits.extend(found.map(|(candidate, _)| Hit { candidate, ..Hit::INDEX }));
            Ok(())
        })?;
        Ok(Scanned { hits, ..Scanned::default() })
    });
    decode.await
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn entries() -> impl Strategy<Value = Vec<Entry<'static>>> {
        let text = || select(&["a", "b"][..]);
        let rarely = || select(&[None, None, None, None, Some(""), Some("a"), Some("b")][..]);
        let entry = (text(), text(), 0..2i64, 0..2i64, rarely(), rarely(), rarely());
        let entry = entry.prop_map(|(name, partition, bucket, level, extra, external, index)| {
            let mut entry = Entry::default();
            (entry.name, entry.partition, entry.bucket, entry.level) = (name, partition.as_bytes(), bucket, level);
            (entry.extra_files, entry.external_path) = (Vec::from_iter(extra), external);
            entry.embedded_index = index.map(str::as_bytes);
            entry
        });
        vec(entry, 0..60)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, failure_persistence: None, ..Default::default() })]

        #[test]
        fn hits_on_one_file_cancel_exactly_when_their_entries_do(entries in entries()) {
            let (mut identities, mut hits) = (Identities::default(), Vec::new());
            for entry in &entries {
                let (short, full) = (identities.of(entry), entry.identity());
                let own = stored_name(entry.name, entry.external_path);
                let names = [own].into_iter().chain(entry.extra_files.clone()).filter(|name| !name.is_empty());
                hits.extend(names.map(|name| (name, short, full)));
            }
            for (a, b) in hits.iter().flat_map(|a| hits.iter().map(move |b| (a, b))).filter(|(a, b)| a.0 == b.0) {
                prop_assert_eq!(a.1 == b.1, a.2 == b.2);
            }
        }
    }
}
