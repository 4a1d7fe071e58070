//! Writing a file only if its name is free, and learning what became of a write that reported an error.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use object_store::{ObjectStore, PutMode};

use super::{Location, Storage, StoreKind, failure, resend::was_resent};
use crate::{Error, ErrorKind, Result};

#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    Created,
    /// The name holds other bytes.
    Taken,
}

#[must_use]
#[derive(Debug)]
pub(crate) enum CreateOutcome {
    Created,
    /// The name holds other bytes.
    Taken,
    /// The file may exist, or may yet.
    Unknown(Error),
}

impl Storage {
    /// Writes a file only if the name is free. After an error of the kind `Unavailable` it may exist all the same.
    pub async fn create(&self, location: &Location, bytes: impl Into<Bytes>) -> Result<Creation> {
        match self.create_or_doubt(location, bytes).await? {
            CreateOutcome::Created => Ok(Creation::Created),
            CreateOutcome::Taken => Ok(Creation::Taken),
            CreateOutcome::Unknown(error) => Err(error),
        }
    }

    /// Like [`Storage::create`], for a caller that cleans up after an error: then the file is not there and never will be.
    ///
    /// A cloud client resends, and its first attempt may have landed or still be on its way. So a name is taken only
    /// if it holds other bytes, and a refusal is final only if nothing was resent.
    pub(crate) async fn create_or_doubt(&self, location: &Location, bytes: impl Into<Bytes>) -> Result<CreateOutcome> {
        let (bytes, late_writes): (Bytes, _) = (bytes.into(), location.capabilities().late_writes);
        let (store, mode) = match location.store().kind() {
            StoreKind::Oss => (self.oss_creator(location).await?, PutMode::Overwrite),
            _ => (self.store(location)?, PutMode::Create),
        };
        let error = match store.put_opts(location.key(), bytes.clone().into(), mode.into()).await {
            Ok(_) => return Ok(CreateOutcome::Created),
            Err(object_store::Error::AlreadyExists { .. }) if !late_writes => return Ok(CreateOutcome::Taken),
            Err(error) => error,
        };
        let (was_resent, error) = (was_resent(&error), failure(error, "create", location));
        let may_yet_land = late_writes && (was_resent || error.kind != ErrorKind::PermissionDenied);
        let look = || async {
            match self.read(location).await {
                Ok(None) if may_yet_land => Err(()),
                found => found.map_err(drop),
            }
        };
        // Three looks: in half a second if the write may be on its way, else only to get past a failed read.
        let first_wait = Duration::from_millis(if may_yet_land { 100 } else { 10 });
        match look.retry(ExponentialBuilder::new().with_min_delay(first_wait).with_factor(4.0).with_max_times(2)).await
        {
            Ok(Some(found)) if found == bytes => Ok(CreateOutcome::Created),
            Ok(Some(_)) => Ok(CreateOutcome::Taken),
            Ok(None) => Err(error),
            // The store refused the only attempt. On a disk, the refusal can be of the sync after the write,
            // and on HDFS of a second attempt.
            Err(()) if late_writes && !may_yet_land && location.store().kind() != StoreKind::Hdfs => Err(error),
            Err(()) => Ok(CreateOutcome::Unknown(Error { kind: ErrorKind::Unavailable, ..error })),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::http::{Method, StatusCode};

    use super::*;
    use crate::config::{CatalogConfig, Secret};

    const UNREADABLE: &str = "a file that the caller may not read";

    /// A create on a store that gives these answers to it, and whose file is `stored` from the second look on.
    async fn create(answers: &[u16], stored: Option<&'static str>) -> Result<CreateOutcome> {
        let answers = Arc::new(Mutex::new(Vec::from(answers).into_iter()));
        let looks = Arc::new(Mutex::new(0..));
        let answer = move |method: Method| {
            let (status, body) = match stored {
                _ if method == Method::PUT => (answers.lock().unwrap().next().unwrap(), ""),
                Some(UNREADABLE) => (403, ""),
                Some(body) if looks.lock().unwrap().next() > Some(0) => (200, body),
                _ => (404, ""),
            };
            async move { (StatusCode::from_u16(status).unwrap(), body) }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        crate::task::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let keys = [
            ("aws_endpoint", endpoint.as_str()),
            ("aws_allow_http", "true"),
            ("aws_access_key_id", "key"),
            ("aws_secret_access_key", "secret"),
        ];
        let storage = keys.map(|(key, value)| (key.to_owned(), Secret(value.to_owned()))).into();
        let storage = Storage::new(&CatalogConfig { storage, ..CatalogConfig::default() }, &[]).unwrap();
        storage.create_or_doubt(&Location::parse("s3://lake/snapshot-2").unwrap(), "ours").await
    }

    #[tokio::test]
    async fn a_create_whose_first_attempt_may_still_land_is_neither_lost_nor_refused() {
        for answers in [[500, 409], [500, 412], [500, 403]] {
            let outcome = create(&answers, None).await;
            let is_in_doubt = matches!(&outcome, Ok(CreateOutcome::Unknown(why)) if why.kind == ErrorKind::Unavailable);
            assert!(is_in_doubt, "{answers:?}: {outcome:?}");
        }
        assert_eq!(create(&[403], None).await.unwrap_err().kind, ErrorKind::PermissionDenied);
    }

    #[tokio::test]
    async fn a_denial_is_final_although_the_look_is_denied_too() {
        assert_eq!(create(&[403], Some(UNREADABLE)).await.unwrap_err().kind, ErrorKind::PermissionDenied);
        assert!(matches!(create(&[500, 403], Some(UNREADABLE)).await, Ok(CreateOutcome::Unknown(_))));
    }

    #[tokio::test]
    async fn a_write_that_lands_late_is_ours_only_if_it_has_our_bytes() {
        assert!(matches!(create(&[500, 403], Some("ours")).await, Ok(CreateOutcome::Created)));
        assert!(matches!(create(&[500, 409], Some("theirs")).await, Ok(CreateOutcome::Taken)));
    }
}
