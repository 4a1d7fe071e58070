//! Has the cloud clients send a request again when its connection was reset.
//!
//! They resend any request after a 5xx answer or a closed connection, so every write already has to bear arriving
//! twice. Only after a reset do they give up on a bulk delete or a conditional write, and that would fail the call.

use async_trait::async_trait;
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
    },
};

#[derive(Debug)]
pub(crate) struct ResendAfterReset;

impl HttpConnector for ResendAfterReset {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Resending(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Resending(HttpClient);

#[async_trait]
impl HttpService for Resending {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.0.execute(request).await.map_err(|error| match error.kind() {
            HttpErrorKind::Interrupted => HttpError::new(HttpErrorKind::Request, error),
            _ => error,
        })
    }
}

/// The clients say so only in their message.
pub(crate) fn was_resent(error: &object_store::Error) -> bool {
    error.to_string().contains(" retries, max_retries: ")
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::http::{Method, StatusCode};

    use crate::{
        ErrorKind,
        config::{CatalogConfig, Secret},
        storage::{Location, Storage},
    };

    /// How a create fails on a store that gives these answers to it, and does not have the file yet.
    async fn failure_after(answers: &[u16]) -> ErrorKind {
        let answers = Arc::new(Mutex::new(Vec::from(answers).into_iter()));
        let answer = move |method: Method| {
            let status = if method == Method::PUT { answers.lock().unwrap().next().unwrap() } else { 404 };
            async move { StatusCode::from_u16(status).unwrap() }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let keys = [
            ("aws_endpoint", endpoint.as_str()),
            ("aws_allow_http", "true"),
            ("aws_access_key_id", "key"),
            ("aws_secret_access_key", "secret"),
        ];
        let storage = keys.map(|(key, value)| (key.to_owned(), Secret(value.to_owned()))).into();
        let storage = Storage::new(&CatalogConfig { storage, ..CatalogConfig::default() }, &[]).unwrap();
        storage.create(&Location::parse("s3://lake/snapshot-2").unwrap(), "ours").await.unwrap_err().kind
    }

    #[tokio::test]
    async fn a_create_whose_first_attempt_may_still_land_is_neither_lost_nor_refused() {
        for answers in [[500, 409], [500, 412], [500, 403]] {
            assert_eq!(failure_after(&answers).await, ErrorKind::Unavailable, "{answers:?}");
        }
        assert_eq!(failure_after(&[403]).await, ErrorKind::PermissionDenied);
    }
}
