//! Writes the manifests and the list of a snapshot that adds and removes files.

use std::collections::{BTreeMap, HashSet};

use ::iceberg::{
    TableRequirement, TableUpdate,
    spec::{FormatVersion, Snapshot, SnapshotReference, SnapshotRetention},
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Change, Table,
    manifest::{
        ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, ManifestStatus, Spec, encode_list,
        encode_manifest,
    },
    scan::Listed,
    staging::Staging,
    summary::summarize,
};
use crate::{Error, Result};

const MANIFESTS_AT_ONCE: usize = 8;
/// Keeps a manifest of new files near the usual 8 MB.
const ENTRIES_PER_MANIFEST: usize = 20_000;

/// The next snapshot of a table's branch.
pub(crate) struct NextSnapshot<'a> {
    pub table: &'a Table,
    pub id: i64,
    /// The manifests of the branch's head.
    pub manifests: &'a [ManifestFile],
    pub added: &'a [ContentFile],
    pub removed: &'a [Listed],
    /// Leave the bounds of removed files out of the new manifests: a bound is a value of some row.
    pub forget_statistics: bool,
    pub staging: &'a Staging,
}

pub(crate) fn new_snapshot_id(table: &Table) -> i64 {
    let unused = |id: &i64| table.metadata.snapshot_by_id(*id).is_none();
    std::iter::repeat_with(|| rand::random_range(1..i64::MAX)).find(unused).unwrap_or(i64::MAX)
}

