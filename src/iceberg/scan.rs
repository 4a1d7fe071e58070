//! The live data files of a branch that a filter may match, each with the deletes that apply to it.

use std::{
    collections::{HashMap, hash_map},
    pin::pin,
    sync::Arc,
};

use ::iceberg::{metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH, spec::Transform};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

pub use super::prune::pruner::Pruning;
use super::{
    Table,
    data::Reader,
    manifest::{ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, Partition, Spec, of_field},
    prune::{
        Condition,
        pruner::{Matches, Pruner},
    },
};
use crate::{Error, Result};

/// Limits the entries that wait for their footers.
const MANIFESTS_PER_ROUND: usize = 128;

/// A live entry and the manifest that holds it.
#[derive(Debug, Clone)]
pub struct Listed {
    pub manifest: Arc<str>,
    pub entry: Entry,
}

/// Delete files that apply to many data files: those of one partition that have the same equality columns.
#[derive(Debug)]
pub struct SharedDeletes {
    /// Empty for position deletes.
    pub equality_ids: Vec<i32>,
    pub files: Vec<Listed>,
}

#[derive(Debug)]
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

#[derive(Debug, Default)]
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

impl Table {
    pub async fn scan(&self, condition: &Condition, pruning: Pruning) -> Result<Scan> {
        let Some(head) = self.head()? else { return Ok(Scan { rows: Some(0), ..Scan::default() }) };
        // Its statistics and partition values would be misread.
        if let Some(field) = self.metadata.retyped(head, self.schema().as_struct().fields()) {
            let (branch, column) = (&self.branch, &field.name);
            let message =
                format!("branch {branch} of {} was written when the column {column} had another type", self.name);
            return Err(Error::unsupported(message).advise("It is from before a REPLACE TABLE; drop or overwrite it"));
        }
        self.scan_manifests(self.manifests(head).await?, condition, pruning).await
    }

    pub async fn scan_manifests(
        &self,
        manifests: Vec<ManifestFile>,
        condition: &Condition,
        pruning: Pruning,
    ) -> Result<Scan> {
        let (pruner, mut specs) = (Pruner::new(self, condition, pruning), HashMap::new());
        let (mut delete_manifests, mut data_manifests) = (Vec::new(), Vec::new());
        let mut stored_rows = Some(0_u64);
        for manifest in manifests.iter().filter(|manifest| manifest.has_added_files() || manifest.has_existing_files())
        {
            let spec = match specs.entry(manifest.partition_spec_id) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(new) => new.insert(Spec::of(&self.metadata, manifest.partition_spec_id)?),
            };
            if manifest.content == ManifestContentType::Deletes {
                delete_manifests.push(manifest.clone());
                continue;
            }
            let counts = [manifest.added_rows_count, manifest.existing_rows_count];
            stored_rows = counts.into_iter().fold(stored_rows, |sum, rows| sum?.checked_add(rows?));
            if !pruner.rules_out(spec, manifest) {
                data_manifests.push(manifest.clone());
            }
        }

        let mut deletes = DeleteIndex::load(self, delete_manifests, &specs).await?;
        let mut scan = Scan { manifests, ..Scan::default() };
        // Reads of manifests that were left waiting could hold the request slots that footers need.
        for share in data_manifests.chunks(MANIFESTS_PER_ROUND) {
            let (mut read, mut unconfirmed) = (pin!(self.read_manifests(share.to_vec())), Vec::new());
            while let Some((manifest, entries)) = read.try_next().await? {
                let Some(spec) = specs.get(&manifest.partition_spec_id) else { continue };
                let manifest: Arc<str> = manifest.manifest_path.into();
                for entry in entries.into_iter().filter(Entry::is_live) {
                    deletes.note_live(&entry.file);
                    let data = Listed { manifest: manifest.clone(), entry };
                    match pruner.by_manifest(spec, &data.entry.file) {
                        Some(matches) => scan.add(data, matches, &deletes),
                        None => unconfirmed.push((spec, data)),
                    }
                }
            }
            for (data, matches) in self.confirm(&pruner, unconfirmed).await? {
                scan.add(data, matches, &deletes);
            }
        }
        scan.files.sort_by(|a, b| (&a.file().partition, &a.file().path).cmp(&(&b.file().partition, &b.file().path)));
        scan.rows = stored_rows.zip(deletes.exact_rows()).and_then(|(stored, hidden)| stored.checked_sub(hidden));
        scan.shared_deletes = deletes.by_partition.into_values().flatten().collect();
        Ok(scan)
    }

    async fn confirm(&self, pruner: &Pruner<'_>, files: Vec<(&Spec, Listed)>) -> Result<Vec<(Listed, Matches)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let reader = Reader::new(self)?;
        let reads: Vec<_> =
            files.iter().map(|(spec, data)| pruner.by_footer(&reader, spec, &data.entry.file).boxed()).collect();
        let matches: Vec<_> =
            stream::iter(reads).buffered(self.storage.concurrency(&self.location)).try_collect().await?;
        Ok(files.into_iter().map(|(_, data)| data).zip(matches).collect())
    }
}

