//! Requests to a REST catalog, sent again only where that cannot apply a change twice.

use std::{fmt, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{
    RequestBuilder, StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName},
};
use serde_json::Value;

use super::{
    auth::{Auth, secret_header},
    exchange::{FIRST_WAIT, Failure, exchange, misspoke, plain_url},
};
use crate::{Error, ErrorKind, Result, config::CatalogConfig, error::with_causes};

const RETRIES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Client {
    /// Without a slash at its end.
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
    pub(crate) fn new(uri: &str, config: &CatalogConfig) -> Result<Self> {
        let base = plain_url("uri", uri)?.as_str().trim_end_matches('/').to_owned();
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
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
        Ok(Self { auth: Auth::new(&base, config)?, base, http, headers })
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.send(|| self.http.get(format!("{}/{path}", self.base)), true).await
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<Value, Failure> {
        self.send(|| self.http.post(format!("{}/{path}", self.base)).json(body), false).await
    }

    pub(crate) fn misspoke(&self, how: impl fmt::Display) -> Error {
        misspoke(&self.name(), how)
    }

    fn name(&self) -> String {
        format!("the REST catalog at {}", self.base)
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder, only_reads: bool) -> Result<Value, Failure> {
        let waits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_times(RETRIES).with_jitter();
        let (mut waits, mut may_renew, mut in_doubt) = (waits.build(), true, false);
        loop {
            let mut failure = match self.attempt(request(), &mut may_renew).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => continue,
                Err(failure) => failure,
            };
            let is_invited = failure.status == Some(StatusCode::SERVICE_UNAVAILABLE) && failure.retry_after.is_some();
            let may_resend =
                failure.error.kind == ErrorKind::Unavailable && (only_reads || !failure.in_doubt || is_invited);
            in_doubt |= failure.in_doubt;
            match waits.next().filter(|_| may_resend) {
                Some(wait) => tokio::time::sleep(failure.retry_after.unwrap_or(wait).min(LONGEST_WAIT)).await,
                None => {
                    failure.in_doubt = in_doubt;
                    return Err(failure);
                }
            }
        }
    }

    /// `None` if the token was refused and a new one is worth trying.
    async fn attempt(&self, request: RequestBuilder, may_renew: &mut bool) -> Result<Option<Value>, Failure> {
        let bearer = self.auth.bearer(&self.http).await?;
        let mut headers = self.headers.clone();
        headers.extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        let mut failure = match exchange(&self.name(), request.headers(headers)).await {
            Ok(reply) => return Ok(Some(reply)),
            Err(failure) => failure,
        };
        if failure.error.kind == ErrorKind::Unauthenticated {
            if std::mem::take(may_renew) && self.auth.forget(bearer.as_ref()).await {
                return Ok(None);
            }
            failure.error = failure.error.advise("Check the catalog's `token` or `credential`");
        }
        // The configuration's secrets are hidden further up, but a token that we fetched is known only here.
        if let Some(token) = bearer.as_ref().and_then(|bearer| bearer.to_str().ok()?.strip_prefix("Bearer ")) {
            failure.error.message = failure.error.message.replace(token, "<hidden>");
        }
        Err(failure)
    }
}
