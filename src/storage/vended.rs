//! Storage credentials that a catalog's server hands out for one table.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use async_trait::async_trait;
use object_store::{aws::AwsCredential, azure::AzureCredential, gcp::GcpCredential};
use reqwest::Url;
use serde_json::Value;

use super::{
    Location, StoreKind,
    renewed::{Expiring, Provider, as_header, no_credentials, renewed},
    settings::Keys,
};
use crate::{Result, config::Secret};

/// The server, as it speaks for one table.
#[async_trait]
pub(crate) trait Vendor: Debug + Send + Sync {
    async fn grants(&self) -> Result<Vec<Grant>>;

    /// Has the server sign a request to S3, as Iceberg's signer API describes both.
    async fn sign(&self, _grant: &Grant, _request: Value) -> Result<Value> {
        Err(no_credentials("the catalog signs no requests"))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Grant {
    /// A location, or less: then it is for every file.
    pub prefix: String,
    /// Under the names of Iceberg's `FileIO` properties.
    pub keys: BTreeMap<String, Secret>,
}

impl Grant {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.keys.get(key).map(|value| value.0.as_str())
    }

    pub(super) fn signs_remotely(&self) -> bool {
        let is_on = self.get("s3.remote-signing-enabled").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        is_on && self.aws().is_none()
    }

    fn millis(&self, key: &str) -> Option<i64> {
        self.get(key)?.parse().ok()
    }

    fn aws(&self) -> Option<Expiring<AwsCredential>> {
        let credential = AwsCredential {
            key_id: as_header(self.get("s3.access-key-id")?)?,
            secret_key: self.get("s3.secret-access-key")?.to_owned(),
            token: self.get("s3.session-token").and_then(as_header),
        };
        Some((credential, self.millis("s3.session-token-expires-at-ms")))
    }

    fn google(&self) -> Option<Expiring<GcpCredential>> {
        Some((
            GcpCredential { bearer: as_header(self.get("gcs.oauth2.token")?)? },
            self.millis("gcs.oauth2.token-expires-at"),
        ))
    }

    /// Servers name the account by its host or by its first label.
    fn azure(&self, host: &str) -> Option<Expiring<AzureCredential>> {
        let signature = |account: &str| {
            let query = self.get(&format!("adls.sas-token.{account}"))?.trim_start_matches('?');
            let pairs =
                Url::parse(&format!("sas:?{}", query.replace('+', "%2B"))).ok()?.query_pairs().into_owned().collect();
            Some((AzureCredential::SASToken(pairs), self.millis(&format!("adls.sas-token-expires-at-ms.{account}"))))
        };
        signature(host).or_else(|| signature(host.split('.').next()?))
    }

    pub(super) fn serves(&self, file: &Location) -> bool {
        match file.store().kind() {
            StoreKind::S3 | StoreKind::Oss => self.aws().is_some() || self.signs_remotely(),
            StoreKind::Gcs => self.google().is_some(),
            StoreKind::Azure => {
                file.store().authority.split_once('@').is_some_and(|(_, host)| self.azure(host).is_some())
            }
            StoreKind::Disk | StoreKind::Hdfs => false,
        }
    }

    /// Where the server says that the store is.
    pub(super) fn place(&self) -> Keys {
        let endpoint = self.get("s3.endpoint").or(self.get("gcs.service.host"));
        let keys = [
            ("aws_endpoint", self.get("s3.endpoint")),
            ("aws_region", self.get("client.region").or(self.get("s3.region"))),
            ("google_base_url", self.get("gcs.service.host")),
            ("allow_http", endpoint.is_some_and(|url| url.starts_with("http://")).then_some("true")),
        ];
        keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), Secret(value?.to_owned())))).collect()
    }
}

/// One grant, and the way to its successors.
#[derive(Debug)]
pub(super) struct Loan {
    pub vendor: Arc<dyn Vendor>,
    pub first: Grant,
}

impl Loan {
    pub(super) fn for_s3(self: &Arc<Self>) -> Provider<AwsCredential> {
        self.provider(Grant::aws)
    }

    pub(super) fn for_gcs(self: &Arc<Self>) -> Provider<GcpCredential> {
        self.provider(Grant::google)
    }

    pub(super) fn for_azure(self: &Arc<Self>, host: &str) -> Provider<AzureCredential> {
        let host = host.to_owned();
        self.provider(move |grant| grant.azure(&host))
    }

    fn provider<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        read: impl Fn(&Grant) -> Option<Expiring<T>> + Clone + Send + Sync + 'static,
    ) -> Provider<T> {
        let loan = self.clone();
        renewed(read(&self.first), move || {
            let (loan, read) = (loan.clone(), read.clone());
            async move {
                let mut grants = loan.vendor.grants().await?;
                grants.sort_by_key(|grant| grant.prefix != loan.first.prefix);
                grants
                    .iter()
                    .find_map(read)
                    .ok_or_else(|| no_credentials("the catalog no longer hands out credentials"))
            }
        })
    }
}
