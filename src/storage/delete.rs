//! Deleting files, one at a time or in bulk.

use std::{collections::HashSet, iter::Peekable, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};

use super::{Backend, Location, Storage, StoreKind, cores, disk, failure, failure::asks_to_try_again};
use crate::{Error, ErrorKind, Result, invocation::Control};

/// For the files of a bulk delete that the store put off: 6 to 13 seconds in all.
pub(super) const WAITS: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(6).with_jitter();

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

    /// A denial outranks a passing failure, because sending the call again would not help.
    fn note(&mut self, error: Error) {
        let is_denial = error.kind == ErrorKind::PermissionDenied;
        if self.first_error.as_ref().is_none_or(|first| is_denial && first.kind == ErrorKind::Unavailable) {
            self.first_error = Some(error);
        }
    }

    fn refuse(&mut self, file: Location, error: object_store::Error) {
        self.note(failure(error, "delete", &file));
        self.refused.push(file);
    }
}

impl Storage {
    /// A file that is already gone counts as deleted.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        self.delete_batch(vec![location.clone()], &Control::default()).await.first_error.map_or(Ok(()), Err)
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
        let batches = std::iter::from_fn(move || next_batch(&mut files, at_once));
        let mut outcomes =
            stream::iter(batches).map(|batch| self.delete_batch(batch, control)).buffer_unordered(at_once);
        let mut all = Deletion::default();
        while let Some(outcome) = outcomes.next().await {
            all.missing.extend(outcome.missing);
            all.refused.extend(outcome.refused);
            outcome.first_error.into_iter().for_each(|error| all.note(error));
        }
        all
    }

    async fn delete_batch(&self, mut batch: Vec<Location>, control: &Control) -> Deletion {
        let Some(first) = batch.first() else {
            return Deletion::default();
        };
        let store = match control.checkpoint().and_then(|()| self.store(first)) {
            Ok(store) => store,
            Err(error) => return Deletion { refused: batch, first_error: Some(error), ..Deletion::default() },
        };
        let (count, mut waits, mut deletion) = (batch.len(), WAITS.build(), Deletion::default());
        loop {
            let put_off = delete_once(store.as_ref(), batch, &mut deletion).await;
            let Some(wait) = waits.next().filter(|_| !put_off.is_empty()) else {
                put_off.into_iter().for_each(|(file, error)| deletion.refuse(file, error));
                break;
            };
            batch = put_off.into_iter().map(|(file, _)| file).collect();
            control.cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
            if let Err(cancelled) = control.checkpoint() {
                deletion.note(cancelled);
                deletion.refused.extend(batch);
                break;
            }
        }
        control.advance(count);
        deletion
    }

    /// Removes a directory if it is empty, and says whether it did. Object stores have none to remove.
    pub async fn remove_empty_directory(&self, directory: &Location) -> bool {
        match directory.disk_path() {
            Some(path) => tokio::fs::remove_dir(path).await.is_ok(),
            // HDFS refuses to delete a directory that has something in it, but would take a file of that name.
            None if directory.capabilities().directories && matches!(self.head(directory).await, Ok(None)) => {
                async { self.store(directory).ok()?.delete(directory.key()).await.ok() }.await.is_some()
            }
            None => false,
        }
    }

    /// Makes the deletes in a directory survive a power cut, before something that depends on them.
    pub async fn sync_directory(&self, directory: &Location) -> Result<()> {
        let Some(path) = directory.disk_path() else { return Ok(()) };
        match crate::task::spawn_blocking(move || disk::sync(&path)).await? {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(failure(object_store::Error::Generic { store: "disk", source: error.into() }, "sync", directory))
            }
            _ => Ok(()),
        }
    }
}

/// One bulk delete. Notes what it left undone, and returns the files that the store put off.
async fn delete_once(
    store: &dyn ObjectStore,
    batch: Vec<Location>,
    deletion: &mut Deletion,
) -> Vec<(Location, object_store::Error)> {
    let keys: Vec<_> = batch.iter().map(|file| Ok(file.key().clone())).collect();
    let outcomes: Vec<_> = store.delete_stream(stream::iter(keys).boxed()).collect().await;
    let is_in_order = outcomes.len() == batch.len()
        && batch.iter().zip(&outcomes).all(|(file, outcome)| outcome.as_ref().ok().is_none_or(|key| key == file.key()));
    let mut put_off = Vec::new();
    if is_in_order {
        for (file, outcome) in batch.into_iter().zip(outcomes) {
            match outcome {
                Ok(_) => {}
                Err(object_store::Error::NotFound { .. }) => deletion.missing.push(file),
                Err(error) if asks_to_try_again(&error) => put_off.push((file, error)),
                Err(error) => deletion.refuse(file, error),
            }
        }
        return put_off;
    }

    // The errors do not say which files they concern, so only what the store confirmed counts as done.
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
    if let Some(file) = refused.first() {
        let unconfirmed = || object_store::Error::Generic { store: "storage", source: "no confirmation".into() };
        deletion.note(failure(error.unwrap_or_else(unconfirmed), "delete", file));
    }
    deletion.missing.extend(missing);
    deletion.refused.extend(refused);
    put_off
}

/// The next files of one store, when `at_once` batches run side by side.
fn next_batch(files: &mut Peekable<impl Iterator<Item = Location>>, at_once: usize) -> Option<Vec<Location>> {
    const LEAST_UNLINKS: usize = 64;
    let first = files.next()?;
    let (most, enough) = match first.store().kind() {
        // Threads that unlink in one directory wait for its lock, so a batch ends with a directory where it can.
        // Batches shrink towards the end, so that the threads finish together.
        StoreKind::Disk => {
            let left = files.size_hint().1.unwrap_or(usize::MAX);
            let most = (left / (2 * at_once)).clamp(LEAST_UNLINKS, disk::UNLINK_BATCH);
            (most, most / 8)
        }
        StoreKind::S3 | StoreKind::Oss => (1000, 1000),
        StoreKind::Azure => (256, 256),
        // These clients delete one by one, several at a time.
        StoreKind::Gcs | StoreKind::Hdfs => (10, 10),
    };
    let mut batch = vec![first];
    while batch.len() < most
        && let Some(last) = batch.last()
        && let Some(file) =
            files.next_if(|file| file.store() == last.store() && (batch.len() < enough || file.is_beside(last)))
    {
        batch.push(file);
    }
    Some(batch)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batches(directories: &[(&str, usize)]) -> Vec<usize> {
        let file = |directory, n| Location::parse(&format!("{directory}/{n}")).unwrap();
        let files: Vec<_> =
            directories.iter().flat_map(|(directory, count)| (0..*count).map(move |n| file(directory, n))).collect();
        let mut rest = files.clone().into_iter().peekable();
        let batches: Vec<_> = std::iter::from_fn(|| next_batch(&mut rest, 1)).collect();
        assert_eq!(batches.concat(), files);
        batches.iter().map(Vec::len).collect()
    }

    #[test]
    fn a_bulk_delete_is_full_and_of_one_store() {
        assert_eq!(batches(&[("s3://a/x", 700), ("s3://a/y", 700), ("s3://b/y", 5), ("/y", 1)]), [1000, 400, 5, 1]);
    }

    #[test]
    fn unlinks_go_by_directory_and_in_ever_smaller_batches() {
        assert_eq!(batches(&[("/a", 300), ("/b", 2), ("/c", 198), ("/d", 501)]), [300, 200, 250, 125, 64, 62]);
    }
}
