//! The candidates of one call, and which manifests name them. A manifest is decoded once, however often we look.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::{
    candidates::{Candidate, Candidates, Id},
    reach::{RootManifests, manifests_of},
    scan::{self, Bucket, Checksum, Contents, Hit, Matching, Scanned},
};
use crate::{
    Result,
    invocation::Control,
    paimon::{
        Table,
        format::{manifest_list::ManifestMeta, row::Value},
        reader::missing_part,
    },
    report::FileKind,
    storage::Location,
};

/// A manifest or an index manifest to read.
#[derive(Clone)]
enum Source {
    Manifest(Arc<ManifestMeta>, FileKind),
    Index(String),
}

impl Source {
    fn name(&self) -> &str {
        match self {
            Self::Manifest(meta, _) => &meta.name,
            Self::Index(name) => name,
        }
    }

    fn data<'a>(manifests: impl Iterator<Item = &'a Arc<ManifestMeta>>) -> impl Iterator<Item = Self> {
        manifests.map(|meta| Self::Manifest(meta.clone(), FileKind::Data))
    }

    fn beside_data(manifests: &RootManifests) -> impl Iterator<Item = Self> {
        let changelogs =
            manifests_of(&manifests.changelog).map(|meta| Self::Manifest(meta.clone(), FileKind::ChangelogData));
        changelogs.chain(manifests.index_manifest().map(|name| Self::Index(name.to_owned())))
    }
}

pub(crate) struct CandidateIndex {
    pub candidates: Arc<Candidates>,
    /// By the name of each manifest that has been read.
    scanned: HashMap<String, Scanned>,
    /// The partitions of the candidates and the buckets of each. `None`: they could be anywhere.
    scope: Option<Vec<(Vec<Value>, Vec<i64>)>>,
    matching: Matching,
    /// Parts of the outgoing roots that were not there.
    pub missing: BTreeSet<String>,
    /// Manifests that were not read, but were found to be there and whole.
    pub probed: HashSet<String>,
}

impl CandidateIndex {
    /// Candidates that came from listing directories.
    pub(crate) fn of_listed(candidates: Candidates) -> Self {
        Self {
            candidates: Arc::new(candidates),
            scanned: HashMap::default(),
            scope: None,
            matching: Matching::ByName,
            missing: BTreeSet::new(),
            probed: HashSet::default(),
        }
    }

    /// Takes as candidates all that the roots name, and the entries of `more` data manifests.
    pub(crate) async fn gather(
        table: &Table,
        going: &[RootManifests],
        more: &[Arc<ManifestMeta>],
        control: &Control,
    ) -> Result<Self> {
        let (mut candidates, mut buckets) = (Candidates::default(), HashSet::<Bucket>::default());
        let mut index = Self { matching: Matching::ByLocation, ..Self::of_listed(Candidates::default()) };
        let sources =
            going.iter().flat_map(|manifests| Source::data(manifests.counted()).chain(Source::beside_data(manifests)));
        let sources = distinct(sources.chain(Source::data(more.iter())));

        control.begin("reading what expires", sources.len());
        let mut read = table.each(sources, |table, source| async move {
            let contents = match &source {
                Source::Manifest(meta, kind) => scan::contents(&table, meta, *kind).await?,
                Source::Index(name) => scan::index_contents(&table, name).await?,
            };
            Ok((source, contents))
        });
        while let Some((source, contents)) = read.try_next().await? {
            control.checkpoint()?;
            control.advance(1);
            let Some(contents) = contents else {
                index.missing.insert(source.name().to_owned());
                continue;
            };
            buckets.extend(contents.directories.buckets().cloned());
            index.scanned.insert(source.name().to_owned(), adopt(&mut candidates, contents)?);
        }

        for manifests in going {
            manifests.each_metadata_file(table, |directory, name, kind, size| {
                if candidates.find(directory, name).is_none() && !index.missing.contains(name) {
                    let directory = candidates.add_directory(directory);
                    candidates.add(Candidate { directory, name, kind, size })?;
                }
                Ok(())
            })?;
        }
        index.missing.extend(going.iter().flat_map(RootManifests::missing_lists).cloned());
        Ok(Self { candidates: Arc::new(candidates), scope: Some(by_partition(table, buckets)?), ..index })
    }

    /// A manifest that was ruled out by its bounds, or is missing, has none.
    pub(crate) fn hits(&self, manifest: &str) -> &[Hit] {
        self.scanned.get(manifest).map_or(&[], |scanned| scanned.hits.as_slice())
    }

    pub(crate) fn checksum(&self, manifest: &str) -> Option<Checksum> {
        self.scanned.get(manifest).map(|scanned| scanned.checksum)
    }

    pub(crate) fn has_read(&self, manifest: &str) -> bool {
        self.scanned.contains_key(manifest)
    }

