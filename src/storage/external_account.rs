//! Google's `external_account` keys: another provider's token is exchanged for one of Google's.

use std::{collections::BTreeMap, sync::Arc};

use object_store::gcp::{GcpCredential, GoogleConfigKey as GcsKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    renewed::{Expiring, Provider, as_header, ask, http_client, no_credentials, renewed},
    settings::Settings,
};
use crate::{
    Error, Result,
    clock::{Clock, SystemClock},
};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

#[derive(Deserialize)]
pub(super) struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    credential_source: Source,
}

#[derive(Deserialize)]
struct Source {
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: Value,
    /// Only in the keys for AWS.
    environment_id: Option<String>,
}

impl ExternalAccount {
    /// Takes such a key out of the settings, since the client cannot read it. Any other credential comes first.
    pub(super) fn take_from(
        keys: &mut Settings<GcsKey>,
        has_other: bool,
        allows_ambient: bool,
    ) -> Result<Option<Self>> {
        let json = |(key, value): &(GcsKey, String)| match key {
            GcsKey::ServiceAccountKey => serde_json::from_str::<Value>(value).ok(),
            GcsKey::ServiceAccount | GcsKey::ApplicationCredentials => {
                serde_json::from_slice(&std::fs::read(value).ok()?).ok()
            }
            _ => None,
        };
        let external = |setting: &(GcsKey, String)| json(setting).filter(|key| key["type"] == "external_account");
        let Some(key) = keys.0.iter().rev().find_map(external) else { return Ok(None) };
        keys.0.retain(|setting| external(setting).is_none());
        if has_other || keys.0.iter().any(|(key, _)| matches!(key, GcsKey::ServiceAccount | GcsKey::ServiceAccountKey))
        {
            return Ok(None);
        }
        let account = Self::deserialize(key).map_err(|_| no_credentials("the external_account key lacks a field"))?;
        let Source { file, url, environment_id, .. } = &account.credential_source;
        if environment_id.is_some() || (file.is_none() && url.is_none()) {
            return Err(Error::unsupported(
                "an external_account key is supported only with its token in a file or at a URL",
            ));
        }
        if file.is_none() && !allows_ambient {
            return Err(no_credentials(
                "the external_account key takes its token from a URL, as of the machine's identity",
            )
            .advise("Allow that with `ambient_credentials`"));
        }
        Ok(Some(account))
    }

    pub(super) fn provider(self) -> Provider<GcpCredential> {
        let account = Arc::new(self);
        renewed(None, move || account.clone().fetch())
    }

    async fn subject_token(&self, http: &reqwest::Client) -> Result<String> {
        let Source { file, url, headers, format, .. } = &self.credential_source;
        let text = match file {
            Some(file) => tokio::fs::read_to_string(file)
                .await
                .map_err(|error| no_credentials(format!("cannot read {file}: {error}")))?,
            None => {
                let request = http.get(url.as_deref().unwrap_or_default());
                ask(
                    "the key's credential_source",
                    headers.iter().fold(request, |request, (name, value)| request.header(name, value)),
                )
                .await?
            }
        };
        let Some(field) = format["subject_token_field_name"].as_str() else { return Ok(text.trim().to_owned()) };
        text_of(&serde_json::from_str(&text).unwrap_or_default(), field)
    }

    async fn fetch(self: Arc<Self>) -> Result<Expiring<GcpCredential>> {
        let http = http_client()?;
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", &self.audience),
            ("subject_token_type", &self.subject_token_type),
            ("subject_token", &self.subject_token(&http).await?),
        ];
        let parsed = |text: String| serde_json::from_str::<Value>(&text).unwrap_or_default();
        let reply = parsed(ask("Google's token service", http.post(&self.token_url).form(&form)).await?);
        let bearer = text_of(&reply, "access_token")?;
        let Some(url) = &self.service_account_impersonation_url else {
            let end = reply["expires_in"]
                .as_i64()
                .map(|seconds| SystemClock.now().saturating_add(seconds.saturating_mul(1000)));
            return Ok((GcpCredential { bearer }, end));
        };
        let request = http.post(url).bearer_auth(bearer).json(&json!({"scope": [SCOPE]}));
        let reply = parsed(ask("Google's service for impersonation", request).await?);
        let end = reply["expireTime"].as_str().and_then(|time| time.parse().ok()).map(jiff::Timestamp::as_millisecond);
        Ok((GcpCredential { bearer: text_of(&reply, "accessToken")? }, end))
    }
}

fn text_of(reply: &Value, field: &str) -> Result<String> {
    reply[field]
        .as_str()
        .and_then(as_header)
        .ok_or_else(|| no_credentials(format!("the external account got no `{field}`")))
}
