//! A table whose commits and rollbacks the server makes.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::api::{Api, encoded};
use crate::{
    Error, Result,
    catalog::{TableName, http::Failure},
    paimon::{
        Commit, FileCatalog, MAIN_BRANCH, NewSnapshot, PaimonCatalog, RollbackTarget, ServedHistory, TableMetastore,
        format::{options::Options, snapshot::Snapshot},
    },
    storage::{FileInfo, Location},
};

#[derive(Debug)]
pub(super) struct ServedTable {
    pub api: Arc<Api>,
    pub name: TableName,
    /// Tells it from a later table of its name.
    pub id: Option<String>,
    pub schema: (i64, Options),
    /// Every call first checks that they hold the server's history.
    pub files: FileCatalog,
}

/// For routes whose success has no body.
fn without_reply(outcome: Result<Value, Failure>) -> Result<(), Failure> {
    match outcome {
        Err(failure) if !failure.status.is_some_and(|status| status.is_success()) => Err(failure),
        _ => Ok(()),
    }
}

impl ServedTable {
    async fn url(&self, branch: &str, route: &str) -> Result<String> {
        let table = if branch == MAIN_BRANCH {
            self.name.table.clone()
        } else {
            format!("{}$branch_{branch}", self.name.table)
        };
        Ok(format!("{}/{route}", self.api.table(&self.name.database, &table).await?))
    }

    /// A server or a proxy that tries twice can lose to its own first attempt, and then the commit's files are live.
    async fn after_refusal(&self, branch: &str, ours: &Snapshot) -> Result<Commit> {
        let winner = match ServedHistory::latest(self, branch).await? {
            Some(latest) if latest.id > ours.id => {
                let lags = || Error::conflict(format!("the server is past snapshot {}, which the files lack", ours.id));
                Some(self.files.read(branch, ours.id).await?.ok_or_else(lags)?)
            }
            latest => latest,
        };
        Ok(if winner.is_some_and(|winner| winner.is_same_commit(ours)) { Commit::Landed(None) } else { Commit::Lost })
    }

    /// A server that has no such list leaves them to the files, as Java's client assumes.
    async fn names(&self, branch: &str, route: &str) -> Result<Vec<String>> {
        match self.api.names(&self.url(branch, route).await?, route).await {
            Err(Failure { status: Some(StatusCode::NOT_IMPLEMENTED), .. }) => Ok(Vec::new()),
            names => names.map_err(|failure| failure.error),
        }
    }
}

#[async_trait]
impl PaimonCatalog for ServedTable {
    async fn latest(&self, branch: &str) -> Result<Option<(i64, FileInfo)>> {
        self.files.latest(branch).await
    }

    async fn commit(&self, branch: &str, new: NewSnapshot<'_>) -> Result<Commit> {
        let snapshot: Value =
            serde_json::from_slice(&new.snapshot.json).map_err(|error| Error::internal(error.to_string()))?;
        let base = new.parent.and_then(|parent| parent.uuid.as_ref());
        let body =
            json!({"tableId": self.id, "baseSnapshotUuid": base, "snapshot": snapshot, "statistics": new.statistics});
        match self.api.client.post(&self.url(branch, "commit").await?, &body).await {
            Ok(reply) => Ok(match reply["success"].as_bool() {
                Some(true) => Commit::Landed(None),
                Some(false) => self.after_refusal(branch, new.snapshot).await.unwrap_or_else(Commit::Unknown),
                None => Commit::Unknown(self.api.client.misspoke("it lacks `success`")),
            }),
            Err(Failure { error, in_doubt: true, .. }) => Ok(match ServedHistory::latest(self, branch).await {
                Ok(Some(latest)) if latest.is_same_commit(new.snapshot) => Commit::Landed(None),
                _ => Commit::Unknown(error),
            }),
            Err(failure) => Err(failure.error),
        }
    }

    async fn roll_back(&self, branch: &str, to: RollbackTarget<'_>) -> Result<()> {
        let instant = match to.tag.filter(|_| to.becomes_earliest) {
            Some(tag) => json!({"type": "tag", "tagName": tag}),
            None => json!({"type": "snapshot", "snapshotId": to.snapshot.id}),
        };
        let from = to.withdrawn.iter().map(|snapshot| snapshot.id).max();
        if from.is_some() || to.is_new {
            // Paimon's server heeds `fromSnapshot` only with a snapshot, and not with a tag.
            if ServedHistory::latest(self, branch).await?.is_some_and(|latest| Some(latest.id) > from) {
                return Err(Error::conflict("a writer committed during the rollback, so nothing was changed"));
            }
            let body = json!({"instant": instant, "fromSnapshot": from});
            without_reply(self.api.client.post(&self.url(branch, "rollback").await?, &body).await)
                .map_err(|failure| failure.error)?;
        }
        match ServedHistory::latest(self, branch).await? {
            Some(latest) if latest.is_same_commit(to.snapshot) => Ok(()),
            _ => Err(Error::conflict(
                "after the rollback, the server has another snapshot as the latest; stop the writer",
            )),
        }
    }

    async fn neighbours(&self) -> Result<Vec<Location>> {
        self.files.neighbours().await
    }
}

impl TableMetastore for ServedTable {
    fn excludes_writers(&self) -> bool {
        true
    }

    fn history(&self) -> Option<&dyn ServedHistory> {
        Some(self)
    }
}

#[async_trait]
impl ServedHistory for ServedTable {
    fn schema(&self) -> (i64, &Options) {
        (self.schema.0, &self.schema.1)
    }

    async fn latest(&self, branch: &str) -> Result<Option<Snapshot>> {
        match self.api.client.get(&self.url(branch, "snapshot").await?).await {
            Ok(reply) if reply["snapshot"].is_null() => Ok(None),
            Ok(reply) => Snapshot::decode(reply["snapshot"]["snapshot"].to_string().into())
                .map(Some)
                .map_err(|error| error.at("the server's latest snapshot")),
            Err(failure) if failure.lacks("SNAPSHOT") => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    async fn branches(&self) -> Result<Vec<String>> {
        self.names(MAIN_BRANCH, "branches").await
    }

    async fn tags(&self, branch: &str) -> Result<Vec<String>> {
        self.names(branch, "tags").await
    }

    async fn drop_branch(&self, branch: &str) -> Result<()> {
        let url = self.url(MAIN_BRANCH, &format!("branches/{}", encoded(branch))).await?;
        match without_reply(self.api.client.send(|http| http.delete(&url), true).await) {
            Err(failure) if !failure.lacks("BRANCH") => Err(failure.error),
            _ => Ok(()),
        }
    }
}