    /// The candidates that a file of the metadata is.
    pub(crate) fn matches<'a>(&'a self, directory: &'a Location, name: &'a str) -> impl Iterator<Item = Id> {
        let is_there = move |file: &Candidate<'_>| {
            self.matching == Matching::ByName || self.candidates.directory_of(file) == Some(directory)
        };
        self.candidates.named(name).filter(move |(_, file)| is_there(file)).map(|(id, _)| id)
    }

    /// Looks for the candidates in every manifest of the roots that could name one.
    pub(crate) async fn search(&mut self, table: &Table, roots: &[RootManifests], control: &Control) -> Result<()> {
        let mut seen = HashSet::default();
        let data = roots.iter().flat_map(RootManifests::counted).filter(|meta| seen.insert(&meta.name));
        let sources = Source::data(data).chain(roots.iter().flat_map(Source::beside_data));
        let missing = self.read_hits(table, distinct(sources), control).await?;
        for manifests in roots.iter().filter(|_| !missing.is_empty()) {
            let state = manifests.counted().map(|meta| &*meta.name).chain(manifests.index_manifest());
            let changelog = manifests_of(&manifests.changelog).map(|meta| &*meta.name);
            let state = state.filter(|_| manifests.reach.must_be_whole);
            let mut needed = state.chain(changelog.filter(|_| manifests.reach.changelog_must_be_whole));
            if let Some(name) = needed.find(|name| missing.contains(*name)) {
                return Err(missing_part(&manifests.root, &table.manifest_location(name)?));
            }
        }
        Ok(())
    }

    /// Looks for the candidates in data manifests, and says whether all that could name one were there.
    pub(crate) async fn search_manifests(
        &mut self,
        table: &Table,
        manifests: &[Arc<ManifestMeta>],
        control: &Control,
    ) -> Result<bool> {
        Ok(self.read_hits(table, distinct(Source::data(manifests.iter())), control).await?.is_empty())
    }

    /// Reads data manifests whatever their bounds, for their checksums. One that is missing gets none.
    pub(crate) async fn read_manifests(
        &mut self,
        table: &Table,
        manifests: &[Arc<ManifestMeta>],
        control: &Control,
    ) -> Result<()> {
        let unread = manifests.iter().filter(|meta| !self.has_read(&meta.name));
        let sources = distinct(Source::data(unread));
        self.read(table, sources, control).await.map(drop)
    }

    async fn read_hits(
        &mut self,
        table: &Table,
        mut sources: Vec<Source>,
        control: &Control,
    ) -> Result<HashSet<String>> {
        sources.retain(|source| !self.has_read(source.name()) && self.may_name_a_candidate(table, source));
        self.read(table, sources, control).await
    }

    /// Returns the names of those that are missing.
    async fn read(&mut self, table: &Table, sources: Vec<Source>, control: &Control) -> Result<HashSet<String>> {
        control.begin("checking what stays", sources.len());
        let (candidates, matching) = (self.candidates.clone(), self.matching);
        let mut read = table.each(sources, move |table, source| {
            let candidates = candidates.clone();
            async move {
                let scanned = match &source {
                    Source::Manifest(meta, _) => scan::hits(&table, meta, candidates, matching).await?,
                    Source::Index(name) => scan::index_hits(&table, name, candidates).await?,
                };
                Ok((source.name().to_owned(), scanned))
            }
        });
        let mut missing = HashSet::default();
        while let Some((name, scanned)) = read.try_next().await? {
            control.checkpoint()?;
            control.advance(1);
            match scanned {
                Some(scanned) => self.scanned.extend([(name, scanned)]),
                None => missing.extend([name]),
            }
        }
        Ok(missing)
    }

    fn may_name_a_candidate(&self, table: &Table, source: &Source) -> bool {
        match source {
            Source::Manifest(meta, _) => self.overlaps(table, meta),
            Source::Index(_) => true,
        }
    }

    /// Whether a manifest's bounds leave room for a candidate.
    pub(crate) fn overlaps(&self, table: &Table, meta: &ManifestMeta) -> bool {
        let Some(scope) = &self.scope else { return true };
        let bounds = table.layout.bounds(meta);
        let overlaps = |(partition, buckets): &(Vec<Value>, Vec<i64>)| {
            bounds.may_hold(partition) && buckets.iter().any(|bucket| bounds.may_hold_bucket(*bucket))
        };
        scope.iter().any(overlaps)
    }
}

fn distinct(sources: impl Iterator<Item = Source>) -> Vec<Source> {
    let mut seen = HashSet::<String>::default();
    sources.filter(|source| !seen.contains(source.name()) && seen.insert(source.name().to_owned())).collect()
}

fn adopt(candidates: &mut Candidates, contents: Contents) -> Result<Scanned> {
    let directories: Vec<u32> =
        contents.directories.locations.iter().map(|place| candidates.add_directory(place)).collect();
    let mut hits = Vec::with_capacity(contents.files.len());
    for ((_, file), hit) in contents.files.iter().zip(contents.hits) {
        if let Some(directory) = directories.get(file.directory as usize) {
            hits.push(Hit { candidate: candidates.add(Candidate { directory: *directory, ..file })?, ..hit });
        }
    }
    Ok(Scanned { hits, checksum: contents.checksum })
}

fn by_partition(table: &Table, buckets: HashSet<Bucket>) -> Result<Vec<(Vec<Value>, Vec<i64>)>> {
    let mut grouped = HashMap::<Vec<u8>, Vec<i64>>::default();
    buckets.into_iter().for_each(|(partition, bucket)| grouped.entry(partition).or_default().push(bucket));
    grouped.into_iter().map(|(partition, buckets)| Ok((table.layout.partition(&partition)?, buckets))).collect()
}
