//! The files that a commit writes before it lands, so that they can be removed if it never does.

use std::sync::{Mutex, PoisonError};

use uuid::Uuid;

use super::Table;
use crate::{Result, invocation::Control, storage::Location};

#[derive(Debug)]
pub(crate) struct Staging {
    table: Table,
    id: Uuid,
    paths: Mutex<Vec<String>>,
}

impl Table {
    /// Where writers put data and delete files.
    pub(super) fn data_directory(&self) -> String {
        let keys = ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
        let configured = keys.iter().find_map(|key| self.metadata.text_property(key)).map(str::to_owned);
        configured.unwrap_or_else(|| format!("{}/data", self.metadata.directory()))
    }
}

impl Staging {
    pub(crate) fn new(table: &Table) -> Self {
        Self { table: table.clone(), id: Uuid::new_v4(), paths: Mutex::default() }
    }

    /// A new name for a data or delete file. It lies beside `sibling`, in the same partition directory,
    /// unless that is outside the table's data directory, as an imported file is.
    pub(crate) fn data_path(&self, sibling: Option<&str>, ending: &str) -> Result<String> {
        let root = self.table.data_directory();
        let root_location = Location::parse(&root)?;
        let inside = sibling.filter(|path| Location::parse(path).is_ok_and(|file| file.is_inside(&root_location)));
        let directory = inside.and_then(|path| path.rsplit_once('/')).map_or(root.as_str(), |(directory, _)| directory);
        Ok(self.reserve(directory, |number| format!("{}-{number:05}{ending}", self.id)))
    }

    pub(crate) fn manifest_path(&self) -> Result<String> {
        Ok(self.reserve(&self.table.metadata.metadata_directory()?, |number| format!("{}-m{number}.avro", self.id)))
    }

    pub(crate) fn manifest_list_path(&self, snapshot_id: i64) -> Result<String> {
        Ok(self
            .reserve(&self.table.metadata.metadata_directory()?, |_| format!("snap-{snapshot_id}-1-{}.avro", self.id)))
    }

    pub(crate) async fn put(&self, path: &str, bytes: impl Into<bytes::Bytes>) -> Result<()> {
        self.table.storage.put(&Location::parse(path)?, bytes).await
    }

    fn reserve(&self, directory: &str, name: impl FnOnce(usize) -> String) -> String {
        let mut paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner);
        let path = format!("{}/{}", directory.trim_end_matches('/'), name(paths.len()));
        paths.push(path.clone());
        path
    }

    /// Only for a commit that is known not to have landed. What cannot be removed is an orphan, and harmless.
    pub(crate) async fn discard(&self) {
        let paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let files: Vec<Location> = paths.iter().filter_map(|path| Location::parse(path).ok()).collect();
        if let Err(error) = self.table.storage.delete_all(files, &Control::default()).await.complete() {
            tracing::warn!(%error, "files of a commit that did not land are left behind");
        }
    }
}
