//! Iceberg's REST catalog: its routes, and what each status code means for each.

mod auth;
mod exchange;
mod http;

use std::collections::BTreeSet;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{exchange::Failure, http::Client};
use super::{
    TableName,
    registry::{Registry, escaped, listed_name, no_such_database},
};
use crate::{
    Error, Result,
    config::RestSettings,
    iceberg::{Change, CommitOutcome, Metadata},
};

const PAGE_SIZE: &str = "500";

#[derive(Debug)]
pub(crate) struct Rest {
    client: Client,
    warehouse: String,
    routes: OnceCell<Routes>,
}

/// What the server's `/v1/config` says about its paths.
#[derive(Debug)]
struct Routes {
    namespaces: String,
    /// Between the levels of a namespace, escaped.
    separator: String,
}

impl Routes {
    fn namespace<S: AsRef<str>>(&self, levels: impl IntoIterator<Item = S>) -> String {
        levels.into_iter().map(|level| escaped(level.as_ref())).collect::<Vec<_>>().join(&self.separator)
    }

    fn tables(&self, database: &str) -> String {
        format!("{}/{}/tables", self.namespaces, self.namespace(database.split('.')))
    }

    fn table(&self, name: &TableName) -> String {
        format!("{}/{}", self.tables(&name.database), escaped(&name.table))
    }
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl Rest {
    pub(crate) fn new(settings: &RestSettings) -> Result<Self> {
        Ok(Self { client: Client::new(settings)?, warehouse: settings.warehouse.clone(), routes: OnceCell::new() })
    }

    async fn routes(&self) -> Result<&Routes> {
        let fetch = || async {
            let query = match self.warehouse.as_str() {
                "" => String::new(),
                warehouse => format!("?warehouse={}", escaped(warehouse)),
            };
            let config =
                self.client.get(&format!("v1/config{query}")).await.map_err(|failure| match failure.status {
                    Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) => {
                        failure.error.advise("Check `uri`, which ends before /v1, and `warehouse`")
                    }
                    _ => failure.error,
                })?;
            let setting =
                |key: &str| ["overrides", "defaults"].iter().find_map(|part| config.get(part)?.get(key)?.as_str());
            let namespaces = match setting("prefix").unwrap_or_default().trim_matches('/') {
                "" => "v1/namespaces".to_owned(),
                prefix => format!("v1/{prefix}/namespaces"),
            };
            Ok(Routes { namespaces, separator: setting("namespace-separator").unwrap_or("%1F").to_owned() })
        };
        self.routes.get_or_try_init(fetch).await
    }

    /// The items under `key` on every page, or `None` if the namespace does not exist. `path` ends in `?` or `&`.
    async fn pages<T: DeserializeOwned>(&self, path: &str, key: &str) -> Result<Option<Vec<T>>> {
        let (mut items, mut token, mut seen) = (Vec::new(), String::new(), BTreeSet::new());
        loop {
            let page = match self.client.get(&format!("{path}pageToken={}&pageSize={PAGE_SIZE}", escaped(&token))).await
            {
                Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) if seen.is_empty() => return Ok(None),
                page => page.map_err(|failure| failure.error)?,
            };
            let listed = page.get(key).map(Option::<Vec<T>>::deserialize).transpose();
            items.extend(listed.map_err(|error| self.client.misspoke(error))?.flatten().unwrap_or_default());
            match page.get("next-page-token").and_then(Value::as_str).filter(|next| !next.is_empty()) {
                None => return Ok(Some(items)),
                Some(next) if seen.insert(next.to_owned()) => token = next.to_owned(),
                Some(_) => return Err(self.client.misspoke("its pages go round in a circle")),
            }
        }
    }

    /// Every namespace, at any depth, with dots between its levels.
    async fn databases(&self, routes: &Routes) -> Result<BTreeSet<String>> {
        let (mut databases, mut queries) = (BTreeSet::new(), vec![String::new()]);
        while let Some(query) = queries.pop() {
            let below = self.pages::<Vec<String>>(&format!("{}?{query}", routes.namespaces), "namespaces").await?;
            for levels in below.unwrap_or_default() {
                if databases.insert(levels.join(".")) {
                    queries.push(format!("parent={}&", routes.namespace(levels)));
                }
            }
        }
        Ok(databases)
    }

    fn metadata(&self, mut reply: Value) -> Result<Metadata> {
        let file = reply.get("metadata-location").and_then(Value::as_str).map(str::to_owned);
        match file.zip(reply.get_mut("metadata").map(Value::take)) {
            Some((file, metadata)) => Metadata::from_json(file, metadata),
            None => Err(self.client.misspoke("it lacks the table's metadata or the location of that")),
        }
    }
}

#[async_trait]
impl Registry for Rest {
    async fn names(&self, wanted: Option<&str>) -> Result<Vec<TableName>> {
        let routes = self.routes().await?;
        let databases = match wanted {
            Some(database) => [database.to_owned()].into(),
            None => self.databases(routes).await?,
        };
        let mut names = Vec::new();
        for database in databases {
            match self.pages::<Identifier>(&format!("{}?", routes.tables(&database)), "identifiers").await? {
                Some(tables) => names.extend(tables.iter().filter_map(|table| listed_name(&database, &table.name))),
                None if wanted.is_some() => return Err(no_such_database(&database)),
                None => {}
            }
        }
        Ok(names)
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        // With only the snapshots that refs name, the files of all others would look unused.
        match self.client.get(&format!("{}?snapshots=all", self.routes().await?.table(name))).await {
            Ok(reply) => self.metadata(reply).map(Some),
            Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    async fn commit(&self, name: &TableName, _base: &Metadata, change: &Change) -> Result<CommitOutcome> {
        let body = json!({
            "identifier": {"namespace": name.database.split('.').collect::<Vec<_>>(), "name": name.table},
            "requirements": serde_json::to_value(&change.requirements).map_err(|error| Error::internal(error.to_string()))?,
            "updates": serde_json::to_value(&change.updates).map_err(|error| Error::internal(error.to_string()))?,
        });
        match self.client.post(&self.routes().await?.table(name), &body).await {
            Ok(reply) => {
                Ok(self.metadata(reply).map_or_else(CommitOutcome::Unknown, |next| CommitOutcome::Landed(next.into())))
            }
            Err(Failure { error, in_doubt: true, .. }) => Ok(CommitOutcome::Unknown(error)),
            Err(Failure { status: Some(StatusCode::CONFLICT), .. }) => Ok(CommitOutcome::Conflict),
            Err(failure) => Err(failure.error),
        }
    }
}
