//! Alibaba Cloud's OSS speaks S3's protocol, but has a header of its own for a write that must not replace a file.

use std::{collections::HashMap, sync::Arc};

use object_store::{ObjectStore, ObjectStoreExt};

use super::{Location, Storage, StoreId, failure, staged_name};
use crate::{Error, Result};

pub(super) const FORBID_OVERWRITE: &str = "x-oss-forbid-overwrite";

/// For each bucket that was seen to honour the header, a client that sends it.
pub(super) type Creators = tokio::sync::Mutex<HashMap<StoreId, Arc<dyn ObjectStore>>>;

impl Storage {
    /// A bucket with versioning ignores the header, so the first use creates a scratch file twice.
    pub(super) async fn oss_creator(&self, file: &Location) -> Result<Arc<dyn ObjectStore>> {
        let storage = self.granted_for(file).unwrap_or(self);
        let mut creators = storage.oss_creators.lock().await;
        if let Some(creator) = creators.get(file.store()) {
            return Ok(creator.clone());
        }
        let creator = storage.connect(file, true)?;
        let probe = file.parent().unwrap_or_else(|| file.clone()).child(&staged_name("probe"))?;
        storage.put(&probe, "first").await?;
        let second = creator.put(probe.key(), "second".into()).await;
        storage.delete(&probe).await?;
        match second {
            Err(object_store::Error::AlreadyExists { .. }) => {
                Ok(creators.entry(file.store().clone()).or_insert(creator).clone())
            }
            Err(error) => Err(failure(error, "create", &probe)),
            Ok(_) => Err(Error::unsupported(format!(
                "{} ignores {FORBID_OVERWRITE}, as a bucket with versioning does, so a commit could replace another",
                file.store().authority
            ))
            .advise("Use a bucket on which versioning was never switched on")),
        }
    }
}
