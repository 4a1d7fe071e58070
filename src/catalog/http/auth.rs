//! The bearer token of a REST catalog: a fixed one, or one that OAuth 2 client credentials buy again and again.

use std::time::{Duration, Instant};

use reqwest::{Url, header::HeaderValue};
use serde_json::Value;
use tokio::sync::Mutex;

use super::exchange::{exchange, plain_url};
use crate::{Error, ErrorKind, Result, config::Login, error::reason};

pub(crate) enum Auth {
    Anonymous,
    Fixed(HeaderValue),
    Bought(Box<OAuth>),
}

pub(crate) struct OAuth {
    endpoint: Url,
    form: Vec<(&'static str, String)>,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    /// Unset: when the catalog refuses it.
    renew_at: Option<Instant>,
}

pub(crate) fn secret_header(setting: &str, text: &str) -> Result<HeaderValue> {
    let unfit = |_| Error::invalid(format!("`{setting}` holds a character that no HTTP header may"));
    let mut header = HeaderValue::try_from(text.trim()).map_err(unfit)?;
    header.set_sensitive(true);
    Ok(header)
}

impl Auth {
    pub(crate) fn new(base: &str, login: &Login) -> Result<Self> {
        match login {
            Login::Anonymous => Ok(Self::Anonymous),
            Login::Token(token) => secret_header("token", &format!("Bearer {}", token.0.trim())).map(Self::Fixed),
            Login::OAuth { credential, server, scope } => {
                let endpoint = server.clone().unwrap_or_else(|| format!("{base}/v1/oauth/tokens"));
                let credential = credential.0.trim();
                let (id, secret) =
                    credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
                let form = [
                    ("grant_type", Some("client_credentials")),
                    ("client_id", id),
                    ("client_secret", Some(secret)),
                    ("scope", Some(scope.as_deref().unwrap_or("catalog"))),
                ];
                Ok(Self::Bought(Box::new(OAuth {
                    endpoint: plain_url("oauth2_server_uri", &endpoint)?,
                    form: form.into_iter().filter_map(|(key, value)| Some((key, value?.to_owned()))).collect(),
                    token: Mutex::default(),
                })))
            }
        }
    }

    pub(crate) async fn bearer(&self, http: &reqwest::Client) -> Result<Option<HeaderValue>> {
        let oauth = match self {
            Self::Anonymous => return Ok(None),
            Self::Fixed(header) => return Ok(Some(header.clone())),
            Self::Bought(oauth) => oauth,
        };
        let mut held = oauth.token.lock().await;
        let token = match held.take().filter(|token| token.renew_at.is_none_or(|at| Instant::now() < at)) {
            Some(token) => token,
            None => oauth.fetch(http).await?,
        };
        Ok(Some(held.insert(token).header.clone()))
    }

    /// Drops a token that the catalog refused, and says whether another can be had.
    pub(crate) async fn forget(&self, refused: Option<&HeaderValue>) -> bool {
        let Self::Bought(oauth) = self else { return false };
        oauth.token.lock().await.take_if(|token| Some(&token.header) == refused);
        true
    }
}

impl OAuth {
    async fn fetch(&self, http: &reqwest::Client) -> Result<Token> {
        let (asked, peer) = (Instant::now(), format!("the token endpoint {}", self.endpoint));
        let refused = |message: String| {
            Error::new(ErrorKind::Unauthenticated, reason::CATALOG_UNAUTHENTICATED, message)
                .advise("Check the catalog's `credential`, `scope` and `oauth2_server_uri`")
        };
        let reply = match exchange(&peer, http.post(self.endpoint.clone()).form(&self.form)).await {
            Ok(reply) => reply,
            Err(failure) if failure.error.kind == ErrorKind::Unavailable => return Err(failure.error),
            Err(failure) => return Err(refused(failure.error.message)),
        };
        let token = reply.get("access_token").and_then(Value::as_str).filter(|token| !token.is_empty());
        let token = token.ok_or_else(|| refused(format!("{peer} gave no token")))?;
        // Early enough that a request does not set out with a token that ends on the way.
        let lifetime = reply.get("expires_in").and_then(Value::as_u64).map(Duration::from_secs);
        let renew_at = lifetime.and_then(|lifetime| asked.checked_add(lifetime / 10 * 9));
        Ok(Token { header: secret_header("access_token", &format!("Bearer {token}"))?, renew_at })
    }
}
