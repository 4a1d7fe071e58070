//! Credentials that end, and are fetched again before they do.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use object_store::CredentialProvider;
use reqwest::RequestBuilder;
use tokio::sync::Mutex;

use crate::{
    Error, ErrorKind, Result,
    clock::{Clock, SystemClock},
    error::{reason, with_causes},
};

const EARLY_MILLIS: i64 = 300_000;
/// Of credentials whose end is not stated.
const ASSUMED_LIFE_MILLIS: i64 = 900_000;

/// A credential, and its end in milliseconds since the epoch.
pub(super) type Expiring<T> = (T, Option<i64>);
pub(super) type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

struct Renewed<T> {
    fetch: Box<dyn Fn() -> BoxFuture<'static, Result<Expiring<T>>> + Send + Sync>,
    held: Mutex<Option<Held<T>>>,
}

struct Held<T> {
    credential: Arc<T>,
    renew_at: i64,
    end: i64,
}

impl<T> Held<T> {
    fn new((credential, end): Expiring<T>) -> Self {
        let now = SystemClock.now();
        let end = end.unwrap_or(now + ASSUMED_LIFE_MILLIS);
        Self {
            credential: Arc::new(credential),
            renew_at: end.saturating_sub(EARLY_MILLIS).max(now.midpoint(end)),
            end,
        }
    }
}

pub(super) fn renewed<T, F>(first: Option<Expiring<T>>, fetch: impl Fn() -> F + Send + Sync + 'static) -> Provider<T>
where
    T: Send + Sync + 'static,
    F: Future<Output = Result<Expiring<T>>> + Send + 'static,
{
    Arc::new(Renewed { fetch: Box::new(move || fetch().boxed()), held: Mutex::new(first.map(Held::new)) })
}

impl<T> fmt::Debug for Renewed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewed")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewed<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut held = self.held.lock().await;
        if let Some(fresh) = held.as_ref().filter(|held| SystemClock.now() < held.renew_at) {
            return Ok(fresh.credential.clone());
        }
        match ((self.fetch)().await, held.as_mut()) {
            (Ok(new), _) => Ok(held.insert(Held::new(new)).credential.clone()),
            (Err(error), Some(old)) if SystemClock.now() < old.end => {
                tracing::warn!(%error, "storage credentials could not be renewed, and the old ones go on");
                old.renew_at = SystemClock.now().midpoint(old.end);
                Ok(old.credential.clone())
            }
            (Err(error), _) if error.kind == ErrorKind::Unavailable => {
                Err(object_store::Error::Generic { store: "credentials", source: error.into() })
            }
            (Err(error), _) => Err(object_store::Error::Unauthenticated { path: String::new(), source: error.into() }),
        }
    }
}

/// For the services that give out credentials. A redirect would take ours elsewhere.
pub(super) fn http_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.timeout(Duration::from_secs(30)).build().map_err(|error| Error::internal(with_causes(&error)))
}

/// The body of a success. That of a refusal is not shown, since it may repeat a token.
pub(super) async fn ask(service: &str, request: RequestBuilder) -> Result<String> {
    let failed = |cause: String| {
        Error::new(ErrorKind::Unavailable, reason::STORAGE_FAILED, format!("cannot reach {service}: {cause}"))
    };
    let response = request.send().await.map_err(|error| failed(with_causes(&error.without_url())))?;
    match response.status() {
        status if status.is_success() => {
            response.text().await.map_err(|error| failed(with_causes(&error.without_url())))
        }
        status if status.is_server_error() => Err(failed(status.to_string())),
        status => Err(no_credentials(format!("{service} answered {status}"))),
    }
}

pub(super) fn no_credentials(why: impl Into<String>) -> Error {
    Error::precondition(reason::NO_CREDENTIALS, why)
}

/// The clients panic on a credential that no header can hold.
pub(super) fn as_header(text: &str) -> Option<String> {
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| text.to_owned())
}
