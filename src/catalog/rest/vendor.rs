//! The storage credentials and the signatures that an Iceberg REST server gives for one table.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::routes::Home;
use crate::{
    Error, Result,
    catalog::http::Client,
    config::Secret,
    error::reason,
    storage::{Grant, Vendor},
};

#[derive(Debug)]
pub(super) struct TableVendor {
    pub client: Arc<Client>,
    pub home: Arc<Home>,
    /// The server's URL, and the table's.
    pub base: String,
    pub table: String,
    /// The kinds of access that we ask for.
    pub access: String,
    /// The endpoint for new credentials, if the table names one, and the settings that came with the table.
    pub renewal: OnceCell<(String, BTreeMap<String, Secret>)>,
}

fn keys(config: &Value) -> BTreeMap<String, Secret> {
    let entries = config.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), Secret(value.as_str()?.to_owned())))).collect()
}

/// Each of `storage-credentials` over the table's settings.
fn listed(reply: &Value, settings: &BTreeMap<String, Secret>) -> Vec<Grant> {
    let grant = |credential: &Value| Grant {
        prefix: credential["prefix"].as_str().unwrap_or_default().to_owned(),
        keys: settings.clone().into_iter().chain(keys(&credential["config"])).collect(),
    };
    reply["storage-credentials"].as_array().into_iter().flatten().map(grant).collect()
}

impl TableVendor {
    /// Our token goes along, so the rules for the server's own `uri` hold here too.
    fn resolve(&self, base: &str, endpoint: &str) -> Result<String> {
        let url = match endpoint.contains("://") {
            true => endpoint.to_owned(),
            false => format!("{}/{}", base.trim_end_matches('/'), endpoint.trim_start_matches('/')),
        };
        let refused =
            |why| Error::precondition(reason::CATALOG_REFUSED, format!("the endpoint that the catalog names {why}"));
        self.home.follow(&url).map(String::from).map_err(refused)
    }

    async fn get(&self, url: &str) -> Result<Value> {
        let reply =
            self.client.send(|http| http.get(url).header("X-Iceberg-Access-Delegation", &self.access), true).await;
        reply.map_err(|failure| failure.error.at("cannot get storage credentials"))
    }
}

#[async_trait]
impl Vendor for TableVendor {
    async fn grants(&self) -> Result<Vec<Grant>> {
        if let Some((endpoint, settings)) = self.renewal.get() {
            return Ok(listed(&self.get(endpoint).await?, settings));
        }
        let reply = self.get(&format!("{}?snapshots=refs", self.table)).await?;
        let table = Grant { prefix: String::new(), keys: keys(&reply["config"]) };
        let endpoint =
            table.get("client.refresh-credentials-endpoint").and_then(|at| self.resolve(&self.base, at).ok());
        if let Some(endpoint) = endpoint {
            let _ = self.renewal.set((endpoint, table.keys.clone()));
        }
        Ok(listed(&reply, &table.keys).into_iter().chain([table]).collect())
    }

    async fn sign(&self, grant: &Grant, request: Value) -> Result<Value> {
        let setting = |name: &str| grant.get(&format!("signer.{name}")).or(grant.get(&format!("s3.signer.{name}")));
        let url = match (setting("uri"), setting("endpoint")) {
            (None, None) => format!("{}/sign", self.table),
            (base, endpoint) => self.resolve(base.unwrap_or(&self.base), endpoint.unwrap_or("v1/aws/s3/sign"))?,
        };
        self.client.send(|http| http.post(&url).json(&request), true).await.map_err(|failure| failure.error)
    }
}
