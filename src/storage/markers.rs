//! The empty objects with which Hadoop and other tools mark a directory on an object store.

use backon::Retryable;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::{FileInfo, Location, Storage, delete::WAITS, failure, failure::asks_to_try_again};
use crate::Result;

impl FileInfo {
    /// Whether it only marks a directory, given the directories beside it. The usual marker, `<directory>/`, is not
    /// listed as a file at all.
    pub(crate) fn is_marker(&self, directories: &[Location]) -> bool {
        self.size == 0 && (self.location.name().ends_with("_$folder$") || directories.contains(&self.location))
    }
}

impl Storage {
    /// Whether a listed directory of an object store is there only through its markers.
    pub(crate) async fn has_only_markers(&self, directory: &Location) -> Result<bool> {
        if directory.capabilities().directories {
            return Ok(false);
        }
        self.list_recursively(directory)?.try_all(|file| future::ready(file.size == 0)).await
    }

    /// Removes what is left of a directory whose files are gone. A file that has appeared in it stays.
    pub(crate) async fn remove_directory(&self, directory: &Location) -> Result<()> {
        if directory.capabilities().directories {
            self.remove_empty_directory(directory).await;
            return Ok(());
        }
        // Both spellings go in one request: the S3 client looks up a refused key without its final `/`.
        let (store, keys) = (self.store(directory)?, [directory.key().clone().join(""), directory.key().clone()]);
        let delete = || async {
            let outcomes: Vec<_> = store.delete_stream(stream::iter(keys.clone().map(Ok)).boxed()).collect().await;
            let mut errors = outcomes.into_iter().filter_map(Result::err);
            errors.find(|error| !matches!(error, object_store::Error::NotFound { .. })).map_or(Ok(()), Err)
        };
        delete.retry(WAITS).when(asks_to_try_again).await.map_err(|error| failure(error, "delete", directory))
    }
}
