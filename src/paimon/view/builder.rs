//! Makes Iceberg snapshots in memory, so that whatever cannot be published fails before any write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{
    View,
    convert::{self, Converter},
    literal,
    manifest::{self, Change, Effect, NewFile, Shape, file_key},
    manifest_list::{self, Count, ListEntry, live_total},
    metadata::{self, ENGINE, IDENTITY, Listed, Metadata, PROVISIONAL},
    schema, source,
    state::unreadable,
};
use crate::{
    Error, Result,
    paimon::{format::snapshot::OVERWRITE, roots::Root},
};

const FILES_PER_MANIFEST: usize = 20_000;
const TOTAL_BYTES: &str = "total-files-size";

/// Manifests and lists that are not written yet, by name.
pub(crate) type Drafts = HashMap<String, Bytes>;

pub(crate) struct Builder<'a> {
    pub view: &'a View,
    pub converter: Converter<'a>,
    pub metadata: &'a mut Metadata,
    pub drafts: &'a mut Drafts,
}

/// What a snapshot's summary says about its own change.
#[derive(Default)]
struct Summary {
    operation: &'static str,
    added: Count,
    added_bytes: i64,
    removed: Count,
    removed_bytes: i64,
    partitions: usize,
    /// Unset where the parent does not say.
    bytes_before: Option<i64>,
}

impl View {
    pub(super) async fn read_list_or_draft(&self, name: &str, drafts: &Drafts) -> Result<Vec<ListEntry>> {
        match drafts.get(name) {
            Some(draft) => manifest_list::decode(draft),
            None => self.read_list(name).await?.ok_or_else(|| self.missing(name)),
        }
    }

    fn missing(&self, name: &str) -> Error {
        unreadable(Error::corrupt(format!("{}/{name} is missing", self.settings.directory)))
    }
}

