//! Builds the clients for S3, GCS and Azure from a catalog's settings and the usual variables.

use std::{collections::BTreeMap, str::FromStr, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key},
    azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GcsKey},
};

use super::{Backend, StoreId, resend::ResendAfterReset};
use crate::{Error, Result, config::Secret, error::reason};

#[derive(Debug, Clone, Default)]
pub(crate) struct CloudSettings {
    pub keys: BTreeMap<String, Secret>,
    pub ambient_credentials: bool,
}

impl CloudSettings {
    /// A key that no client knows would be ignored, and the client would look for credentials elsewhere.
    pub(crate) fn validate(&self) -> Result<()> {
        let known = |key: &str| {
            key.parse::<S3Key>().is_ok() || key.parse::<GcsKey>().is_ok() || key.parse::<AzureKey>().is_ok()
        };
        match self.keys.keys().find(|key| !known(&key.to_ascii_lowercase())) {
            Some(key) => Err(Error::invalid(format!(
                "unknown storage key {key:?}; keys are those of object_store, such as aws_access_key_id or aws_endpoint"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn connect(&self, store: &StoreId) -> Result<Arc<dyn ObjectStore>> {
        let authority = &store.authority;
        let retry = RetryConfig { retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let unusable = |error| Error::invalid(format!("cannot set up storage for {authority}: {error}"));
        Ok(match store.backend {
            Backend::S3 => {
                let credentials = [S3Key::AccessKeyId, S3Key::SecretAccessKey, S3Key::Token];
                let settings = self.settings::<S3Key>("AWS_", &credentials);
                self.require(&settings, &[S3Key::AccessKeyId], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
                let builder = settings.into_iter().fold(AmazonS3Builder::new(), |b, (k, v)| b.with_config(k, v));
                Arc::new(
                    builder
                        .with_bucket_name(authority)
                        .with_retry(retry)
                        .with_http_connector(ResendAfterReset)
                        .build()
                        .map_err(unusable)?,
                )
            }
            Backend::Gcs => {
                let credentials = [GcsKey::ServiceAccount, GcsKey::ServiceAccountKey, GcsKey::ApplicationCredentials];
                let settings = self.settings::<GcsKey>("GOOGLE_", &credentials);
                self.require(&settings, &credentials, "GOOGLE_SERVICE_ACCOUNT")?;
                let builder =
                    settings.into_iter().fold(GoogleCloudStorageBuilder::new(), |b, (k, v)| b.with_config(k, v));
                Arc::new(
                    builder
                        .with_bucket_name(authority)
                        .with_retry(retry)
                        .with_http_connector(ResendAfterReset)
                        .build()
                        .map_err(unusable)?,
                )
            }
            Backend::Azure => {
                let credentials = [AzureKey::AccessKey, AzureKey::SasKey, AzureKey::Token, AzureKey::ClientSecret];
                let settings = self.settings::<AzureKey>("AZURE_", &credentials);
                self.require(&settings, &credentials, "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY")?;
                let has = |wanted| settings.iter().any(|(key, _)| *key == wanted);
                if has(AzureKey::ClientSecret) {
                    // With half a service principal the client would turn to the machine's identity.
                    self.require(&settings, &[AzureKey::ClientId], "AZURE_CLIENT_ID")?;
                    self.require(&settings, &[AzureKey::AuthorityId], "AZURE_TENANT_ID")?;
                }
                let builder = settings.into_iter().fold(MicrosoftAzureBuilder::new(), |b, (k, v)| b.with_config(k, v));
                let scheme = if authority.contains('@') { "abfss" } else { "az" };
                Arc::new(
                    builder
                        .with_url(format!("{scheme}://{authority}"))
                        .with_retry(retry)
                        .with_http_connector(ResendAfterReset)
                        .build()
                        .map_err(unusable)?,
                )
            }
            Backend::Local => Arc::new(super::disk::Disk::default()),
        })
    }

    /// The environment's settings, then the catalog's. Credentials come whole from one or the other.
    fn settings<K: FromStr + PartialEq>(&self, prefix: &str, credentials: &[K]) -> Vec<(K, String)> {
        let parse = |key: &str, value: &str| Some((key.to_ascii_lowercase().parse::<K>().ok()?, value.to_owned()));
        let own: Vec<_> = self.keys.iter().filter_map(|(key, value)| parse(key, &value.0)).collect();
        let has_own_credentials = own.iter().any(|(key, _)| credentials.contains(key));
        std::env::vars_os()
            .filter_map(|(key, value)| parse(key.to_str().filter(|key| key.starts_with(prefix))?, value.to_str()?))
            .filter(|(key, _)| !(has_own_credentials && credentials.contains(key)))
            .chain(own)
            .collect()
    }

    fn require<K: PartialEq>(&self, settings: &[(K, String)], any_of: &[K], variables: &str) -> Result<()> {
        if self.ambient_credentials || settings.iter().any(|(key, _)| any_of.contains(key)) {
            return Ok(());
        }
        Err(Error::precondition(
            reason::NO_CREDENTIALS,
            format!(
                "no storage credentials; set {variables}, put them in the catalog's `storage` settings, \
                 or set `ambient_credentials = true` there to use the machine's identity"
            ),
        ))
    }
}
