//! Reads a table's manifest lists and manifests from its storage.

use ::iceberg::spec::Snapshot;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    Entry, ManifestContentType, ManifestFile, Spec, avro::File, claimed_files, decode_manifest, decode_whole_list,
    entries::decode_paths, stored::read_entries,
};
use crate::{
    Error, Result,
    iceberg::{Metadata, Table},
};

/// Where a snapshot names its manifests.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ManifestSource {
    /// Empty for an early snapshot, which names them in the table's metadata.
    manifest_list: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    manifests: Vec<String>,
}

impl ManifestSource {
    pub(crate) fn of(metadata: &Metadata, snapshot: &Snapshot) -> Self {
        let manifests = metadata.embedded_manifests(snapshot).unwrap_or_default().to_vec();
        Self { manifest_list: snapshot.manifest_list().to_owned(), manifests }
    }

    pub(crate) fn list(&self) -> Option<&str> {
        Some(self.manifest_list.as_str()).filter(|path| !path.is_empty())
    }

    /// The list's size and the manifests. Without a list, only their paths are known.
    pub(crate) async fn read(&self, table: &Table, id: i64, claimed_files: u64) -> Result<(u64, Vec<ManifestFile>)> {
        let Some(path) = self.list() else {
            return Ok((0, self.manifests.iter().map(|path| unlisted(path, id)).collect()));
        };
        let bytes = table.read(path).await?;
        let size = bytes.len();
        let manifests = crate::task::spawn_decoding(size, move || decode_whole_list(&bytes, claimed_files)).await?;
        Ok((size as u64, manifests.map_err(|error| error.at(path))?))
    }
}

fn unlisted(path: &str, snapshot_id: i64) -> ManifestFile {
    ManifestFile {
        manifest_path: path.to_owned(),
        manifest_length: 0,
        partition_spec_id: 0,
        content: ManifestContentType::Data,
        sequence_number: 0,
        min_sequence_number: 0,
        added_snapshot_id: snapshot_id,
        added_files_count: None,
        existing_files_count: None,
        deleted_files_count: None,
        added_rows_count: None,
        existing_rows_count: None,
        deleted_rows_count: None,
        partitions: None,
        key_metadata: None,
        first_row_id: None,
    }
}

impl Table {
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let manifests = self.named_manifests(snapshot).await?;
        if self.metadata.embedded_manifests(snapshot).is_none() {
            return Ok(manifests);
        }
        let described: Vec<_> = manifests.into_iter().map(|manifest| self.described(manifest)).collect();
        stream::iter(described).buffered(self.manifests_at_once()).try_collect().await
    }

    /// Enough for [`Table::paths`], and without reading any manifest.
    pub(crate) async fn named_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        if snapshot.encryption_key_id().is_some() {
            return Err(Error::unsupported("the table is encrypted, which is not supported"));
        }
        let source = ManifestSource::of(&self.metadata, snapshot);
        Ok(source.read(self, snapshot.snapshot_id(), claimed_files(snapshot)).await?.1)
    }

    async fn described(&self, manifest: ManifestFile) -> Result<ManifestFile> {
        let bytes = self.read(&manifest.manifest_path).await?;
        let file = File::open(&bytes).map_err(|error| error.at(&manifest.manifest_path))?;
        let partition_spec_id = file.property("partition-spec-id").and_then(|id| id.parse().ok()).unwrap_or(0);
        Ok(ManifestFile { manifest_length: bytes.len() as i64, partition_spec_id, ..manifest })
    }

    /// Every entry of a manifest, those of deleted files included.
    pub async fn entries(&self, manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let bytes = self.read(&manifest.manifest_path).await?;
        let (spec, manifest) = (Spec::of(&self.metadata, manifest.partition_spec_id)?, manifest.clone());
        let decode =
            move || decode_manifest(&bytes, &manifest, &spec).map_err(|error| error.at(&manifest.manifest_path));
        crate::task::spawn_blocking(decode).await?
    }

    /// The same without partition values and statistics, so that no column's type and no spec can be in the way.
    /// The manifest's length is filled in if no list gave it.
    pub(crate) async fn paths(&self, mut manifest: ManifestFile) -> Result<(ManifestFile, Vec<Entry>)> {
        let bytes = self.read(&manifest.manifest_path).await?;
        if manifest.manifest_length == 0 {
            manifest.manifest_length = bytes.len() as i64;
        }
        let size = bytes.len();
        let decode = move || match decode_paths(&bytes, &manifest) {
            Ok(entries) => Ok((manifest, entries)),
            Err(error) => Err(error.at(&manifest.manifest_path)),
        };
        crate::task::spawn_decoding(size, decode).await?
    }

    /// Reads several manifests at once, and yields them in order.
    pub fn read_manifests(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> impl Stream<Item = Result<(ManifestFile, Vec<Entry>)>> + Send + '_ {
        stream::iter(manifests)
            .map(move |manifest| async move { self.entries(&manifest).await.map(|entries| (manifest, entries)) })
            .buffered(self.manifests_at_once())
    }

    /// [`Table::paths`] of several manifests at once, in order.
    pub(crate) fn read_paths(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> impl Stream<Item = Result<(ManifestFile, Vec<Entry>)>> + Send + '_ {
        stream::iter(manifests).map(move |manifest| self.paths(manifest)).buffered(self.manifests_at_once())
    }

    pub(crate) fn manifests_at_once(&self) -> usize {
        self.storage.concurrency(&self.location).min(16)
    }

    /// The spec in which to write partitions that were read from these manifests.
    pub(crate) async fn spec_as_stored(&self, id: i32, manifests: &[ManifestFile]) -> Result<Spec> {
        let (mut spec, mut stored) = (Spec::of(&self.metadata, id)?, Vec::new());
        for manifest in manifests.iter().filter(|manifest| manifest.partition_spec_id == id && spec.has_open_types()) {
            let (bytes, listed) = (self.read(&manifest.manifest_path).await?, manifest.clone());
            let read = crate::task::spawn_blocking(move || read_entries(&bytes, Some(&listed), |_, _| Ok(()))).await?;
            stored.extend(read.map_err(|error| error.at(&manifest.manifest_path))?.1);
        }
        spec.settle_types(&stored);
        Ok(spec)
    }
}
