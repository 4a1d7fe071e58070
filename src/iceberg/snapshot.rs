//! Writes the manifests and the list of a snapshot that adds and removes files.

use std::collections::{BTreeMap, HashMap, HashSet};

use ::iceberg::{
    TableRequirement, TableUpdate,
    spec::{FormatVersion, Operation, Snapshot, SnapshotReference, SnapshotRetention, Summary},
};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{
    Change, Table,
    manifest::{
        ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile, ManifestStatus, ManifestWriter, Spec,
        each_entry, encode_list, manifest_is_counted,
    },
    scan::{Listed, digest},
    staging::Staging,
    summary::summarize,
};
use crate::{Error, Result};

const MANIFESTS_AT_ONCE: usize = 8;
/// Keeps a manifest of new files near the usual 8 MB.
const ENTRIES_PER_MANIFEST: usize = 20_000;
/// A smaller manifest is written again with the files that a later attempt adds.
const WORTH_KEEPING: usize = 1000;

/// What a snapshot changes.
#[derive(Default)]
pub(crate) struct Edit<'a> {
    /// The manifests of the branch's head.
    pub manifests: &'a [ManifestFile],
    /// Each with its sequence number, which may be [`super::manifest::INHERITED`].
    pub added: Vec<(&'a ContentFile, i64)>,
    pub removed: Vec<&'a Listed>,
    /// The table's rows stay the same.
    pub is_replace: bool,
    /// Leave the bounds of removed files out of the new manifests: a bound is a value of some row.
    pub forget_statistics: bool,
}

type AddEntry<'a> = &'a mut dyn FnMut(Entry) -> Result<()>;
type FileKey<'a> = (&'a str, Option<i64>);
/// A manifest's path and first row id, and the digest of what it loses.
type Loss = (String, Option<u64>, u64);

/// Writes one snapshot, again after each lost race. The manifests of earlier attempts serve as long as they are true.
pub(crate) struct SnapshotWriter {
    pub id: i64,
    staging: Staging,
    /// The schema and format version that they were written for.
    written_for: (i32, FormatVersion),
    /// With the digests of their entries.
    of_new_files: Vec<(Vec<u64>, Vec<ManifestFile>)>,
    rewritten: HashMap<Loss, Vec<ManifestFile>>,
    /// The list of the last attempt, and its manifests.
    used: HashSet<String>,
}

pub(crate) fn new_snapshot_id(table: &Table) -> i64 {
    let unused = |id: &i64| table.metadata.snapshot_by_id(*id).is_none();
    std::iter::repeat_with(|| rand::random_range(1..i64::MAX)).find(unused).unwrap_or(i64::MAX)
}

impl SnapshotWriter {
    pub(crate) fn new(table: &Table, id: i64, staging: Staging) -> Self {
        let written_for = (table.metadata.current_schema_id(), table.metadata.format_version());
        Self { id, staging, written_for, of_new_files: Vec::new(), rewritten: HashMap::new(), used: HashSet::new() }
    }

    /// Must come first in each attempt.
    pub(crate) fn check_not_landed(&self, table: &Table) -> Result<()> {
        match table.metadata.snapshot_by_id(self.id) {
            Some(_) => Err(Error::commit_unknown(
                format!("snapshot {}", self.id),
                &Error::conflict("it is in the table already"),
            )),
            None => Ok(()),
        }
    }

    /// Removes what was written, but for the files of the last attempt if that has landed.
    pub(crate) async fn clean_up(&self, has_landed: bool) {
        if has_landed { self.staging.discard_all_but(&self.used).await } else { self.staging.discard().await }
    }

    /// Writes the snapshot's metadata files and returns the change that publishes it.
    pub(crate) async fn write(&mut self, table: &Table, edit: &Edit<'_>, now: i64) -> Result<Change> {
        let written_for = (table.metadata.current_schema_id(), table.metadata.format_version());
        if std::mem::replace(&mut self.written_for, written_for) != written_for {
            (self.of_new_files, self.rewritten) = Default::default();
        }
        let earlier = std::mem::take(&mut self.of_new_files);
        let (new, carried) =
            futures::try_join!(self.new_manifests(table, edit, earlier), self.carried_manifests(table, edit))?;
        let manifests =
            new.iter().map(|(_, manifests)| manifests).chain(carried.iter().map(|(_, manifests)| manifests));
        let manifests = manifests.flatten().cloned().collect();
        self.of_new_files = new;
        self.rewritten = carried.into_iter().filter_map(|(loss, manifests)| Some((loss?, manifests))).collect();

        let added: Vec<_> = edit.added.iter().map(|(file, _)| *file).collect();
        let removed: Vec<_> = edit.removed.iter().map(|listed| &listed.entry.file).collect();
        let mut summary = summarize(table.head()?.map(AsRef::as_ref), &added, &removed);
        if edit.is_replace {
            summary.operation = Operation::Replace;
        }
        self.write_list(table, manifests, summary, now).await
    }

