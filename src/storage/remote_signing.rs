//! Has a REST catalog sign each request to S3, so that we hold no key at all.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use object_store::{
    ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use serde::Deserialize;
use serde_json::json;

use super::{renewed::no_credentials, resend::ResendAfterReset, vended::Loan};
use crate::{ErrorKind, Result};

#[derive(Debug, Clone)]
pub(super) struct RemoteSigning {
    pub loan: Arc<Loan>,
    pub region: String,
}

impl HttpConnector for RemoteSigning {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Signing { signer: self.clone(), store: ResendAfterReset.connect(options)? }))
    }
}

#[derive(Deserialize)]
struct Signed {
    uri: String,
    headers: BTreeMap<String, Vec<String>>,
}

impl RemoteSigning {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        request.headers_mut().insert("x-amz-content-sha256", HeaderValue::from_static("UNSIGNED-PAYLOAD"));
        let headers =
            request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), [value.to_str().ok()?])));
        let mut asked = json!({
            "region": self.region, "method": request.method().as_str(), "uri": request.uri().to_string(),
            "headers": headers.collect::<BTreeMap<_, _>>(), "properties": {},
        });
        // Only its body says which files a bulk delete takes.
        if request.method() == Method::POST && request.uri().query() == Some("delete") {
            asked["body"] = json!(request.body().as_bytes().map(|bytes| String::from_utf8_lossy(bytes)));
        }
        let unfit = || no_credentials("the catalog's signer gave no signed request");
        let signed = Signed::deserialize(self.loan.vendor.sign(&self.loan.first, asked).await?).map_err(|_| unfit())?;
        *request.uri_mut() = signed.uri.parse().map_err(|_| unfit())?;
        for (name, values) in signed.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(values.join(",")).ok());
            let (name, value) = header.ok_or_else(unfit)?;
            request.headers_mut().insert(name, value);
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Signing {
    signer: RemoteSigning,
    store: HttpClient,
}

#[async_trait]
impl HttpService for Signing {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        match self.signer.sign(&mut request).await {
            Ok(()) => self.store.execute(request).await,
            Err(error) if error.kind == ErrorKind::Unavailable => Err(HttpError::new(HttpErrorKind::Connect, error)),
            // To the caller, a request that the catalog will not sign is one that is denied.
            Err(error) => {
                let mut refusal = HttpResponse::new(error.message.into());
                *refusal.status_mut() = StatusCode::FORBIDDEN;
                Ok(refusal)
            }
        }
    }
}
