//! Deleting files, one at a time or in bulk.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use object_store::{ObjectStoreExt, path::Path};

use super::{Backend, Location, Storage, cores, disk, failure, unless_missing};
use crate::{Error, Result, invocation::Control};

/// What a bulk delete left undone. Every other file was removed.
#[derive(Debug, Default)]
pub struct Deletion {
    /// Already gone. S3 and Azure do not tell.
    pub missing: Vec<Location>,
    /// Possibly still there.
    pub refused: Vec<Location>,
    /// The first refusal, or the cancellation.
    pub first_error: Option<Error>,
}

impl Deletion {
    /// Fails if any file may still be there.
    pub fn complete(&self) -> Result<()> {
        match &self.first_error {
            Some(error) => Err(error.clone().advise(format!("{} files were not deleted", self.refused.len()))),
            None => Ok(()),
        }
    }
}

impl Storage {
    /// A file that is already gone counts as deleted.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        unless_missing(self.store(location)?.delete(location.key()).await, "delete", location).map(drop)
    }

    /// Deletes in no particular order. Files of one directory go fastest when they come together.
    pub async fn delete_all<I>(&self, files: I, control: &Control) -> Deletion
    where
        I: IntoIterator<Item = Location>,
        I::IntoIter: Send,
    {
        let mut files = files.into_iter().peekable();
        let Some(first) = files.peek() else {
            return Deletion::default();
        };
        let at_once = match first.store().backend {
            Backend::Local => cores() + 1,
            _ => self.max_requests.min(32),
        };
        let batches = std::iter::from_fn(move || {
            let mut batch = vec![files.next()?];
            let store = batch.first()?.store().clone();
            while batch.len() < batch_size(store.backend)
                && let Some(file) = files.next_if(|file| *file.store() == store)
            {
                batch.push(file);
            }
            Some(batch)
        });
        let mut outcomes =
            stream::iter(batches).map(|batch| self.delete_batch(batch, control)).buffer_unordered(at_once);
        let mut all = Deletion::default();
        while let Some(outcome) = outcomes.next().await {
            all.missing.extend(outcome.missing);
            all.refused.extend(outcome.refused);
            all.first_error = all.first_error.or(outcome.first_error);
        }
        all
    }

    async fn delete_batch(&self, batch: Vec<Location>, control: &Control) -> Deletion {
        let Some(first) = batch.first() else {
            return Deletion::default();
        };
        let store = match control.checkpoint().and_then(|()| self.store(first)) {
            Ok(store) => store,
            Err(error) => return Deletion { refused: batch, first_error: Some(error), ..Deletion::default() },
        };
        let keys: Vec<_> = batch.iter().map(|file| Ok(file.key().clone())).collect();
        let outcomes: Vec<_> = store.delete_stream(stream::iter(keys).boxed()).collect().await;
        control.advance(batch.len());
        if outcomes.len() == batch.len() && outcomes.iter().all(Result::is_ok) {
            return Deletion::default();
        }

        // An error need not say which file it concerns, so only what the store confirmed counts as done.
        let (mut done, mut missing, mut error) = (HashSet::<Path>::new(), HashSet::<String>::new(), None);
        for outcome in outcomes {
            match outcome {
                Ok(key) => done.extend([key]),
                Err(object_store::Error::NotFound { path, .. }) => {
                    missing.extend([path.trim_start_matches('/').to_owned()])
                }
                Err(other) => error = error.or(Some(other)),
            }
        }
        let (missing, refused): (Vec<_>, Vec<_>) = batch
            .into_iter()
            .filter(|file| !done.contains(file.key()))
            .partition(|file| missing.contains(file.key().as_ref()));
        let unconfirmed = || object_store::Error::Generic { store: "storage", source: "no confirmation".into() };
        let first_error = refused.first().map(|file| failure(error.unwrap_or_else(unconfirmed), "delete", file));
        Deletion { missing, refused, first_error }
    }

    /// Removes a directory if it is empty, and says whether it did. Object stores have none to remove.
    pub async fn remove_empty_directory(&self, directory: &Location) -> bool {
        directory.is_local() && tokio::fs::remove_dir(disk::file_path(directory.key())).await.is_ok()
    }

    /// Makes the deletes in a directory survive a power cut, before something that depends on them.
    pub async fn sync_directory(&self, directory: &Location) -> Result<()> {
        if !directory.is_local() {
            return Ok(());
        }
        let path = disk::file_path(directory.key());
        match tokio::task::spawn_blocking(move || disk::sync(&path)).await? {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(failure(object_store::Error::Generic { store: "disk", source: error.into() }, "sync", directory))
            }
            _ => Ok(()),
        }
    }
}

fn batch_size(backend: Backend) -> usize {
    match backend {
        Backend::Local | Backend::S3 => 1000,
        Backend::Azure => 256,
        // The client deletes one by one, ten at a time.
        Backend::Gcs => 10,
    }
}
