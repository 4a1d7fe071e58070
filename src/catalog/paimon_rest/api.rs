//! The routes of a Paimon REST server, and its pages.

use std::collections::BTreeSet;

use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    Result,
    catalog::http::{Client, Failure, plain_url},
    config::RestSettings,
    storage::Storage,
};

const PAGE_SIZE: &str = "500";

#[derive(Debug)]
pub(super) struct Api {
    pub client: Client,
    base: String,
    warehouse: String,
    config: OnceCell<Config>,
}

#[derive(Debug)]
pub(super) struct Config {
    /// Their URL.
    pub databases: String,
    pub has_data_tokens: bool,
}

/// The server decodes paths and queries as Java decodes a form, and DLF signs them so spelt.
pub(super) fn encoded(text: &str) -> String {
    let url = Url::parse_with_params("form:", [(text, "")]).ok();
    url.as_ref().and_then(|url| url.query()?.strip_suffix('=')).unwrap_or_default().to_owned()
}

impl Api {
    pub(super) fn new(settings: &RestSettings, storage: &Storage) -> Result<Self> {
        let base = plain_url("uri", &settings.uri.0)?.as_str().trim_end_matches('/').to_owned();
        let client = Client::new(format!("the REST catalog at {base}"), &base, &settings.http, storage)?;
        Ok(Self { client, base, warehouse: settings.warehouse.clone(), config: OnceCell::new() })
    }

    pub(super) async fn config(&self) -> Result<&Config> {
        let fetch = || async {
            let query = if self.warehouse.is_empty() {
                String::new()
            } else {
                format!("?warehouse={}", encoded(&self.warehouse))
            };
            let reply = self.client.get(&format!("{}/v1/config{query}", self.base)).await.map_err(|failure| {
                match failure.status {
                    Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) => {
                        failure.error.advise("Check `uri`, which ends before /v1, and `warehouse`")
                    }
                    _ => failure.error,
                }
            })?;
            let setting = |key: &str| reply["overrides"][key].as_str().or(reply["defaults"][key].as_str());
            let prefix = setting("prefix").map(|prefix| format!("{}/", encoded(prefix))).unwrap_or_default();
            let has_data_tokens = setting("data-token.enabled").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
            Ok(Config { databases: format!("{}/v1/{prefix}databases", self.base), has_data_tokens })
        };
        self.config.get_or_try_init(fetch).await
    }

    pub(super) async fn tables(&self, database: &str) -> Result<String> {
        Ok(format!("{}/{}/tables", self.config().await?.databases, encoded(database)))
    }

    pub(super) async fn table(&self, database: &str, table: &str) -> Result<String> {
        Ok(format!("{}/{}", self.tables(database).await?, encoded(table)))
    }

    /// The names under `key` on every page.
    pub(super) async fn names(&self, url: &str, key: &str) -> Result<Vec<String>, Failure> {
        let (mut names, mut token, mut seen) = (Vec::new(), String::new(), BTreeSet::new());
        loop {
            let page = self.client.get(&format!("{url}?maxResults={PAGE_SIZE}{token}")).await?;
            names.extend(
                Option::<Vec<String>>::deserialize(&page[key])
                    .map_err(|error| self.client.misspoke(error))?
                    .unwrap_or_default(),
            );
            match page.get("nextPageToken").and_then(Value::as_str).filter(|next| !next.is_empty()) {
                None => return Ok(names),
                Some(next) if seen.insert(next.to_owned()) => token = format!("&pageToken={}", encoded(next)),
                Some(_) => return Err(self.client.misspoke("its pages go round in a circle").into()),
            }
        }
    }
}
