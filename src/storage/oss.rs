//! Alibaba Cloud's OSS speaks S3's protocol, but has a header of its own for a write that must not replace a file.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use object_store::{ObjectStore, ObjectStoreExt};

use super::{Location, Storage, cloud::FORBID_OVERWRITE, failure, staged_name};
use crate::{Error, Result};

/// Versioning may be switched on while we run.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

impl Storage {
    /// A bucket with versioning ignores the header, so this creates a scratch file twice.
    pub(super) async fn oss_creator(&self, file: &Location) -> Result<Arc<dyn ObjectStore>> {
        let storage = self.granted_for(file).unwrap_or(self);
        let mut creators = storage.oss_creators.lock().await;
        if let Some((_, creator)) = creators.get(file.store()).filter(|(seen, _)| seen.elapsed() < TRUSTED_FOR) {
            return Ok(creator.clone());
        }
        let creator = storage.connect(file, true)?;
        let probe = file.parent().unwrap_or_else(|| file.clone()).child(&staged_name("probe"))?;
        storage.put(&probe, "first").await?;
        let second = creator.put(probe.key(), "second".into()).await;
        storage.delete(&probe).await?;
        match second {
            Err(object_store::Error::AlreadyExists { .. }) => {
                creators.insert(file.store().clone(), (Instant::now(), creator.clone()));
                Ok(creator)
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
