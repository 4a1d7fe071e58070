//! Reads a table's manifest lists and manifests from its storage.

use ::iceberg::spec::Snapshot;
use futures::{Stream, StreamExt, stream};

use super::{Entry, ManifestFile, Spec, claimed_files, decode_manifest, decode_whole_list};
use crate::{Error, Result, iceberg::Table};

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
        crate::task::spawn_blocking(decode).await?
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
