//! Snapshots that expire, the files that they reach, and their record in `<table>/_lakeside/expiring/`.
//!
//! Once the commit has landed, the record is all that leads to their files.

use foldhash::HashSet;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    candidates::{Candidate, Candidates},
    live::LiveFiles,
};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        Metadata, Table,
        manifest::{DataContentType, ManifestSource},
    },
    invocation::Control,
    journal::Journal,
    report::{FileKind, Report},
    storage::Location,
};

const KIND: &str = "expiring";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Expiring {
    pub snapshot_id: i64,
    #[serde(flatten)]
    source: ManifestSource,
    /// Paths and sizes.
    statistics: Vec<(String, u64)>,
}

impl Expiring {
    pub(crate) fn of(metadata: &Metadata, snapshot_id: i64) -> Result<Self> {
        let source = ManifestSource::of(metadata, metadata.named_snapshot(snapshot_id)?);
        let statistics = metadata.statistics_files().iter().filter(|file| file.snapshot_id == snapshot_id);
        Ok(Self { snapshot_id, source, statistics: statistics.map(|file| (file.path.clone(), file.size)).collect() })
    }

    pub(crate) fn is_listed(&self, metadata: &Metadata) -> bool {
        metadata
            .snapshot_by_id(self.snapshot_id)
            .is_some_and(|found| ManifestSource::of(metadata, found) == self.source)
    }
}

/// The files that the snapshots reach, other than through a live manifest, and why some could not be followed.
///
/// A file counts for the first snapshot that reaches it.
pub(crate) async fn reach(
    table: &Table,
    snapshots: Vec<Expiring>,
    live: &LiveFiles,
    control: &Control,
) -> Result<(Candidates, Vec<Error>)> {
    let (mut candidates, mut damage) = (Candidates::default(), Vec::new());
    let (mut manifests, mut owners, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
    control.begin("reading expired snapshots", snapshots.len());
    // An expiring list that was cut can only leak files.
    let read =
        |snapshot: Expiring| async move { (snapshot.source.read(table, snapshot.snapshot_id, 0).await, snapshot) };
    let mut lists = stream::iter(snapshots).map(read).buffered(table.storage.concurrency(&table.location));
    while let Some((list, snapshot)) = lists.next().await {
        control.checkpoint()?;
        control.advance(1);
        let snapshot_id = Some(snapshot.snapshot_id);
        for (path, size) in &snapshot.statistics {
            candidates.add_path(path, Candidate { kind: FileKind::Statistics, size: *size, snapshot_id });
        }
        let Some((size, listed)) = unless_damaged(list, &mut damage)? else { continue };
        if let Some(list) = snapshot.source.list() {
            candidates.add_path(list, Candidate { kind: FileKind::ManifestList, size, snapshot_id });
        }
        for manifest in listed {
            if !live.has_manifest(&manifest.manifest_path) && seen.insert(manifest.manifest_path.clone()) {
                manifests.push(manifest);
                owners.push(snapshot_id);
            }
        }
    }

    control.begin("reading expired manifests", manifests.len());
    let mut manifests = table.read_paths(manifests).zip(stream::iter(owners)).boxed();
    while let Some((read, snapshot_id)) = manifests.next().await {
        control.checkpoint()?;
        control.advance(1);
        let Some((manifest, entries)) = unless_damaged(read, &mut damage)? else { continue };
        let size = manifest.manifest_length.unsigned_abs();
        candidates.add_path(&manifest.manifest_path, Candidate { kind: FileKind::Manifest, size, snapshot_id });
        for file in entries.iter().filter(|entry| entry.is_live()).map(|entry| &entry.file) {
            let kind = if file.content == DataContentType::Data { FileKind::Data } else { FileKind::Delete };
            candidates.add_path(&file.path, Candidate { kind, size: file.size, snapshot_id });
            if file.content == DataContentType::EqualityDeletes {
                candidates.equality_deletes.extend(Location::parse(&file.path));
            }
        }
    }
    Ok((candidates, damage))
}

fn unless_damaged<T>(read: Result<T>, damage: &mut Vec<Error>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::DataLoss => {
            damage.push(error);
            Ok(None)
        }
        read => read.map(Some),
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    table_uuid: String,
    pub created_millis: i64,
    pub snapshots: Vec<Expiring>,
}

impl Record {
    pub(crate) async fn write(table: &Table, snapshots: Vec<Expiring>, now: i64) -> Result<(Location, Self)> {
        let table_uuid = table.metadata.uuid().to_string();
        let record = Self { table_uuid, created_millis: now, snapshots };
        let journal = Journal::new(&table.storage, &table.location, KIND)?;
        let file = journal.file(&uuid::Uuid::new_v4().to_string())?;
        journal.write(&file, &record).await?;
        Ok((file, record))
    }

    /// This table's records. One that cannot be understood is reported and blocks nothing.
    pub(crate) async fn read_all(table: &Table, report: &mut Report) -> Result<Vec<(Location, Self)>> {
        let mut records = Vec::new();
        for entry in Journal::new(&table.storage, &table.location, KIND)?.list::<Self>("").await? {
            match entry.body {
                Ok(record) if record.table_uuid == table.metadata.uuid().to_string() => {
                    records.push((entry.file.location, record));
                }
                Ok(_) => {}
                Err(error) => report.warn(format!("an interrupted call cannot be finished: {error}")),
            }
        }
        Ok(records)
    }
}
