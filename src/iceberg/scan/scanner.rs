//! Scans one version of a table after another, and reads only the manifests that are new.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Listed, Pruning, Scan, ScanFile, delete_index::DeleteIndex, digest};
use crate::{
    Error, Result,
    iceberg::{
        Table,
        data::Reader,
        manifest::{Entry, ManifestContentType, ManifestFile, Metrics, Partition, Spec, each_entry},
        prune::{
            Condition,
            pruner::{Matches, Pruner},
        },
    },
    memory::Kept,
};

/// Limits the entries that wait for their footers.
const MANIFESTS_PER_ROUND: usize = 128;
/// About what an entry takes in memory, and each column's statistics in it.
const ENTRY_BYTES: usize = 600;
const COLUMN_BYTES: usize = 160;

/// The filter must stay bound to the schema that the scanner was made with.
pub(crate) struct Scanner {
    pruner: Arc<Pruner>,
    for_compaction: bool,
    /// By path, and by the row id that the entries inherit.
    read: HashMap<(String, Option<u64>), Contents>,
    kept: Kept,
}

/// The live entries of one manifest.
#[derive(Default)]
struct Contents {
    deletes: Vec<Listed>,
    /// Without their deletes.
    matching: Vec<Arc<ScanFile>>,
    unconfirmed: Vec<Listed>,
    overlooked: usize,
    /// Of every data file's path.
    digests: Vec<u64>,
    /// The lowest sequence number among the files that do not match.
    oldest_others: HashMap<Partition, i64>,
}

impl Table {
    pub async fn scan(&self, condition: &Condition, pruning: Pruning) -> Result<Scan> {
        Scanner::new(self, condition, pruning).scan(self).await
    }

    pub async fn scan_manifests(
        &self,
        manifests: Vec<ManifestFile>,
        condition: &Condition,
        pruning: Pruning,
    ) -> Result<Scan> {
        Scanner::new(self, condition, pruning).scan_manifests(self, manifests).await
    }
}

impl Scanner {
    pub(crate) fn new(table: &Table, condition: &Condition, pruning: Pruning) -> Self {
        let pruner = Arc::new(Pruner::new(table, condition, pruning));
        Self { pruner, for_compaction: false, read: HashMap::new(), kept: Kept::default() }
    }

    /// It reads every manifest, to know what each delete file still reaches, and keeps no statistics of data files.
    pub(crate) fn for_compaction(table: &Table, condition: &Condition) -> Self {
        Self { for_compaction: true, ..Self::new(table, condition, Pruning::AsSpark) }
    }

    pub(crate) async fn scan(&mut self, table: &Table) -> Result<Scan> {
        let Some(head) = table.head()? else { return self.scan_manifests(table, Vec::new()).await };
        // Its statistics and partition values would be misread.
        if let Some(field) = table.metadata.retyped(head, table.schema().as_struct().fields()) {
            let (branch, column) = (&table.branch, &field.name);
            let message =
                format!("branch {branch} of {} was written when the column {column} had another type", table.name);
            return Err(Error::unsupported(message).advise("It is from before a REPLACE TABLE; drop or overwrite it"));
        }
        self.scan_manifests(table, table.manifests(head).await?).await
    }

    async fn scan_manifests(&mut self, table: &Table, manifests: Vec<ManifestFile>) -> Result<Scan> {
        let (mut specs, mut wanted, mut stored_rows) = (HashMap::new(), Vec::new(), Some(0_u64));
        for manifest in manifests.iter().filter(|manifest| manifest.has_added_files() || manifest.has_existing_files())
        {
            let spec = match specs.entry(manifest.partition_spec_id) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(new) => new.insert(Spec::of(&table.metadata, manifest.partition_spec_id)?),
            };
            let is_data = manifest.content == ManifestContentType::Data;
            if is_data {
                let counts = [manifest.added_rows_count, manifest.existing_rows_count];
                stored_rows = counts.into_iter().fold(stored_rows, |sum, rows| sum?.checked_add(rows?));
            }
            if !is_data || self.for_compaction || !self.pruner.rules_out(spec, manifest) {
                wanted.push(manifest);
            }
        }
        self.catch_up(table, &wanted).await?;

