//! Builds the client of a store.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};
use object_store::{
    ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key},
    azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder},
    gcp::GoogleCloudStorageBuilder,
};

use super::{
    AwsIdentity, StoreId, StoreKind, disk::Disk, external_account::ExternalAccount, failure::unusable, hdfs::Hdfs,
    remote_signing::RemoteSigning, resend::ResendAfterReset, settings::CloudSettings, vended::Loan,
};
use crate::{Error, Result};

pub(super) const FORBID_OVERWRITE: &str = "x-oss-forbid-overwrite";

type Client = Result<Arc<dyn ObjectStore>>;

/// `never_overwrites` is for OSS alone.
pub(super) fn connect(
    settings: &CloudSettings,
    store: &StoreId,
    loan: Option<&Arc<Loan>>,
    never_overwrites: bool,
) -> Client {
    let name = store.authority.as_str();
    match store.kind() {
        StoreKind::Disk => Ok(Arc::new(Disk::default())),
        StoreKind::Hdfs => Ok(Arc::new(Hdfs::connect(name, settings.hadoop_directory())?)),
        StoreKind::S3 => s3(settings, name, loan, AmazonS3Builder::new(), Ok),
        StoreKind::Oss => oss(settings, name.trim_start_matches("oss://"), loan, never_overwrites),
        StoreKind::Gcs => gcs(settings, name, loan),
        StoreKind::Azure => azure(settings, name, loan),
    }
}

fn retry() -> RetryConfig {
    RetryConfig { retry_timeout: Duration::from_secs(60), ..RetryConfig::default() }
}

fn s3(
    settings: &CloudSettings,
    bucket: &str,
    loan: Option<&Arc<Loan>>,
    builder: AmazonS3Builder,
    adjust: impl FnOnce(AmazonS3Builder) -> Result<AmazonS3Builder>,
) -> Client {
    let settings = settings.with_profiles()?;
    let builder =
        settings.s3(bucket)?.0.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let builder = adjust(builder.with_bucket_name(bucket).with_retry(retry()).with_http_connector(ResendAfterReset))?;
    let builder = match loan {
        Some(loan) if loan.first.signs_remotely() => {
            let region = builder.get_config_value(&S3Key::Region).unwrap_or_else(|| "us-east-1".to_owned());
            builder.with_skip_signature(true).with_http_connector(RemoteSigning { loan: loan.clone(), region })
        }
        Some(loan) => builder.with_skip_signature(false).with_credentials(loan.for_s3()),
        None if settings.assumed_role().is_some() => builder.with_credentials(AwsIdentity::of(&settings)?.credentials),
        None => builder,
    };
    Ok(Arc::new(builder.build().map_err(|error| unusable(bucket, &error))?))
}

/// A location comes from a table's metadata, and must not lead a signed request to another host.
fn check_host(name: &str) -> Result<()> {
    match name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_@$".contains(c)) && name.matches('@').count() < 2 {
        true => Ok(()),
        false => Err(Error::invalid(format!("{name:?} is not the name of a bucket or a container"))),
    }
}

/// `name` is a bucket, which its endpoint may follow.
fn oss(settings: &CloudSettings, name: &str, loan: Option<&Arc<Loan>>, never_overwrites: bool) -> Client {
    const DOMAIN: &str = ".aliyuncs.com";
    check_host(name)?;
    let (bucket, host) = name.split_once('.').filter(|_| name.ends_with(DOMAIN)).unwrap_or((name, ""));
    let header =
        never_overwrites.then(|| (HeaderName::from_static(FORBID_OVERWRITE), HeaderValue::from_static("true")));
    let options = ClientOptions::new().with_default_headers(HeaderMap::from_iter(header));
    s3(settings, bucket, loan, AmazonS3Builder::new().with_client_options(options), |builder| {
        let endpoint = builder.get_config_value(&S3Key::S3Endpoint).or(builder.get_config_value(&S3Key::Endpoint));
        let endpoint = endpoint
            .or((host.starts_with("oss-") && host.matches('.').count() == 2).then(|| host.to_owned()))
            .ok_or_else(|| {
                Error::invalid("OSS needs its endpoint")
                    .advise("Set aws_endpoint in the catalog's `storage`, as https://oss-cn-hangzhou.aliyuncs.com")
            })?;
        let (scheme, host) = endpoint.trim_end_matches('/').split_once("://").unwrap_or(("https", &endpoint));
        if !host.ends_with(DOMAIN) {
            return Ok(builder);
        }
        // OSS itself takes a bucket only as a part of the host.
        let endpoint = format!("{scheme}://{bucket}.{}", host.strip_prefix(&format!("{bucket}.")).unwrap_or(host));
        Ok(builder.with_config(S3Key::S3Endpoint, endpoint).with_virtual_hosted_style_request(true))
    })
}

fn gcs(settings: &CloudSettings, bucket: &str, loan: Option<&Arc<Loan>>) -> Client {
    let (mut keys, mut builder) = (settings.gcs()?, GoogleCloudStorageBuilder::new());
    let external = ExternalAccount::take_from(&mut keys, loan.is_some(), settings.allows_ambient())?
        .map(ExternalAccount::provider);
    if let Some(credentials) = loan.map(Loan::for_gcs).or(external) {
        builder = builder.with_credentials(credentials);
    }
    let builder = keys.0.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let builder = builder.with_bucket_name(bucket).with_retry(retry()).with_http_connector(ResendAfterReset);
    Ok(Arc::new(builder.build().map_err(|error| unusable(bucket, &error))?))
}

/// `name` is `container` or `container@account.host`.
fn azure(settings: &CloudSettings, name: &str, loan: Option<&Arc<Loan>>) -> Client {
    const SOVEREIGN: [&str; 2] = ["core.chinacloudapi.cn", "core.usgovcloudapi.net"];
    check_host(name)?;
    let keys = settings.azure(name)?;
    let has_endpoint = keys.0.iter().any(|(key, _)| *key == AzureKey::Endpoint);
    let mut builder =
        keys.0.into_iter().fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    let (container, host) = name.split_once('@').unwrap_or((name, ""));
    builder = match host.splitn(3, '.').collect::<Vec<_>>()[..] {
        [""] => builder.with_url(format!("az://{name}")),
        [account, "dfs" | "blob", domain] if has_endpoint || SOVEREIGN.contains(&domain) => {
            let builder = builder.with_account(account).with_container_name(container);
            if has_endpoint { builder } else { builder.with_endpoint(format!("https://{account}.blob.{domain}")) }
        }
        _ => builder.with_url(format!("abfss://{name}")),
    };
    if let Some(loan) = loan {
        builder = builder.with_credentials(loan.for_azure(host));
    }
    let builder = builder.with_retry(retry()).with_http_connector(ResendAfterReset);
    Ok(Arc::new(builder.build().map_err(|error| unusable(name, &error))?))
}
