//! Who we are to AWS, for the services beside S3: STS, Glue, and REST catalogs that take signatures.

use object_store::{
    ClientConfigKey,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsAuthorizer, AwsCredential},
    client::HttpRequestBody,
};
use reqwest::{Request, RequestBuilder};
use serde::Deserialize;

use super::{
    failure::unusable,
    redact::redacted,
    renewed::{Expiring, Provider, as_header, ask, http_client, no_credentials, renewed},
    settings::{CloudSettings, Role},
};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct AwsIdentity {
    pub(super) credentials: Provider<AwsCredential>,
    /// That of the settings, if they name one.
    pub region: Option<String>,
}

impl AwsIdentity {
    pub(super) fn of(settings: &CloudSettings) -> Result<Self> {
        // Without a key, an anonymous client would turn to the machine's identity here.
        let keys = settings.signing_s3()?.0.into_iter();
        let builder = keys.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
        let setting = |key| builder.get_config_value(&key);
        // MinIO and its like are their own STS.
        let beside_store = setting(S3Key::Endpoint).filter(|endpoint| !endpoint.contains(".amazonaws.com"));
        let (region, sts) = (setting(S3Key::Region), setting(S3Key::StsEndpoint).or(beside_store));
        let allows_http = setting(S3Key::Client(ClientConfigKey::AllowHttp))
            .is_some_and(|flag| !["false", "0", "off", "no", "n"].contains(&&*flag.to_lowercase()));
        let session = setting(S3Key::RoleSessionName).unwrap_or_else(|| "lakeside".to_owned());
        let client = builder.with_s3_express(false).with_bucket_name("none").build();
        let own = Self { credentials: client.map_err(|error| unusable("AWS", &error))?.credentials().clone(), region };
        let Some(role) = settings.assumed_role() else { return Ok(own) };
        if !allows_http && sts.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
            return Err(Error::invalid(
                "STS would send the role's keys in the clear; use https, or set aws_allow_http",
            ));
        }
        let region = own.region.clone();
        let assume = move || own.clone().assume(role.clone(), session.clone(), sts.clone());
        Ok(Self { credentials: renewed(None, assume), region })
    }

    /// Adds a Signature Version 4.
    pub(crate) async fn sign(&self, request: &mut Request, service: &str, region: &str) -> Result<()> {
        let credential = self.credentials.get_credential().await;
        let credential =
            credential.map_err(|error| no_credentials(format!("no AWS credentials: {}", redacted(&error))))?;
        if [credential.key_id.as_str(), region]
            .into_iter()
            .chain(credential.token.as_deref())
            .any(|text| as_header(text).is_none())
        {
            return Err(no_credentials("the AWS key, token or region is empty, or holds a space"));
        }
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default().to_vec();
        let signed = http::Request::builder().method(request.method()).uri(request.url().as_str());
        let mut signed = signed.body(HttpRequestBody::from(body)).map_err(|error| Error::invalid(error.to_string()))?;
        *signed.headers_mut() = std::mem::take(request.headers_mut());
        AwsAuthorizer::new(&credential, service, region).authorize(&mut signed, None);
        *request.headers_mut() = std::mem::take(signed.headers_mut());
        Ok(())
    }

    async fn assume(self, role: Role, session: String, endpoint: Option<String>) -> Result<Expiring<AwsCredential>> {
        let region = self.region.as_deref().unwrap_or("us-east-1");
        let endpoint = endpoint.unwrap_or_else(|| Self::endpoint("sts", region));
        let mut form = vec![
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", &role.arn),
            ("RoleSessionName", &session),
        ];
        form.extend(role.external_id.as_deref().map(|id| ("ExternalId", id)));
        let (http, service) = (http_client()?, format!("STS, asked for the role {},", role.arn));
        let mut request =
            http.post(endpoint).form(&form).build().map_err(|_| Error::invalid("the STS endpoint is no URL"))?;
        self.sign(&mut request, "sts", region).await?;
        let reply = ask(&service, RequestBuilder::from_parts(http, request)).await?;
        assumed(&reply).ok_or_else(|| no_credentials(format!("{service} gave no credentials")))
    }

    /// Where a service is, unless a setting says otherwise.
    pub(crate) fn endpoint(service: &str, region: &str) -> String {
        format!("https://{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
    }
}

fn assumed(xml: &str) -> Option<Expiring<AwsCredential>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Response {
        assume_role_result: Assumed,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Assumed {
        credentials: Keys,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Keys {
        access_key_id: String,
        secret_access_key: String,
        session_token: String,
        expiration: String,
    }
    let keys = quick_xml::de::from_str::<Response>(xml).ok()?.assume_role_result.credentials;
    let (key_id, token) = (as_header(&keys.access_key_id)?, Some(as_header(&keys.session_token)?));
    let end = keys.expiration.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond);
    Some((AwsCredential { key_id, secret_key: keys.secret_access_key, token }, end))
}