        // A manifest that is listed twice counts twice, as it does for every reader.
        let contents: Vec<_> = wanted.iter().filter_map(|manifest| self.read.get(&key(manifest))).collect();
        let deletes = DeleteIndex::new(contents.iter().flat_map(|contents| &contents.deletes), &specs)?;
        let mut files: Vec<_> = contents.iter().flat_map(|of| &of.matching).map(|file| deletes.attach(file)).collect();
        files.sort_by(|a, b| (&a.file().partition, &a.file().path).cmp(&(&b.file().partition, &b.file().path)));
        let live = std::cell::LazyCell::new(|| self.live_paths());
        let hidden_rows = deletes.exact_rows(|path| live.contains(&path));
        Ok(Scan {
            files,
            rows: stored_rows.zip(hidden_rows).and_then(|(stored, hidden)| stored.checked_sub(hidden)),
            overlooked: contents.iter().map(|contents| contents.overlooked).sum(),
            shared_deletes: deletes.into_shared(),
            manifests,
        })
    }

    /// Every live delete file of the last scan.
    pub(crate) fn deletes(&self) -> impl Iterator<Item = &Listed> {
        self.read.values().flat_map(|contents| &contents.deletes)
    }

    /// The [digest] of each live data file's path, in the manifests that the last scan read.
    pub(crate) fn live_paths(&self) -> foldhash::HashSet<u64> {
        self.read.values().flat_map(|contents| &contents.digests).copied().collect()
    }

    /// The partitions and lowest sequence numbers of the data files that a scan for compaction left out.
    pub(crate) fn others(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.read.values().flat_map(|contents| &contents.oldest_others).map(|(partition, oldest)| (partition, *oldest))
    }

    async fn catch_up(&mut self, table: &Table, wanted: &[&ManifestFile]) -> Result<()> {
        let (mut earlier, mut new) = (std::mem::take(&mut self.read), Vec::new());
        for manifest in wanted {
            match earlier.remove_entry(&key(manifest)) {
                Some((key, contents)) => drop(self.read.insert(key, contents)),
                None => new.push(*manifest),
            }
        }
        // Reads of manifests that were left waiting could hold the request slots that footers need.
        for share in new.chunks(MANIFESTS_PER_ROUND) {
            let reads: Vec<_> = share.iter().map(|manifest| self.contents(table, manifest).boxed()).collect();
            let mut read: Vec<_> = stream::iter(reads).buffered(table.manifests_at_once()).try_collect().await?;
            self.confirm(table, &mut read).await?;
            self.read.extend(share.iter().map(|manifest| key(manifest)).zip(read));
        }
        self.kept.resize(self.read.values().map(Contents::bytes).sum::<usize>() as u64);
        Ok(())
    }

    async fn contents(&self, table: &Table, manifest: &ManifestFile) -> Result<Contents> {
        let bytes = table.read(&manifest.manifest_path).await?;
        let (spec, manifest) = (Spec::of(&table.metadata, manifest.partition_spec_id)?, manifest.clone());
        let (pruner, for_compaction) = (self.pruner.clone(), self.for_compaction);
        let decode = move || {
            let (mut contents, path): (_, Arc<str>) = (Contents::default(), manifest.manifest_path.as_str().into());
            let sort_out = |entry: Entry| {
                let listed = Listed { manifest: path.clone(), entry };
                if !listed.entry.is_live() {
                } else if manifest.content == ManifestContentType::Deletes {
                    contents.deletes.push(listed);
                } else {
                    contents.digests.push(digest(&listed.entry.file.path));
                    match pruner.by_manifest(&spec, &listed.entry.file) {
                        Some(matches) => contents.add(listed, matches, for_compaction),
                        None => contents.unconfirmed.push(listed),
                    }
                }
                Ok(())
            };
            each_entry(&bytes, &manifest, Some(&spec), sort_out).map_err(|error| error.at(&path)).map(|()| contents)
        };
        crate::task::spawn_blocking(decode).await?
    }

    async fn confirm(&self, table: &Table, read: &mut [Contents]) -> Result<()> {
        if read.iter().all(|contents| contents.unconfirmed.is_empty()) {
            return Ok(());
        }
        let reader = &Reader::new(table)?;
        let files = read.iter().flat_map(|contents| &contents.unconfirmed).map(|data| &data.entry.file);
        let by_footer = files.map(|file| {
            async move { self.pruner.by_footer(reader, &Spec::of(&table.metadata, file.partition.spec_id)?, file).await }
                .boxed()
        });
        let reads = stream::iter(by_footer.collect::<Vec<_>>()).buffered(table.storage.concurrency(&table.location));
        let mut answers = reads.try_collect::<Vec<_>>().await?.into_iter();
        for contents in read {
            for (data, matches) in std::mem::take(&mut contents.unconfirmed).into_iter().zip(&mut answers) {
                contents.add(data, matches, self.for_compaction);
            }
        }
        Ok(())
    }
}

fn key(manifest: &ManifestFile) -> (String, Option<u64>) {
    (manifest.manifest_path.clone(), manifest.first_row_id)
}

impl Contents {
    fn add(&mut self, mut data: Listed, matches: Matches, for_compaction: bool) {
        self.overlooked += usize::from(matches == Matches::Overlooked);
        match matches {
            Matches::NoRow | Matches::Overlooked if for_compaction => {
                let oldest = self.oldest_others.entry(data.entry.file.partition).or_insert(i64::MAX);
                *oldest = data.entry.sequence_number.min(*oldest);
            }
            Matches::NoRow | Matches::Overlooked => {}
            Matches::Open | Matches::EveryRow => {
                if for_compaction {
                    data.entry.file.metrics = Metrics::default();
                }
                let (wholly_matches, own_deletes, shared_deletes) =
                    (matches == Matches::EveryRow, Vec::new(), Vec::new());
                self.matching.push(Arc::new(ScanFile { data, wholly_matches, own_deletes, shared_deletes }));
            }
        }
    }

    fn bytes(&self) -> usize {
        let entries = self.deletes.iter().chain(self.matching.iter().map(|file| &file.data));
        let sizes = entries.map(|listed| ENTRY_BYTES + COLUMN_BYTES * listed.entry.file.metrics.value_counts.len());
        sizes.sum::<usize>() + size_of_val(self.digests.as_slice())
    }
}
