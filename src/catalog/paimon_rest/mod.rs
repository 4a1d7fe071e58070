//! Paimon's REST catalog: its server knows where tables are, and commits and rolls back for all but external ones.

mod api;
mod table;
mod vendor;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;
use serde::Deserialize;

use self::{api::Api, table::ServedTable, vendor::DataTokens};
use super::{
    TableName,
    http::Failure,
    registry::{PaimonEntry, PaimonRegistry, Place, Places, listed_name, no_such_database},
};
use crate::{
    Error, Result,
    config::{RestSettings, TableFormat},
    paimon::{FileCatalog, TableMetastore, format::options::Options},
    storage::{Location, Storage},
};

#[derive(Debug, Clone)]
pub(crate) struct PaimonRest {
    api: Arc<Api>,
    vended_credentials: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    id: Option<String>,
    path: String,
    #[serde(default)]
    is_external: bool,
    schema_id: i64,
    schema: DescribedSchema,
}

#[derive(Deserialize)]
struct DescribedSchema {
    #[serde(default)]
    options: Options,
}

/// All of it is files, which its writers change without a lock.
#[derive(Debug)]
struct ExternalTable;

impl TableMetastore for ExternalTable {
    fn excludes_writers(&self) -> bool {
        false
    }
}

impl PaimonRest {
    pub(crate) fn new(settings: &RestSettings, storage: &Storage) -> Result<Self> {
        Ok(Self { api: Api::new(settings, storage)?.into(), vended_credentials: settings.vended_credentials })
    }

    async fn describe(&self, name: &TableName) -> Result<Option<Described>> {
        match self.api.client.get(&self.api.table(&name.database, &name.table).await?).await {
            Ok(reply) => Described::deserialize(reply).map(Some).map_err(|error| self.api.client.misspoke(error)),
            Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    async fn storage(&self, name: &TableName, table: &Location, is_external: bool, own: &Storage) -> Result<Storage> {
        let is_offered = !is_external && self.api.config().await?.has_data_tokens;
        if !self.vended_credentials.unwrap_or_else(|| is_offered && own.lacks_credentials_for(table)) {
            return Ok(own.clone());
        }
        let url = format!("{}/token", self.api.table(&name.database, &name.table).await?);
        let vended = own.vended_by(Arc::new(DataTokens { api: self.api.clone(), url })).await?;
        vended.check_granted(table, self.vended_credentials.is_some()).map(|()| vended)
    }
}

#[async_trait]
impl PaimonRegistry for PaimonRest {
    async fn list(&self, wanted: Option<&str>) -> Result<Vec<(TableName, Option<Location>)>> {
        let databases = match wanted {
            Some(database) => vec![database.to_owned()],
            None => self
                .api
                .names(&self.api.config().await?.databases, "databases")
                .await
                .map_err(|failure| failure.error)?,
        };
        let mut names = Vec::new();
        for database in databases {
            match self.api.names(&self.api.tables(&database).await?, "tables").await {
                Ok(tables) => {
                    names.extend(tables.iter().filter_map(|table| Some((listed_name(&database, table)?, None))))
                }
                Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) if wanted.is_some() => {
                    return Err(no_such_database(&database));
                }
                // It was dropped after it was listed.
                Err(failure) if failure.lacks("DATABASE") => {}
                Err(failure) => return Err(failure.error),
            }
        }
        Ok(names)
    }

    async fn find(&self, name: &TableName, _: Option<&Location>, own: &Storage) -> Result<Option<PaimonEntry>> {
        let Some(described) = self.describe(name).await? else { return Ok(None) };
        let location = Location::parse_normalised(&described.path)?;
        let storage = self.storage(name, &location, described.is_external, own).await?;
        let files = FileCatalog { storage: storage.clone(), warehouse: None, table: location.clone() };
        if described.is_external {
            return Ok(Some(PaimonEntry {
                location,
                storage,
                catalog: Arc::new(files),
                metastore: Arc::new(ExternalTable),
            }));
        }
        let schema = (described.schema_id, described.schema.options);
        let table =
            Arc::new(ServedTable { api: self.api.clone(), name: name.clone(), id: described.id, schema, files });
        Ok(Some(PaimonEntry { location, storage, catalog: table.clone(), metastore: table }))
    }
}

#[async_trait]
impl Places for PaimonRest {
    async fn places(&self) -> Result<Vec<Place>> {
        const AT_ONCE: usize = 8;
        // One that cannot be read may lie anywhere, so it fails the listing.
        let place = |name: TableName| async move {
            let described = self.describe(&name).await.map_err(|error| error.at(&name))?;
            let location = described.and_then(|table| Location::parse_normalised(&table.path).ok());
            Ok::<_, Error>(location.map(|location| Place {
                name: name.qualified(),
                format: Some(TableFormat::Paimon),
                location,
            }))
        };
        let lookups: Vec<_> = self.list(None).await?.into_iter().map(|(name, _)| place(name)).collect();
        Ok(stream::iter(lookups).buffered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }
}
