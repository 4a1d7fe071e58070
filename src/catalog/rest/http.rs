//! Requests to a REST catalog, sent again only where that cannot apply a change twice.

use std::{fmt, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reqwest::{
    RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName},
};
use serde_json::Value;

use super::{
    auth::{Auth, secret_header},
    exchange::{FIRST_WAIT, Failure, exchange, misspoke},
};
use crate::{Error, ErrorKind, Result, config::RestSettings, error::with_causes};

const RETRIES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Client {
    /// The configured `uri`, without a slash at its end.
    base: String,
    http: reqwest::Client,
    headers: HeaderMap,
    auth: Auth,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base", &self.base).finish_non_exhaustive()
    }
}

impl Client {
    pub(crate) fn new(base: String, settings: &RestSettings) -> Result<Self> {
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
            .timeout(TIMEOUT)
            .build()
            .map_err(|error| Error::internal(with_causes(&error)))?;
        Ok(Self { auth: Auth::new(&base, &settings.login)?, base, http, headers })
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Value, Failure> {
        self.send(|| self.http.get(url), true).await
    }

    pub(crate) async fn post(&self, url: &str, body: &Value) -> Result<Value, Failure> {
        self.send(|| self.http.post(url).json(body), false).await
    }

    pub(crate) fn misspoke(&self, how: impl fmt::Display) -> Error {
        misspoke(&self.name(), how)
    }

    fn name(&self) -> String {
        format!("the REST catalog at {}", self.base)
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder, only_reads: bool) -> Result<Value, Failure> {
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
    async fn attempt(&self, request: &impl Fn() -> RequestBuilder) -> Result<Value, Failure> {
        let mut may_renew = true;
        loop {
            let bearer = self.auth.bearer(&self.http).await?;
            let mut headers = self.headers.clone();
            headers.extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
            let mut failure = match exchange(&self.name(), request().headers(headers)).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            if failure.error.kind == ErrorKind::Unauthenticated {
                if std::mem::take(&mut may_renew) && self.auth.forget(bearer.as_ref()).await {
                    continue;
                }
                failure.error = failure.error.advise("Check the catalog's `token` or `credential`");
            }
            // The configuration's secrets are hidden further up, but a token that we fetched is known only here.
            if let Some(token) = bearer.as_ref().and_then(|bearer| bearer.to_str().ok()?.strip_prefix("Bearer ")) {
                failure.error.message = failure.error.message.replace(token, "<hidden>");
            }
            return Err(failure);
        }
    }
}
