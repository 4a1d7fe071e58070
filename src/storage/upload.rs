//! Streams a new file to storage: in one request if it is small, or else in parts.
//!
//! `object_store`'s own writers leave the upload open when one of its last parts fails, and no listing shows that.

use std::sync::Arc;

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut};
use tokio::task::JoinSet;

use super::{Location, Storage, failure};
use crate::{Error, Result};

/// Some stores want every part but the last to have one size.
const PART_BYTES: usize = 10 << 20;
/// A write waits while more than this are under way.
const PARTS_BEHIND: usize = 1;

#[must_use]
pub struct Upload {
    store: Arc<dyn ObjectStore>,
    location: Location,
    buffer: PutPayloadMut,
    parts: Option<Box<dyn MultipartUpload>>,
    under_way: JoinSet<object_store::Result<()>>,
}

impl Storage {
    /// Makes no request yet. [`Upload::end`] must follow.
    pub fn upload(&self, location: &Location) -> Result<Upload> {
        let (store, location) = (self.store(location)?, location.clone());
        Ok(Upload { store, location, buffer: PutPayloadMut::new(), parts: None, under_way: JoinSet::new() })
    }
}

impl Upload {
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        self.wait_for_all_but(PARTS_BEHIND).await?;
        while self.buffer.content_length() + bytes.len() > PART_BYTES {
            self.buffer.push(bytes.split_to(PART_BYTES - self.buffer.content_length()));
            self.send_part().await?;
        }
        self.buffer.push(bytes);
        Ok(())
    }

    /// Publishes the file if its writing succeeded, and passes that outcome on. After any error the upload is aborted.
    pub async fn end<T>(mut self, written: Result<T>) -> Result<T> {
        let outcome = match written {
            Ok(value) => self.complete().await.map(|()| value),
            Err(error) => Err(error),
        };
        if let (Err(_), Some(parts)) = (&outcome, &mut self.parts) {
            self.under_way.shutdown().await;
            if let Err(error) = parts.abort().await {
                let error = failure(error, "abort the upload of", &self.location);
                tracing::warn!(%error, "an unfinished upload is left behind");
            }
        }
        outcome
    }

    async fn complete(&mut self) -> Result<()> {
        if self.parts.is_some() {
            self.send_part().await?;
            self.wait_for_all_but(0).await?;
        }
        let completed = match &mut self.parts {
            Some(parts) => parts.complete().await,
            None => self.store.put(self.location.key(), std::mem::take(&mut self.buffer).freeze()).await,
        };
        completed.map(drop).map_err(|error| self.failed(error))
    }

    async fn send_part(&mut self) -> Result<()> {
        let parts = match self.parts.take() {
            Some(parts) => parts,
            None => self.store.put_multipart(self.location.key()).await.map_err(|error| self.failed(error))?,
        };
        let part = self.parts.insert(parts).put_part(std::mem::take(&mut self.buffer).freeze());
        crate::task::spawn_in(&mut self.under_way, part);
        Ok(())
    }

    async fn wait_for_all_but(&mut self, count: usize) -> Result<()> {
        while self.under_way.len() > count
            && let Some(sent) = self.under_way.join_next().await
        {
            sent?.map_err(|error| self.failed(error))?;
        }
        Ok(())
    }

    fn failed(&self, error: object_store::Error) -> Error {
        failure(error, "write", &self.location)
    }
}
