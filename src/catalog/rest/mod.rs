//! Iceberg's REST catalog: its routes, and what each status code means for each.

mod routes;
mod vendor;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use reqwest::StatusCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{
    routes::{Home, LIST_NAMESPACES, LIST_TABLES, LOAD_TABLE, Routes, UPDATE_TABLE},
    vendor::TableVendor,
};
use super::{
    TableName,
    http::{Client, Failure},
    registry::{Registry, escaped, listed_name, no_such_database},
};
use crate::{
    Error, ErrorKind, Result,
    config::RestSettings,
    iceberg::{Change, CommitOutcome, Metadata},
    paimon::ViewServer,
    storage::{Location, Storage},
};

const PAGE_SIZE: &str = "500";
const NO_NAMESPACE: &str = "NoSuchNamespaceException";
const CHECK_ADDRESS: &str = "Check `uri`, which ends before /v1, and `warehouse`";

#[derive(Debug)]
pub(crate) struct Rest {
    client: Arc<Client>,
    home: Arc<Home>,
    warehouse: String,
    vended_credentials: Option<bool>,
    remote_signing: bool,
    routes: OnceCell<Routes>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl Rest {
    pub(crate) fn new(settings: &RestSettings, storage: &Storage) -> Result<Self> {
        let home = Home::new(&settings.uri.0, &settings.allowed_hosts)?;
        let client = Client::new(format!("the REST catalog at {home}"), &home.to_string(), &settings.http, storage)?;
        Ok(Self {
            client: client.into(),
            home: home.into(),
            warehouse: settings.warehouse.clone(),
            vended_credentials: settings.vended_credentials,
            remote_signing: settings.remote_signing,
            routes: OnceCell::new(),
        })
    }

    /// Fails if the server says that it lacks `endpoint`.
    async fn routes(&self, endpoint: &str) -> Result<&Routes> {
        let fetch = || async {
            let query = match self.warehouse.as_str() {
                "" => String::new(),
                warehouse => format!("?warehouse={}", escaped(warehouse)),
            };
            match self.client.get(&format!("{}/v1/config{query}", self.home)).await {
                Ok(config) => Ok(Routes::new(&self.home, &config)),
                Err(Failure { error, status: Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST), .. }) => {
                    Err(error.advise(CHECK_ADDRESS))
                }
                Err(failure) => Err(failure.error),
            }
        };
        let routes = self.routes.get_or_try_init(fetch).await?;
        routes.check(endpoint).map(|()| routes)
    }

    /// The items under `key` on every page. `url` ends in `?` or `&`.
    async fn pages<T: DeserializeOwned>(&self, url: &str, key: &str) -> Result<Vec<T>, Failure> {
        let (mut items, mut token, mut seen) = (Vec::new(), String::new(), BTreeSet::new());
        loop {
            let page = self.client.get(&format!("{url}pageToken={}&pageSize={PAGE_SIZE}", escaped(&token))).await?;
            let listed = page.get(key).map(Option::<Vec<T>>::deserialize).transpose();
            items.extend(listed.map_err(|error| self.client.misspoke(error))?.flatten().unwrap_or_default());
            match page.get("next-page-token").and_then(Value::as_str).filter(|next| !next.is_empty()) {
                None => return Ok(items),
                Some(next) if seen.insert(next.to_owned()) => token = next.to_owned(),
                Some(_) => return Err(self.client.misspoke("its pages go round in a circle").into()),
            }
        }
    }

    /// Every namespace, at any depth, with dots between its levels.
    async fn databases(&self) -> Result<BTreeSet<String>> {
        let routes = self.routes(LIST_NAMESPACES).await?;
        let (mut databases, mut queries) = (BTreeSet::new(), vec![String::new()]);
        while let Some(query) = queries.pop() {
            let below = match self.pages::<Vec<String>>(&format!("{}?{query}", routes.namespaces), "namespaces").await {
                // The parent was dropped after it was listed.
                Err(failure) if failure.lacks(NO_NAMESPACE) && !query.is_empty() => continue,
                Err(Failure { error, status: Some(StatusCode::NOT_FOUND), .. }) => {
                    return Err(error.at("cannot list namespaces").advise(CHECK_ADDRESS));
                }
                below => below.map_err(|failure| failure.error)?,
            };
            for levels in below {
                if levels.iter().any(|level| level.contains('.')) {
                    tracing::warn!("namespace {levels:?} is left out, because a call would split it at the dot");
                } else if databases.insert(levels.join(".")) {
                    queries.push(format!("parent={}&", routes.namespace(levels)));
                }
            }
        }
        Ok(databases)
    }

