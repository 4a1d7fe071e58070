//! Builds the client of a store.

use std::{sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder,
};

use super::{Backend, StoreId, disk::Disk, redact::redacted, resend::ResendAfterReset, settings::CloudSettings};
use crate::{Error, Result};

pub(super) fn connect(settings: &CloudSettings, store: &StoreId) -> Result<Arc<dyn ObjectStore>> {
    let authority = &store.authority;
    let retry = RetryConfig { retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let unusable = |error| Error::invalid(format!("cannot set up storage for {authority}: {}", redacted(&error)));
    Ok(match store.backend {
        Backend::S3 => {
            let keys = settings.s3(authority)?.0.into_iter();
            let builder = keys.fold(AmazonS3Builder::new(), |b, (k, v)| b.with_config(k, v));
            let builder = builder.with_bucket_name(authority).with_retry(retry);
            Arc::new(builder.with_http_connector(ResendAfterReset).build().map_err(unusable)?)
        }
        Backend::Gcs => {
            let keys = settings.gcs()?.0.into_iter();
            let builder = keys.fold(GoogleCloudStorageBuilder::new(), |b, (k, v)| b.with_config(k, v));
            let builder = builder.with_bucket_name(authority).with_retry(retry);
            Arc::new(builder.with_http_connector(ResendAfterReset).build().map_err(unusable)?)
        }
        Backend::Azure => {
            let keys = settings.azure(authority)?.0.into_iter();
            let builder = keys.fold(MicrosoftAzureBuilder::new(), |b, (k, v)| b.with_config(k, v));
            let scheme = if authority.contains('@') { "abfss" } else { "az" };
            let builder = builder.with_url(format!("{scheme}://{authority}")).with_retry(retry);
            Arc::new(builder.with_http_connector(ResendAfterReset).build().map_err(unusable)?)
        }
        Backend::Local => Arc::new(Disk::default()),
    })
}