impl NextSnapshot<'_> {
    /// Writes the snapshot's metadata files and returns the change that publishes it.
    pub(crate) async fn write(&self, now: i64) -> Result<Change> {
        let (metadata, parent) = (&self.table.metadata, self.table.head()?);
        let (new, carried) = futures::try_join!(self.new_manifests(), self.carried_manifests())?;
        let mut manifests: Vec<ManifestFile> = new.into_iter().chain(carried).collect();
        manifests.sort_by_key(|manifest| manifest.content as i32);

        let removed: Vec<_> = self.removed.iter().map(|listed| &listed.entry.file).collect();
        // Java refuses metadata whose times run backwards, as they would after a writer with a fast clock.
        let at = now.max(metadata.last_updated_ms());
        let builder = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(parent.map(|parent| parent.snapshot_id()))
            .with_sequence_number(metadata.next_sequence_number())
            .with_timestamp_ms(at)
            .with_manifest_list(self.staging.manifest_list_path(self.id)?)
            .with_summary(summarize(parent.map(AsRef::as_ref), &Vec::from_iter(self.added), &removed))
            .with_schema_id(metadata.current_schema_id());
        let snapshot = match metadata.format_version() {
            FormatVersion::V1 | FormatVersion::V2 => builder.build(),
            FormatVersion::V3 => {
                let first = metadata.next_row_id();
                builder.with_row_range(first, assign_row_ids(&mut manifests, first) - first).build()
            }
        };
        self.staging
            .put(snapshot.manifest_list(), encode_list(metadata.format_version(), &snapshot, &manifests)?)
            .await?;

        let branch = self.table.branch.clone();
        let retention = metadata.refs.get(&branch).map(|reference| reference.retention.clone());
        let reference =
            SnapshotReference::new(self.id, retention.unwrap_or(SnapshotRetention::branch(None, None, None)));
        let unchanged = [
            TableRequirement::RefSnapshotIdMatch { r#ref: branch.clone(), snapshot_id: snapshot.parent_snapshot_id() },
            TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
        ];
        Ok(Change {
            requirements: metadata.same_table().into_iter().chain(unchanged).collect(),
            updates: vec![
                TableUpdate::AddSnapshot { snapshot },
                TableUpdate::SetSnapshotRef { ref_name: branch, reference },
            ],
            at,
        })
    }

    async fn new_manifests(&self) -> Result<Vec<ManifestFile>> {
        let mut groups: BTreeMap<(i32, bool), Vec<Entry>> = BTreeMap::new();
        for file in self.added {
            groups.entry((file.partition.spec_id, file.content == DataContentType::Data)).or_default().push(Entry {
                status: ManifestStatus::Added,
                snapshot_id: self.id,
                sequence_number: self.table.metadata.next_sequence_number(),
                file_sequence_number: None,
                file: file.clone(),
            });
        }
        let mut manifests = Vec::new();
        for ((spec_id, _), entries) in &groups {
            let spec = self.table.spec_as_stored(*spec_id, self.manifests).await?;
            for share in entries.chunks(ENTRIES_PER_MANIFEST) {
                manifests.extend(self.write_manifests(&spec, share.to_vec()).await?);
            }
        }
        Ok(manifests)
    }

    /// The head's manifests that still have live files, rewritten where they lose one.
    async fn carried_manifests(&self) -> Result<Vec<ManifestFile>> {
        let keys: HashSet<_> = self.removed.iter().map(|listed| listed.entry.file.key()).collect();
        let losing: HashSet<&str> = self.removed.iter().map(|listed| &*listed.manifest).collect();
        let live = self.manifests.iter().filter(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        let carrying = live.map(|manifest| self.carry(manifest, losing.contains(&*manifest.manifest_path), &keys));
        let carrying: Vec<_> = carrying.collect();
        let carried: Vec<ManifestFile> = stream::iter(carrying).buffered(MANIFESTS_AT_ONCE).try_concat().await?;

        let rewritten = carried.iter().filter(|manifest| manifest.added_snapshot_id == self.id);
        let gone: usize = rewritten.map(|manifest| manifest.deleted_files_count.unwrap_or(0) as usize).sum();
        if gone != self.removed.len() {
            let message = format!("the manifests list {gone} of the files to remove, not {}", self.removed.len());
            return Err(Error::corrupt(message));
        }
        Ok(carried)
    }

    async fn carry(
        &self,
        manifest: &ManifestFile,
        loses: bool,
        keys: &HashSet<(&str, Option<i64>)>,
    ) -> Result<Vec<ManifestFile>> {
        let files = [manifest.added_files_count, manifest.existing_files_count, manifest.deleted_files_count];
        let rows = [manifest.added_rows_count, manifest.existing_rows_count, manifest.deleted_rows_count];
        // Only old version 1 lists leave counts out, and a list of a later version must have them.
        let is_counted = !files.contains(&None) && !rows.contains(&None);
        // The entry of a file that an earlier commit removed still has its bounds.
        let must_forget = self.forget_statistics && manifest.has_deleted_files();
        if !loses && !must_forget && is_counted {
            return Ok(vec![manifest.clone()]);
        }
        let mut entries = self.table.entries(manifest).await?;
        entries.retain(Entry::is_live);
        for entry in &mut entries {
            entry.status = ManifestStatus::Existing;
            if keys.contains(&entry.file.key()) {
                (entry.status, entry.snapshot_id) = (ManifestStatus::Deleted, self.id);
                if self.forget_statistics {
                    entry.file.metrics = Default::default();
                }
            }
        }
        let spec = self.table.spec_as_stored(manifest.partition_spec_id, std::slice::from_ref(manifest)).await?;
        self.write_manifests(&spec, entries).await
    }

    /// One manifest, unless the entries are partitioned by UUIDs that readers order differently.
    async fn write_manifests(&self, spec: &Spec, entries: Vec<Entry>) -> Result<Vec<ManifestFile>> {
        let (metadata, mut manifests) = (&self.table.metadata, Vec::new());
        let mut groups = BTreeMap::<_, Vec<Entry>>::new();
        for entry in entries {
            groups.entry(spec.uuid_signs(&entry.file.partition)).or_default().push(entry);
        }
        for entries in groups.into_values() {
            let (bytes, manifest) = encode_manifest(metadata, spec, self.id, self.staging.manifest_path()?, &entries)?;
            self.staging.put(&manifest.manifest_path, bytes).await?;
            manifests.push(manifest);
        }
        Ok(manifests)
    }
}

/// Gives each data manifest that has none a range of row ids, and returns the first id that stays free.
fn assign_row_ids(manifests: &mut [ManifestFile], mut next: u64) -> u64 {
    for manifest in manifests.iter_mut().filter(|manifest| manifest.content == ManifestContentType::Data) {
        if manifest.first_row_id.is_none() {
            manifest.first_row_id = Some(next);
            let rows = [manifest.existing_rows_count, manifest.added_rows_count];
            next = rows.into_iter().flatten().fold(next, u64::saturating_add);
        }
    }
    next
}