impl Builder<'_> {
    /// Publishes a snapshot from its live files, sharing no manifest with the history.
    pub(crate) async fn whole(&mut self, root: &Root) -> Result<()> {
        let View { table, settings, .. } = self.view;
        let files = convert::shown_from_nothing(table, settings, source::live_files(table, root).await?)?;
        let summary = Summary {
            operation: if self.metadata.snapshots.is_empty() { "append" } else { "overwrite" },
            partitions: files.iter().map(|file| &file.partition).collect::<BTreeSet<_>>().len(),
            bytes_before: Some(0),
            ..Summary::default()
        };
        let added = files.iter().map(|file| self.converter.data_file(file)).collect::<Result<_>>()?;
        self.finish(root, Vec::new(), added, summary).await
    }

    /// Publishes the commit that follows `parent`, by applying its changes as Paimon does.
    ///
    /// Restored files get new manifests. Java deletes a manifest when it drops the last snapshot of a run that lists
    /// it, so an old one must not come back.
    pub(crate) async fn step(&mut self, parent: &Root, root: &Root) -> Result<()> {
        let (mut added, mut change, mut partitions) = (BTreeMap::new(), Change::default(), BTreeSet::new());
        let mut deletes = false;
        for file in source::changes(&self.view.table, parent, root).await? {
            let key = file_key(&self.converter.path(&file)?).to_owned();
            if !file.added {
                deletes = true;
                partitions.insert(file.partition);
                added.remove(&key);
                change.removed.insert(key);
            } else if self.view.settings.publishes_level(file.level) {
                partitions.insert(file.partition.clone());
                change.removed.remove(&key);
                added.insert(key, file);
            }
        }
        change.added = added.keys().cloned().collect();

        let parent = self.metadata.listed(parent.id()).ok_or_else(|| Error::internal("a step has no parent"))?;
        let mut list = self.view.read_list_or_draft(parent.list_name(), self.drafts).await?;
        list.retain(|entry| !entry.deletes && entry.live().files > 0);
        let bytes_before = parent.summary(TOTAL_BYTES).and_then(|bytes| bytes.parse().ok());
        let mut summary = Summary { partitions: partitions.len(), bytes_before, ..Summary::default() };
        if deletes {
            let effects = self.effects(&list, &partitions, change, root.id()).await?;
            for (entry, effect) in list.iter_mut().zip(effects) {
                for key in &effect.present {
                    added.remove(key);
                }
                if let Some((rewritten, bytes)) = effect.rewritten {
                    summary.removed = summary.removed.plus(rewritten.deleted);
                    summary.removed_bytes = summary.removed_bytes.saturating_add(effect.removed_bytes);
                    *entry = self.add_manifest(rewritten, bytes)?;
                }
            }
        }
        summary.operation = match (summary.removed.files, root.snapshot.commit_kind.as_str()) {
            (1.., "COMPACT") => "replace",
            (1.., _) | (_, OVERWRITE) => "overwrite",
            _ => "append",
        };
        let mut added: Vec<_> = added.into_values().collect();
        added.sort_by(|a, b| a.partition.cmp(&b.partition));
        let added = added.iter().map(|file| self.converter.data_file(file)).collect::<Result<_>>()?;
        self.finish(root, list, added, summary).await
    }

    /// What the change does to each manifest of a list. Only those that may hold its partitions are read.
    async fn effects(
        &self,
        list: &[ListEntry],
        partitions: &BTreeSet<Vec<u8>>,
        change: Change,
        id: i64,
    ) -> Result<Vec<Effect>> {
        let partitions = partitions.iter().map(|row| self.converter.partition(row)).collect::<Result<Vec<_>>>()?;
        let job = |entry: &ListEntry| {
            let is_touched = partitions.iter().any(|partition| literal::may_hold(&entry.partitions, partition));
            is_touched.then(|| (entry.clone(), self.drafts.get(entry.name()).cloned()))
        };
        let shared = Arc::new((self.view.clone(), change));
        let work = move |_, job: Option<(ListEntry, Option<Bytes>)>| {
            let shared = shared.clone();
            async move {
                let Some((entry, draft)) = job else { return Ok(Effect::default()) };
                let file = shared.0.file(entry.name())?;
                let bytes = match draft {
                    Some(draft) => draft,
                    None => shared.0.table.storage.read(&file).await?.ok_or_else(|| shared.0.missing(entry.name()))?,
                };
                let apply = move || manifest::apply(&bytes, &entry, &shared.1, id, &shared.0.settings);
                crate::task::spawn_blocking(apply).await?.map_err(|error| unreadable(error.at(file)))
            }
        };
        self.view.table.all(list.iter().map(job).collect(), work).await
    }

    /// Adds the new data files and the snapshot's vectors to `list`, and makes that the head.
    async fn finish(
        &mut self,
        root: &Root,
        mut list: Vec<ListEntry>,
        added: Vec<NewFile>,
        mut summary: Summary,
    ) -> Result<()> {
        let (settings, id) = (&self.view.settings, root.id());
        for file in &added {
            summary.added.add_file(file.rows);
            summary.added_bytes = summary.added_bytes.saturating_add(file.size);
        }
        let vectors = if settings.publishes_vectors { self.converter.vectors(root).await? } else { Vec::new() };
        let shape = self.shape(id);
        for files in added.chunks(FILES_PER_MANIFEST).chain(vectors.chunks(FILES_PER_MANIFEST)) {
            let (entry, bytes) = manifest::encode(files, &shape, settings)?;
            list.push(self.add_manifest(entry, bytes)?);
        }

        let mut rest = vec![("sequence-number", id), ("schema-id", root.snapshot.schema_id)];
        rest.extend((id > 1).then_some(("parent-snapshot-id", id - 1)));
        if settings.has_row_ids() {
            let first = self.metadata.next_row_id.unwrap_or_default();
            let mut next = first;
            for entry in list.iter_mut().filter(|entry| !entry.deletes && entry.first_row_id.is_none()) {
                entry.first_row_id = Some(next);
                next = next.saturating_add(entry.live().rows);
            }
            self.metadata.next_row_id = Some(next);
            rest.extend([("first-row-id", first), ("added-rows", next.saturating_sub(first))]);
        }

        let name = format!("snap-1-{}.avro", uuid::Uuid::new_v4());
        let listed = Listed {
            snapshot_id: id,
            timestamp_ms: root.snapshot.time_millis,
            summary: self.describe(root, &list, &summary),
            manifest_list: self.add_draft(name, manifest_list::encode(&list, settings)?)?,
            rest: rest.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect(),
        };
        self.metadata.snapshots.push(listed);
        Ok(())
    }

    fn shape(&self, snapshot_id: i64) -> Shape {
        let table = &self.view.table;
        let types = table.layout.partition_types.iter().map(|key| literal::avro_type(*key));
        let current =
            self.metadata.schemas.iter().find(|schema| schema["schema-id"] == self.metadata.current_schema_id);
        Shape {
            snapshot_id,
            partition: table.layout.partition_keys.iter().cloned().zip(types).collect(),
            schema: current.cloned().unwrap_or_default(),
            spec: schema::spec_fields(&table.schema),
        }
    }

    fn describe(&self, root: &Root, list: &[ListEntry], summary: &Summary) -> Map<String, Value> {
        let (data, vectors) = (live_total(list, false), live_total(list, true));
        let bytes = summary
            .bytes_before
            .map(|bytes| bytes.saturating_add(summary.added_bytes).saturating_sub(summary.removed_bytes));
        let figures = [
            ("added-data-files", summary.added.files),
            ("added-records", summary.added.rows),
            ("added-files-size", summary.added_bytes),
            ("deleted-data-files", summary.removed.files),
            ("deleted-records", summary.removed.rows),
            ("removed-files-size", summary.removed_bytes),
            ("changed-partition-count", summary.partitions as i64),
            ("total-data-files", data.files),
            ("total-records", data.rows),
            ("total-delete-files", vectors.files),
            ("total-position-deletes", vectors.rows),
            ("total-equality-deletes", 0),
        ];
        let figures = figures.into_iter().chain(bytes.map(|bytes| (TOTAL_BYTES, bytes.max(0))));
        let mark = if self.converter.spelling.is_guess { PROVISIONAL } else { "" };
        let texts = [
            ("operation", summary.operation.to_owned()),
            (IDENTITY, format!("{mark}{}", metadata::identity(&root.snapshot))),
            (ENGINE.0, ENGINE.1.to_owned()),
        ];
        let properties = root.snapshot.properties.iter().flatten();
        let properties = properties.filter_map(|(key, value)| Some((key.as_str(), value.clone()?)));
        let entries = properties.chain(figures.map(|(key, figure)| (key, figure.to_string()))).chain(texts);
        entries.map(|(key, value)| (key.to_owned(), value.into())).collect()
    }

    fn add_manifest(&mut self, entry: ListEntry, bytes: Vec<u8>) -> Result<ListEntry> {
        let length = bytes.len() as i64;
        Ok(ListEntry { path: self.add_draft(format!("{}-m1.avro", uuid::Uuid::new_v4()), bytes)?, length, ..entry })
    }

    /// Returns the file's path as metadata spells it.
    fn add_draft(&mut self, name: String, bytes: Vec<u8>) -> Result<String> {
        let path = self.converter.spelling.spell(&self.view.file(&name)?);
        self.drafts.insert(name, bytes.into());
        Ok(path)
    }
}