    async fn load_reply(&self, name: &TableName) -> Result<Option<Value>> {
        // With only the snapshots that refs name, the files of all others would look unused.
        match self.client.get(&format!("{}?snapshots=all", self.routes(LOAD_TABLE).await?.table(name))).await {
            Ok(reply) => Ok(Some(reply)),
            Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    fn metadata(&self, mut reply: Value) -> Result<Metadata> {
        let file = reply.get("metadata-location").and_then(Value::as_str).map(str::to_owned);
        match file.zip(reply.get_mut("metadata").map(Value::take)) {
            Some((file, metadata)) => Metadata::from_json(file, metadata),
            None => Err(self.client.misspoke("it lacks the table's metadata or the location of that")),
        }
    }
}

/// Servers up to Iceberg 1.8 refuse a `remove-snapshots` with several ids, and nothing tells a server's version.
fn one_snapshot_each(update: &Value) -> Vec<Value> {
    match update["snapshot-ids"].as_array().filter(|_| update["action"] == "remove-snapshots") {
        Some(ids) => ids.iter().map(|id| json!({"action": update["action"], "snapshot-ids": [id]})).collect(),
        None => vec![update.clone()],
    }
}

#[async_trait]
impl Registry for Rest {
    async fn names(&self, wanted: Option<&str>) -> Result<Vec<TableName>> {
        let routes = self.routes(LIST_TABLES).await?;
        let databases = match wanted {
            Some(database) => [database.to_owned()].into(),
            None => self.databases().await?,
        };
        let mut names = Vec::new();
        for database in databases {
            match self.pages::<Identifier>(&format!("{}?", routes.tables(&database)), "identifiers").await {
                Ok(tables) => names.extend(tables.iter().filter_map(|table| listed_name(&database, &table.name))),
                Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) if wanted.is_some() => {
                    return Err(no_such_database(&database));
                }
                // It was dropped after it was listed.
                Err(failure) if failure.lacks(NO_NAMESPACE) => {}
                Err(failure) => return Err(failure.error),
            }
        }
        Ok(names)
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        self.load_reply(name).await?.map(|reply| self.metadata(reply)).transpose()
    }

    async fn storage(&self, name: &TableName, location: &Location, own: &Storage) -> Result<Storage> {
        if !self.remote_signing && !self.vended_credentials.unwrap_or_else(|| own.lacks_credentials_for(location)) {
            return Ok(own.clone());
        }
        let access: &[&str] = match (self.remote_signing, self.vended_credentials) {
            (true, _) => &["remote-signing"],
            (false, Some(_)) => &["vended-credentials"],
            (false, None) => &["vended-credentials", "remote-signing"],
        };
        let routes = self.routes(LOAD_TABLE).await?;
        let (client, home) = (self.client.clone(), self.home.clone());
        let vendor = TableVendor {
            client,
            home,
            base: routes.base.clone(),
            table: routes.table(name),
            access: access.join(","),
            renewal: OnceCell::new(),
        };
        let is_required = self.remote_signing || self.vended_credentials.is_some();
        match own.vended_by(Arc::new(vendor)).await {
            Ok(vended) => vended.check_granted(location, is_required).map(|()| vended),
            // Some listings read no file.
            Err(error) if !is_required && error.kind != ErrorKind::Unavailable => {
                tracing::warn!(%error, "the catalog hands out no credentials for {name}");
                Ok(own.clone())
            }
            Err(error) => Err(error),
        }
    }

    async fn check_writable(&self) -> Result<()> {
        self.routes(UPDATE_TABLE).await.map(drop)
    }

    async fn commit(&self, name: &TableName, _base: &Metadata, change: &Change) -> Result<CommitOutcome> {
        let updates = serde_json::to_value(&change.updates).map_err(|error| Error::internal(error.to_string()))?;
        let body = json!({
            "identifier": {"namespace": name.database.split('.').collect::<Vec<_>>(), "name": name.table},
            "requirements": serde_json::to_value(&change.requirements).map_err(|error| Error::internal(error.to_string()))?,
            "updates": updates.as_array().into_iter().flatten().flat_map(one_snapshot_each).collect::<Value>(),
        });
        match self.client.post(&self.routes(UPDATE_TABLE).await?.table(name), &body).await {
            Ok(reply) => {
                Ok(self.metadata(reply).map_or_else(CommitOutcome::Unknown, |next| CommitOutcome::Landed(next.into())))
            }
            Err(Failure { error, in_doubt: true, .. }) => Ok(CommitOutcome::Unknown(error)),
            Err(Failure { status: Some(StatusCode::CONFLICT), .. }) => Ok(CommitOutcome::Conflict),
            Err(failure) => Err(failure.error),
        }
    }
}

#[async_trait]
impl ViewServer for Rest {
    fn is_at(&self, uri: &str, warehouse: &str) -> bool {
        self.warehouse == warehouse && Home::new(uri, &[]).is_ok_and(|named| named.to_string() == self.home.to_string())
    }

    async fn load(&self, database: &str, table: &str) -> Result<Option<Value>> {
        Ok(self.load_reply(&TableName::new(database, table)?).await?.map(|reply| reply["metadata"].clone()))
    }

    async fn update(&self, database: &str, table: &str, commit: Value) -> Result<()> {
        let url = self.routes(UPDATE_TABLE).await?.table(&TableName::new(database, table)?);
        match self.client.post(&url, &commit).await {
            Err(failure) if failure.status != Some(StatusCode::CONFLICT) => Err(failure.error),
            _ => Ok(()),
        }
    }
}
