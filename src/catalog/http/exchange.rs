//! One request to a catalog or its token endpoint, and what the answer means.

use std::{fmt, time::Duration};

use reqwest::{RequestBuilder, StatusCode, Url, header::RETRY_AFTER};
use serde_json::Value;

use crate::{
    Error, ErrorKind, Result,
    catalog::registry::unreachable,
    error::{reason, with_causes},
};

pub(crate) const FIRST_WAIT: Duration = Duration::from_millis(100);
/// The specification's own code for a token that has expired.
const AUTHENTICATION_TIMEOUT: u16 = 419;

pub(crate) struct Failure {
    pub error: Error,
    pub status: Option<StatusCode>,
    /// The server may have acted on the request, or may yet.
    pub in_doubt: bool,
    pub retry_after: Option<Duration>,
    /// What the server calls the error or, in Paimon's protocol, the kind of thing that it is about.
    pub name: Box<str>,
}

impl Failure {
    /// A 404 for that kind of thing, as opposed to one for the route.
    pub(crate) fn lacks(&self, name: &str) -> bool {
        self.status == Some(StatusCode::NOT_FOUND) && *self.name == *name
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, status: None, in_doubt: false, retry_after: None, name: Box::default() }
    }
}

/// A URL that errors may show, so one without credentials.
pub(crate) fn plain_url(key: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.filter(|url| url.username().is_empty() && url.password().is_none() && url.query().is_none())
        .ok_or_else(|| Error::invalid(format!("`{key}` must be an http or https URL without a user or a query")))
}

pub(crate) fn misspoke(peer: &str, how: impl fmt::Display) -> Error {
    Error::precondition(
        reason::CATALOG_PROTOCOL,
        format!("the answer of {peer} does not follow the specification: {how}"),
    )
}

/// One request and its JSON reply.
pub(crate) async fn exchange(peer: &str, request: RequestBuilder) -> Result<Value, Failure> {
    let broken = |error: reqwest::Error| Failure {
        in_doubt: !error.is_connect(),
        ..unreachable(peer, with_causes(&error.without_url())).into()
    };
    let response = request.send().await.map_err(broken)?;
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(wait_of);
    let body = serde_json::from_slice::<Value>(&response.bytes().await.map_err(broken)?);
    if status.is_success() {
        return body.map_err(|error| Failure { in_doubt: true, status: Some(status), ..misspoke(peer, error).into() });
    }

    let said = |pointer: &&str| Some(format!(": {}", body.as_ref().ok()?.pointer(pointer)?.as_str()?));
    let said = ["/error/message", "/error_description", "/error", "/message", "/Message"]
        .iter()
        .find_map(said)
        .unwrap_or_default();
    let name =
        ["/error/type", "/resourceType", "/__type"].iter().find_map(|at| body.as_ref().ok()?.pointer(at)?.as_str());
    let name = name.and_then(|name| name.rsplit('#').next()).unwrap_or_default();
    // Glue answers 400 to all that is not its own fault.
    let meant = match name {
        _ if status != StatusCode::BAD_REQUEST => status.as_u16(),
        "UnrecognizedClientException" | "InvalidSignatureException" | "ExpiredTokenException" => 401,
        "AccessDeniedException" => 403,
        "ThrottlingException" => 429,
        "OperationTimeoutException" | "InternalServiceException" => 500,
        _ => 400,
    };
    let (kind, reason) = match meant {
        401 | AUTHENTICATION_TIMEOUT => (ErrorKind::Unauthenticated, reason::CATALOG_UNAUTHENTICATED),
        403 => (ErrorKind::PermissionDenied, reason::CATALOG_DENIED),
        404 => (ErrorKind::NotFound, reason::CATALOG_NOT_FOUND),
        408 | 429 | 500 | 502..=599 => (ErrorKind::Unavailable, reason::CATALOG_UNAVAILABLE),
        _ => (ErrorKind::FailedPrecondition, reason::CATALOG_REFUSED),
    };
    Err(Failure {
        error: Error::new(kind, reason, format!("{peer} answered {status}{said}")),
        status: Some(status),
        in_doubt: !(400..500).contains(&meant) || status == StatusCode::REQUEST_TIMEOUT,
        retry_after,
        name: name.into(),
    })
}

/// `Retry-After` is a number of seconds or a date.
fn wait_of(header: &str) -> Duration {
    let until =
        || jiff::fmt::rfc2822::parse(header).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    header.trim().parse().map(Duration::from_secs).ok().or_else(until).unwrap_or(FIRST_WAIT)
}
