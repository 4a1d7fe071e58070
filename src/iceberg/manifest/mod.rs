//! Manifests and manifest lists.
//!
//! The `iceberg` crate matches partition fields by name, so it reads NULL for a name that Avro had to escape,
//! as `address.city`. Here every field is found by its id, and column bounds stay the bytes that they were.

mod avro;
mod entries;
mod list;
mod partition;

pub use ::iceberg::spec::{DataContentType, ManifestContentType, ManifestFile, ManifestStatus};
pub use entries::{decode_manifest, encode_manifest};
pub use list::{claimed_files, decode_list, decode_whole_list, encode_list};
pub use partition::{Partition, PartitionField, Spec};

use ::iceberg::spec::Snapshot;
use futures::{Stream, StreamExt, stream};

use super::Table;
use crate::{Error, Result};

/// Figures by field id.
pub type ByField<T> = Vec<(i32, T)>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metrics {
    pub column_sizes: ByField<i64>,
    pub value_counts: ByField<i64>,
    pub null_counts: ByField<i64>,
    pub nan_counts: ByField<i64>,
    pub lower_bounds: ByField<Vec<u8>>,
    pub upper_bounds: ByField<Vec<u8>>,
}

pub fn of_field<T>(figures: &ByField<T>, id: i32) -> Option<&T> {
    figures.iter().find(|(field, _)| *field == id).map(|(_, figure)| figure)
}

/// A data file, a delete file, or one deletion vector in a Puffin file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContentFile {
    pub content: DataContentType,
    pub path: String,
    /// In upper case, as `PARQUET`.
    pub format: String,
    pub partition: Partition,
    pub rows: u64,
    pub size: u64,
    pub metrics: Metrics,
    pub key_metadata: Option<Vec<u8>>,
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    pub sort_order_id: Option<i32>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<String>,
    pub content_offset: Option<i64>,
    pub content_size: Option<i64>,
}

impl ContentFile {
    pub fn is_deletion_vector(&self) -> bool {
        self.content == DataContentType::PositionDeletes && self.format == "PUFFIN"
    }

    /// Tells one file from all others. Several deletion vectors can share a path.
    pub fn key(&self) -> (&str, Option<i64>) {
        (&self.path, self.content_offset)
    }
}

/// A manifest's row, with all that it inherits from the manifest list filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub status: ManifestStatus,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    /// Old writers left it out.
    pub file_sequence_number: Option<i64>,
    pub file: ContentFile,
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != ManifestStatus::Deleted
    }
}

impl Table {
    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        if snapshot.encryption_key_id().is_some() {
            return Err(Error::unsupported("the table is encrypted, which is not supported"));
        }
        let path = snapshot.manifest_list();
        decode_whole_list(&self.read(path).await?, claimed_files(snapshot)).map_err(|error| error.at(path))
    }

    /// Every entry of a manifest, those of deleted files included.
    pub async fn entries(&self, manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let bytes = self.read(&manifest.manifest_path).await?;
        let (spec, manifest) = (Spec::of(&self.metadata, manifest.partition_spec_id)?, manifest.clone());
        let decode =
            move || decode_manifest(&bytes, &manifest, &spec).map_err(|error| error.at(&manifest.manifest_path));
        tokio::task::spawn_blocking(decode).await?
    }

    /// Reads several manifests at once, and yields them in order.
    pub fn read_manifests(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> impl Stream<Item = Result<(ManifestFile, Vec<Entry>)>> + Send + '_ {
        const AT_ONCE: usize = 16;
        stream::iter(manifests)
            .map(move |manifest| async move { self.entries(&manifest).await.map(|entries| (manifest, entries)) })
            .buffered(self.storage.concurrency(&self.location).min(AT_ONCE))
    }
}
