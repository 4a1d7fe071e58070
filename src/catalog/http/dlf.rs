//! The two signatures of Alibaba Cloud's DLF, a Paimon REST catalog.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac, digest::KeyInit};
use jiff::Timestamp;
use md5::Md5;
use percent_encoding::percent_decode_str;
use reqwest::Request;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::auth::secret_header;
use crate::{Error, Result, config::Secret};

const JSON: &str = "application/json";
const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

type Headers = BTreeMap<&'static str, String>;

pub(super) struct Dlf {
    id: String,
    secret: String,
    token: Option<Secret>,
    /// Unset for the OpenAPI's signature, which has none.
    region: Option<String>,
}

fn mac<M: Mac + KeyInit>(key: &[u8], text: &str) -> Vec<u8> {
    <M as Mac>::new_from_slice(key)
        .map(|mac| mac.chain_update(text).finalize().into_bytes().to_vec())
        .unwrap_or_default()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// By name, and without the `=` of an empty value.
fn sorted_query<T: AsRef<str> + Ord>(pairs: impl Iterator<Item = (T, T)>) -> String {
    let pair = |(name, value): (T, T)| match value.as_ref() {
        "" => name.as_ref().to_owned(),
        value => format!("{}={value}", name.as_ref()),
    };
    pairs.collect::<BTreeMap<_, _>>().into_iter().map(pair).collect::<Vec<_>>().join("&")
}

fn lines<'a>(headers: impl Iterator<Item = (&'a &'static str, &'a String)>) -> String {
    headers.map(|(name, value)| format!("{name}:{value}\n")).collect()
}

impl Dlf {
    pub(super) fn new(
        credential: &Secret,
        token: Option<Secret>,
        region: Option<String>,
        is_open_api: bool,
    ) -> Result<Self> {
        if region.is_none() && !is_open_api {
            return Err(Error::invalid("DLF needs a `region`, since `uri` names none"));
        }
        let (id, secret) = credential.0.trim().split_once(':').unwrap_or_default();
        Ok(Self { id: id.to_owned(), secret: secret.to_owned(), token, region: region.filter(|_| !is_open_api) })
    }

    pub(super) fn sign(&self, request: &mut Request) -> Result<()> {
        let mut headers = Headers::new();
        if let Some(body) = request.body().and_then(reqwest::Body::as_bytes).filter(|body| !body.is_empty()) {
            headers.extend([
                ("content-md5", BASE64_STANDARD.encode(Md5::digest(body))),
                ("content-type", JSON.to_owned()),
            ]);
        }
        let authorization = match &self.region {
            Some(region) => self.version_4(request, region, &mut headers),
            None => self.open_api(request, &mut headers),
        };
        for (name, value) in headers.into_iter().chain([("authorization", authorization)]) {
            request.headers_mut().insert(name, secret_header("credential", &value)?);
        }
        Ok(())
    }

    fn token_as(&self, name: &'static str) -> Option<(&'static str, String)> {
        self.token.as_ref().map(|token| (name, token.0.trim().to_owned()))
    }

    fn version_4(&self, request: &Request, region: &str, headers: &mut Headers) -> String {
        let now = Timestamp::now();
        let (time, day) = (now.strftime("%Y%m%dT%H%M%SZ").to_string(), now.strftime("%Y%m%d").to_string());
        headers.extend([
            ("x-dlf-date", time.clone()),
            ("x-dlf-content-sha256", UNSIGNED.into()),
            ("x-dlf-version", "v1".into()),
        ]);
        headers.extend(self.token_as("x-dlf-security-token"));
        let (method, url) = (request.method(), request.url());
        let query = sorted_query(url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('=')));
        let canonical = format!("{method}\n{}\n{query}\n{}{UNSIGNED}", url.path(), lines(headers.iter()));
        let scope = [day.as_str(), region, "DlfNext", "aliyun_v4_request"];
        let text = format!("DLF4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), hex(&Sha256::digest(canonical)));
        let first_key = format!("aliyun_v4{}", self.secret).into_bytes();
        let signature =
            scope.into_iter().chain([text.as_str()]).fold(first_key, |key, part| mac::<Hmac<Sha256>>(&key, part));
        format!("DLF4-HMAC-SHA256 Credential={}/{},Signature={}", self.id, scope.join("/"), hex(&signature))
    }

    fn open_api(&self, request: &Request, headers: &mut Headers) -> String {
        headers.extend([
            ("accept", JSON.to_owned()),
            ("date", Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()),
            ("x-acs-signature-method", "HMAC-SHA1".to_owned()),
            ("x-acs-signature-nonce", uuid::Uuid::new_v4().to_string()),
            ("x-acs-signature-version", "1.0".to_owned()),
            ("x-acs-version", "2026-01-18".to_owned()),
        ]);
        headers.extend(self.token_as("x-acs-security-token"));
        let usual =
            ["accept", "content-md5", "content-type", "date"].map(|name| headers.get(name).map_or("", String::as_str));
        let own = lines(headers.iter().filter(|(name, _)| name.starts_with("x-acs-")));
        let (path, query) =
            (percent_decode_str(request.url().path()).decode_utf8_lossy(), sorted_query(request.url().query_pairs()));
        let text = format!(
            "{}\n{}\n{own}{path}{}{query}",
            request.method(),
            usual.join("\n"),
            if query.is_empty() { "" } else { "?" }
        );
        format!("acs {}:{}", self.id, BASE64_STANDARD.encode(mac::<Hmac<Sha1>>(self.secret.as_bytes(), &text)))
    }
}