    /// Those that have live files, written anew where an old version 1 list left out their counts.
    pub(crate) async fn counted(&self, table: &Table, manifests: Vec<ManifestFile>) -> Result<Vec<ManifestFile>> {
        let carried = self.carried_manifests(table, &Edit { manifests: &manifests, ..Edit::default() }).await?;
        Ok(carried.into_iter().flat_map(|(_, manifests)| manifests).collect())
    }

    /// The last step, for a snapshot that has exactly these manifests.
    pub(crate) async fn write_list(
        &mut self,
        table: &Table,
        mut manifests: Vec<ManifestFile>,
        summary: Summary,
        now: i64,
    ) -> Result<Change> {
        let (metadata, sequence_number) = (&table.metadata, table.metadata.next_sequence_number());
        manifests.sort_by_key(|manifest| manifest.content as i32);
        for manifest in manifests.iter_mut().filter(|manifest| manifest.added_snapshot_id == self.id) {
            if manifest.min_sequence_number == manifest.sequence_number {
                manifest.min_sequence_number = sequence_number;
            }
            manifest.sequence_number = sequence_number;
        }
        // Java refuses metadata whose times run backwards, as they would after a writer with a fast clock.
        let at = now.max(metadata.last_updated_ms());
        let builder = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(table.head_id()?)
            .with_sequence_number(sequence_number)
            .with_timestamp_ms(at)
            .with_manifest_list(self.staging.manifest_list_path(self.id)?)
            .with_summary(summary)
            .with_schema_id(metadata.current_schema_id());
        let snapshot = match metadata.format_version() {
            FormatVersion::V1 | FormatVersion::V2 => builder.build(),
            FormatVersion::V3 => {
                let first = metadata.next_row_id();
                builder.with_row_range(first, assign_row_ids(&mut manifests, first) - first).build()
            }
        };
        let list = snapshot.manifest_list().to_owned();
        self.staging.put(&list, encode_list(metadata.format_version(), &snapshot, &manifests)?).await?;
        self.used = manifests.into_iter().map(|manifest| manifest.manifest_path).chain([list]).collect();

        let branch = table.branch.clone();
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

    async fn new_manifests(
        &self,
        table: &Table,
        edit: &Edit<'_>,
        mut written: Vec<(Vec<u64>, Vec<ManifestFile>)>,
    ) -> Result<Vec<(Vec<u64>, Vec<ManifestFile>)>> {
        let of_entry = |file: &ContentFile, sequence_number: i64| digest((file.key(), sequence_number));
        let wanted: HashSet<u64> = edit.added.iter().map(|(file, number)| of_entry(file, *number)).collect();
        written.retain(|(entries, _)| entries.iter().all(|entry| wanted.contains(entry)));
        if written.iter().map(|(entries, _)| entries.len()).sum::<usize>() < edit.added.len() {
            written.retain(|(entries, _)| entries.len() >= WORTH_KEEPING);
        }
        let listed: HashSet<u64> = written.iter().flat_map(|(entries, _)| entries).copied().collect();
        let mut groups: BTreeMap<(i32, bool), Vec<(&ContentFile, i64)>> = BTreeMap::new();
        for (file, number) in edit.added.iter().filter(|(file, number)| !listed.contains(&of_entry(file, *number))) {
            groups
                .entry((file.partition.spec_id, file.content == DataContentType::Data))
                .or_default()
                .push((file, *number));
        }
        for ((spec_id, _), files) in &groups {
            let spec = table.spec_as_stored(*spec_id, edit.manifests).await?;
            for share in files.chunks(ENTRIES_PER_MANIFEST) {
                let mut entries = Vec::with_capacity(share.len());
                for (file, sequence_number) in share {
                    entries.push(Entry {
                        status: ManifestStatus::Added,
                        snapshot_id: self.id,
                        sequence_number: *sequence_number,
                        file_sequence_number: None,
                        file: (*file).clone(),
                    });
                }
                let digests = entries.iter().map(|entry| of_entry(&entry.file, entry.sequence_number)).collect();
                written.push((digests, self.write_manifests(table, &spec, entries).await?));
            }
        }
        let count: u64 =
            written.iter().flat_map(|(_, of)| of).filter_map(|of| of.added_files_count).map(u64::from).sum();
        if count != edit.added.len() as u64 {
            return Err(Error::internal(format!("the new manifests list {count} files, not {}", edit.added.len())));
        }
        Ok(written)
    }

    /// The head's manifests that still have live files, rewritten where they lose one.
    async fn carried_manifests(
        &self,
        table: &Table,
        edit: &Edit<'_>,
    ) -> Result<Vec<(Option<Loss>, Vec<ManifestFile>)>> {
        let mut losing: HashMap<&str, HashSet<FileKey<'_>>> = HashMap::new();
        for listed in &edit.removed {
            losing.entry(&listed.manifest).or_default().insert(listed.entry.file.key());
        }
        let (none, mut carrying) = (HashSet::new(), Vec::new());
        for manifest in
            edit.manifests.iter().filter(|manifest| manifest.has_added_files() || manifest.has_existing_files())
        {
            let keys = losing.get(manifest.manifest_path.as_str()).unwrap_or(&none);
            carrying.push(self.carry(table, manifest, keys, edit.forget_statistics).boxed());
        }
        let carried: Vec<_> = stream::iter(carrying).buffered(MANIFESTS_AT_ONCE).try_collect().await?;

        let rewritten = carried.iter().filter(|(loss, _)| loss.is_some()).flat_map(|(_, manifests)| manifests);
        let gone: usize = rewritten.map(|manifest| manifest.deleted_files_count.unwrap_or(0) as usize).sum();
        if gone != edit.removed.len() {
            let message = format!("the manifests list {gone} of the files to remove, not {}", edit.removed.len());
            return Err(Error::corrupt(message));
        }
        Ok(carried)
    }

    async fn carry(
        &self,
        table: &Table,
        manifest: &ManifestFile,
        losing: &HashSet<FileKey<'_>>,
        forget_statistics: bool,
    ) -> Result<(Option<Loss>, Vec<ManifestFile>)> {
        // The entry of a file that an earlier commit removed still has its bounds.
        let must_forget = forget_statistics && manifest.has_deleted_files();
        if losing.is_empty() && !must_forget && manifest_is_counted(manifest) {
            return Ok((None, vec![manifest.clone()]));
        }
        let lost = losing.iter().map(digest).fold(0, u64::wrapping_add);
        let loss = (manifest.manifest_path.clone(), manifest.first_row_id, lost);
        if let Some(written) = self.rewritten.get(&loss) {
            return Ok((Some(loss), written.clone()));
        }
        let (bytes, old, id) = (table.read(&manifest.manifest_path).await?, manifest.clone(), self.id);
        let losing: HashSet<_> = losing.iter().map(|(path, offset)| ((*path).to_owned(), *offset)).collect();
        let declared = Spec::of(&table.metadata, manifest.partition_spec_id)?;
        // Decoded, a manifest takes twenty times its size, so each entry is encoded as soon as it is read.
        let entries = move |add: AddEntry<'_>| {
            let carry = |mut entry: Entry| {
                if !entry.is_live() {
                    return Ok(());
                }
                entry.status = ManifestStatus::Existing;
                if losing.contains(&(entry.file.path.clone(), entry.file.content_offset)) {
                    (entry.status, entry.snapshot_id) = (ManifestStatus::Deleted, id);
                    if forget_statistics {
                        entry.file.metrics = Default::default();
                    }
                }
                add(entry)
            };
            each_entry(&bytes, &old, Some(&declared), carry).map_err(|error| error.at(&old.manifest_path))
        };
        let spec = table.spec_as_stored(manifest.partition_spec_id, std::slice::from_ref(manifest)).await?;
        Ok((Some(loss), self.write_each(table, &spec, entries).await?))
    }

    /// One manifest, unless the entries are partitioned by UUIDs that readers order differently.
    pub(crate) async fn write_manifests(
        &self,
        table: &Table,
        spec: &Spec,
        entries: Vec<Entry>,
    ) -> Result<Vec<ManifestFile>> {
        self.write_each(table, spec, |add| entries.into_iter().try_for_each(add)).await
    }

    async fn write_each(
        &self,
        table: &Table,
        spec: &Spec,
        entries: impl FnOnce(AddEntry<'_>) -> Result<()> + Send + 'static,
    ) -> Result<Vec<ManifestFile>> {
        let (metadata, spec, id, staging) = (table.metadata.clone(), spec.clone(), self.id, self.staging.clone());
        let encode = move || {
            let mut writers = BTreeMap::new();
            entries(&mut |entry| {
                let writer = writers.entry(spec.uuid_signs(&entry.file.partition));
                writer.or_insert_with(|| ManifestWriter::new(&metadata, &spec)).add(entry)
            })?;
            writers.into_values().map(|writer| writer.finish(id, staging.manifest_path()?)).collect::<Result<Vec<_>>>()
        };
        let mut manifests = Vec::new();
        for (bytes, manifest) in crate::task::spawn_blocking(encode).await?? {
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
