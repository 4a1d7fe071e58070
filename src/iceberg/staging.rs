//! The files that a commit writes before it lands, so that they can be removed if it never does.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use uuid::Uuid;

use super::Table;
use crate::{Result, invocation::Control, storage::Location};

/// Clones share their files.
#[derive(Debug, Clone)]
pub(crate) struct Staging {
    table: Table,
    /// The start of each file's name.
    id: String,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Table {
    /// Where writers put data and delete files.
    pub(super) fn data_directory(&self) -> String {
        let keys = ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
        let configured = keys.iter().find_map(|key| self.metadata.text_property(key)).map(str::to_owned);
        configured.unwrap_or_else(|| format!("{}/data", self.metadata.directory()))
    }

    /// Whether a data file takes a round trip to read. It may, although the metadata is on a disk.
    pub(super) fn has_remote_data(&self) -> bool {
        let data = Location::parse(&self.data_directory()).ok();
        data.iter().chain([&self.location]).any(|directory| !directory.capabilities().mounted)
    }
}

impl Staging {
    pub(crate) fn new(table: &Table) -> Self {
        Self::with_prefix(table, "")
    }

    pub(crate) fn with_prefix(table: &Table, prefix: &str) -> Self {
        Self { table: table.clone(), id: format!("{prefix}{}", Uuid::new_v4()), paths: Arc::default() }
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

    /// The same for a partition that may have no file yet, given as the directories below the data directory.
    pub(crate) fn data_path_in(&self, directories: &str, ending: &str) -> String {
        let directory = format!("{}/{directories}", self.table.data_directory().trim_end_matches('/'));
        self.reserve(&directory, |number| format!("{}-{number:05}{ending}", self.id))
    }

    pub(crate) fn manifest_path(&self) -> Result<String> {
        Ok(self.reserve(&self.table.metadata.metadata_directory()?, |number| format!("{}-m{number}.avro", self.id)))
    }

    pub(crate) fn manifest_list_path(&self, snapshot_id: i64) -> Result<String> {
        let name = |number| format!("snap-{snapshot_id}-{number}-{}.avro", self.id);
        Ok(self.reserve(&self.table.metadata.metadata_directory()?, name))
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
        self.discard_all_but(&HashSet::new()).await;
    }

    /// After a commit has landed, `used` must hold each of these files that it names.
    pub(crate) async fn discard_all_but(&self, used: &HashSet<String>) {
        let mut paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner).clone();
        paths.retain(|path| !used.contains(path));
        if paths.is_empty() {
            return;
        }
        let files: Vec<Location> = paths.iter().filter_map(|path| Location::parse(path).ok()).collect();
        if let Err(error) = self.table.storage.delete_all(files, &Control::default()).await.complete() {
            tracing::warn!(%error, "files of a commit that did not land are left behind");
        }
    }
}
