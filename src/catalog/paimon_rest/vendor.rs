//! The data token of one table: options of Paimon's file systems, for a limited time.

use std::sync::Arc;

use async_trait::async_trait;

use super::api::Api;
use crate::{
    Result,
    config::Secret,
    storage::{Grant, Vendor},
};

/// What a [`Grant`] calls a setting, and what Paimon's OSS and S3 file systems do.
const NAMES: [(&str, [&str; 4]); 5] = [
    ("s3.access-key-id", ["fs.oss.accessKeyId", "s3.access-key", "s3.access.key", "fs.s3a.access.key"]),
    ("s3.secret-access-key", ["fs.oss.accessKeySecret", "s3.secret-key", "s3.secret.key", "fs.s3a.secret.key"]),
    ("s3.session-token", ["fs.oss.securityToken", "s3.session-token", "s3.session.token", "fs.s3a.session.token"]),
    ("s3.endpoint", ["fs.oss.endpoint", "s3.endpoint", "s3a.endpoint", "fs.s3a.endpoint"]),
    ("client.region", ["fs.oss.region", "s3.region", "s3.endpoint.region", "fs.s3a.endpoint.region"]),
];

#[derive(Debug)]
pub(super) struct DataTokens {
    pub api: Arc<Api>,
    pub url: String,
}

#[async_trait]
impl Vendor for DataTokens {
    async fn grants(&self) -> Result<Vec<Grant>> {
        let reply =
            self.api.client.get(&self.url).await.map_err(|failure| failure.error.at("cannot get a data token"))?;
        let setting = |(key, names): &(&str, [&str; 4])| {
            let value = names.iter().find_map(|name| reply["token"][name].as_str())?;
            let scheme = if *key == "s3.endpoint" && !value.contains("://") { "https://" } else { "" };
            Some(((*key).to_owned(), Secret(format!("{scheme}{value}"))))
        };
        let end = reply["expiresAtMillis"]
            .as_i64()
            .map(|end| ("s3.session-token-expires-at-ms".to_owned(), Secret(end.to_string())));
        Ok(vec![Grant { prefix: String::new(), keys: NAMES.iter().filter_map(setting).chain(end).collect() }])
    }
}