impl Scan {
    fn add(&mut self, data: Listed, matches: Matches, deletes: &DeleteIndex) {
        match matches {
            Matches::NoRow => {}
            Matches::Overlooked => self.overlooked += 1,
            Matches::Open | Matches::EveryRow => {
                self.files.push(Arc::new(deletes.attach(data, matches == Matches::EveryRow)));
            }
        }
    }
}

#[derive(Default)]
struct DeleteIndex {
    by_path: HashMap<String, Vec<Listed>>,
    /// `None` holds the equality deletes of an unpartitioned spec, which apply to every partition.
    by_partition: HashMap<Option<Partition>, Vec<Arc<SharedDeletes>>>,
    /// The data files that were seen alive with a single delete file of their own, and the rows that those hide.
    counted: (usize, u64),
}

impl DeleteIndex {
    async fn load(table: &Table, manifests: Vec<ManifestFile>, specs: &HashMap<i32, Spec>) -> Result<Self> {
        let mut index = Self::default();
        let mut shared: HashMap<(Option<Partition>, Vec<i32>), Vec<Listed>> = HashMap::new();
        let mut read = pin!(table.read_manifests(manifests));
        while let Some((manifest, entries)) = read.try_next().await? {
            let fields = specs.get(&manifest.partition_spec_id).map_or(&[][..], |spec| &spec.fields);
            let unpartitioned = fields.iter().all(|field| field.transform == Transform::Void);
            let manifest: Arc<str> = manifest.manifest_path.into();
            for entry in entries.into_iter().filter(Entry::is_live) {
                let file = &entry.file;
                let scope = match (file.content, referenced_path(file)) {
                    (DataContentType::PositionDeletes, Some(path)) => {
                        index.by_path.entry(path).or_default().push(Listed { manifest: manifest.clone(), entry });
                        continue;
                    }
                    (DataContentType::PositionDeletes, None) => (Some(file.partition.clone()), Vec::new()),
                    (DataContentType::EqualityDeletes, _) if !file.equality_ids.is_empty() => {
                        ((!unpartitioned).then(|| file.partition.clone()), file.equality_ids.clone())
                    }
                    _ => {
                        return Err(Error::corrupt(format!("{manifest} lists {}, which is no delete file", file.path)));
                    }
                };
                shared.entry(scope).or_default().push(Listed { manifest: manifest.clone(), entry });
            }
        }
        for ((partition, equality_ids), files) in shared {
            index.by_partition.entry(partition).or_default().push(Arc::new(SharedDeletes { equality_ids, files }));
        }
        Ok(index)
    }

    fn note_live(&mut self, file: &ContentFile) {
        if let Some([only]) = self.by_path.get(&file.path).map(Vec::as_slice)
            && only.entry.file.is_deletion_vector()
        {
            self.counted = (self.counted.0 + 1, self.counted.1.saturating_add(only.entry.file.rows));
        }
    }

    /// Only a deletion vector of a live file says exactly how many rows it hides.
    fn exact_rows(&self) -> Option<u64> {
        (self.by_partition.is_empty() && self.counted.0 == self.by_path.len()).then_some(self.counted.1)
    }

    fn attach(&self, data: Listed, wholly_matches: bool) -> ScanFile {
        let own = self.by_path.get(&data.entry.file.path).into_iter().flatten();
        let scopes = [Some(data.entry.file.partition.clone()), None];
        let mut file = ScanFile { data, wholly_matches, own_deletes: Vec::new(), shared_deletes: Vec::new() };
        file.own_deletes = own.filter(|own| file.is_reached_by(&own.entry)).cloned().collect();
        let shared = scopes.iter().filter_map(|scope| self.by_partition.get(scope)).flatten();
        file.shared_deletes = shared
            .filter(|shared| shared.files.iter().any(|delete| file.is_reached_by(&delete.entry)))
            .cloned()
            .collect();
        file
    }
}

/// The one data file that a position delete file names, if its entry shows that there is only one.
fn referenced_path(file: &ContentFile) -> Option<String> {
    file.referenced_data_file.clone().or_else(|| {
        let lower = of_field(&file.metrics.lower_bounds, RESERVED_FIELD_ID_DELETE_FILE_PATH)?;
        let upper = of_field(&file.metrics.upper_bounds, RESERVED_FIELD_ID_DELETE_FILE_PATH)?;
        String::from_utf8(lower.clone()).ok().filter(|_| lower == upper)
    })
}
