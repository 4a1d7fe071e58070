//! Requests to a catalog that speaks JSON over HTTP, sent again only where that cannot apply a change twice.

mod auth;
mod dlf;
mod exchange;
mod signer;

use std::{fmt, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{
    RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName},
};
use serde_json::Value;

pub(super) use self::exchange::{Failure, plain_url};
use self::{
    auth::{Auth, secret_header},
    exchange::{FIRST_WAIT, exchange, misspoke},
    signer::Signer,
};
use crate::{Error, ErrorKind, Result, config::HttpSettings, error::with_causes, storage::Storage};

const RETRIES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Client {
    /// As errors name the server.
    name: String,
    http: reqwest::Client,
    headers: HeaderMap,
    auth: Auth,
    signer: Option<Signer>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Client {
    /// `base` is the configured `uri`, without a slash at its end. A signature for AWS uses the keys of `storage`.
    pub(crate) fn new(name: String, base: &str, settings: &HttpSettings, storage: &Storage) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.headers {
            let key = HeaderName::try_from(name).map_err(|_| Error::invalid(format!("{name:?} is no header name")))?;
            headers.insert(key, secret_header(name, &value.0)?);
        }
        // A redirect can turn a commit into a read, whose success would be taken for the commit's.
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("lakeside/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(settings.timeout)
            .build()
            .map_err(|error| Error::internal(with_causes(&error)))?;
        Ok(Self {
            auth: Auth::new(base, &settings.login)?,
            signer: Signer::new(base, settings, storage)?,
            name,
            http,
            headers,
        })
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Value, Failure> {
        self.send(|http| http.get(url), true).await
    }

    pub(crate) async fn post(&self, url: &str, body: &Value) -> Result<Value, Failure> {
        self.send(|http| http.post(url).json(body), false).await
    }

    pub(crate) fn misspoke(&self, how: impl fmt::Display) -> Error {
        misspoke(&self.name, how)
    }

    pub(crate) async fn send(
        &self,
        request: impl Fn(&reqwest::Client) -> RequestBuilder,
        only_reads: bool,
    ) -> Result<Value, Failure> {
        let may_resend = |failure: &Failure| {
            let is_invited = failure.status == Some(StatusCode::SERVICE_UNAVAILABLE) && failure.retry_after.is_some();
            failure.error.kind == ErrorKind::Unavailable && (only_reads || !failure.in_doubt || is_invited)
        };
        let as_asked = |failure: &Failure, wait: Option<Duration>| {
            wait.map(|wait| failure.retry_after.unwrap_or(wait).min(LONGEST_WAIT))
        };
        let mut was_in_doubt = false;
        let outcome = (|| self.attempt(&request))
            .retry(ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_times(RETRIES).with_jitter())
            .when(may_resend)
            .adjust(as_asked)
            .notify(|failure: &Failure, _| was_in_doubt |= failure.in_doubt)
            .await;
        outcome.map_err(|failure| Failure { in_doubt: failure.in_doubt || was_in_doubt, ..failure })
    }

    /// A request whose token is refused goes once more, with a new one.
    async fn attempt(&self, request: &impl Fn(&reqwest::Client) -> RequestBuilder) -> Result<Value, Failure> {
        let mut may_renew = true;
        loop {
            let bearer = self.auth.bearer(&self.http).await?;
            let mut headers = self.headers.clone();
            headers.extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
            let built = request(&self.http).headers(headers).build();
            let mut built = built.map_err(|error| self.misspoke(with_causes(&error.without_url())))?;
            if let Some(signer) = &self.signer {
                signer.sign(&mut built).await?;
            }
            let mut failure = match exchange(&self.name, RequestBuilder::from_parts(self.http.clone(), built)).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            if failure.error.kind == ErrorKind::Unauthenticated {
                if std::mem::take(&mut may_renew) && self.auth.forget(bearer.as_ref()).await {
                    continue;
                }
                failure.error = failure.error.advise(match self.signer {
                    Some(Signer::Aws(_)) => "Check the AWS credentials and the catalog's `region`",
                    _ => "Check the catalog's `token` or `credential`",
                });
            }
            // The configuration's secrets are hidden further up, but a token that we fetched is known only here.
            if let Some(token) = bearer.as_ref().and_then(|bearer| bearer.to_str().ok()?.strip_prefix("Bearer ")) {
                failure.error.message = failure.error.message.replace(token, "<hidden>");
            }
            return Err(failure);
        }
    }
}
