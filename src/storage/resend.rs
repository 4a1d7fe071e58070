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
