//! Our own files under `<table>/_lakeside/`. They hold the JSON of roots, never a list of paths to delete.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Table,
    format::snapshot::Snapshot,
    roots::{Root, RootKind},
};
use crate::{Error, Result, error::reason, storage::Location};

const VERSION: u32 = 1;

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

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Table {
    pub fn record_directory(&self, kind: &str) -> Result<Location> {
        self.location.join("_lakeside")?.child(kind)
    }

    pub async fn write_record(&self, file: &Location, body: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(&Versioned { version: VERSION, body });
        self.storage.put(file, json.map_err(|error| Error::internal(error.to_string()))?).await
    }

    pub async fn read_record<T: DeserializeOwned>(&self, file: &Location) -> Result<Option<T>> {
        let Some(json) = self.storage.read(file).await? else { return Ok(None) };
        let damaged = |error: serde_json::Error| Error::corrupt(format!("cannot read the record {file}: {error}"));
        match serde_json::from_slice::<Versioned<()>>(&json).map_err(damaged)?.version {
            VERSION => Ok(Some(serde_json::from_slice::<Versioned<T>>(&json).map_err(damaged)?.body)),
            other => Err(Error::precondition(
                reason::UNKNOWN_FORMAT_VERSION,
                format!("the record {file} has format version {other}; use the newer Lakeside that wrote it"),
            )),
        }
    }
}
