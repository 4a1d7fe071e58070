//! An open table: one branch of it, with that branch's newest schema.

use std::{sync::Arc, time::Duration};

use crate::{
    Result,
    config::Metastore,
    storage::{Location, Storage},
};

pub const MAIN_BRANCH: &str = "main";

/// What the catalog's configuration says about its tables.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub metastore: Metastore,
    pub quiet_period: Option<Duration>,
    pub external_locations: Vec<Location>,
    pub trust_table_external_paths: bool,
}

#[derive(Debug, Clone)]
pub struct Table {
    /// As "database.table".
    pub name: String,
    pub branch: String,
    pub location: Location,
    pub storage: Storage,
    pub policy: Arc<Policy>,
}

impl Table {
    /// `None` if there is no Paimon table at the location.
    pub async fn open(
        storage: &Storage,
        policy: &Arc<Policy>,
        name: String,
        location: Location,
        branch: Option<&str>,
    ) -> Result<Option<Self>> {
        if !Self::exists(storage, &location).await? {
            return Ok(None);
        }
        let branch = branch.unwrap_or(MAIN_BRANCH).to_owned();
        Ok(Some(Self { name, branch, location, storage: storage.clone(), policy: policy.clone() }))
    }

    pub async fn exists(storage: &Storage, location: &Location) -> Result<bool> {
        let schemas = storage.list(&location.join("schema")?).await?;
        Ok(schemas.files.iter().any(|file| file.location.name().starts_with("schema-")))
    }
}
