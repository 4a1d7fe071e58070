//! Our own files under `<table>/_lakeside/`. They hold the JSON of roots, never a list of paths to delete.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Table,
    format::snapshot::Snapshot,
    roots::{Root, RootKind},
};
use crate::{Result, journal, storage::Location};

/// A root as a record keeps it. Its JSON is kept as text, so that it can be put back byte for byte.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedRoot {
    branch: String,
    kind: RootKind,
    name: String,
    json: String,
}

impl SavedRoot {
    pub fn of(root: &Root) -> Self {
        let json = String::from_utf8_lossy(&root.snapshot.json).into_owned();
        Self { branch: root.branch.to_string(), kind: root.kind, name: root.name.clone(), json }
    }

    pub fn restore(&self, table: &Table) -> Result<Root> {
        let snapshot = Snapshot::decode(self.json.clone().into())?;
        table.root(&Arc::from(&*self.branch), self.kind, &self.name, Arc::new(snapshot))
    }
}

impl Table {
    pub fn record_directory(&self, kind: &str) -> Result<Location> {
        self.location.child(journal::DIRECTORY)?.child(kind)
    }

    pub async fn write_record(&self, file: &Location, body: &impl Serialize) -> Result<()> {
        self.storage.put(file, journal::encode(body)?).await
    }

    pub async fn read_record<T: DeserializeOwned>(&self, file: &Location) -> Result<Option<T>> {
        self.storage.read(file).await?.map(|json| journal::decode(file, &json)).transpose()
    }
}
