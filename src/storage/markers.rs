//! The empty objects with which Hadoop and other tools mark a directory on an object store.

use futures::{StreamExt, TryStreamExt, future, stream};

use super::{FileInfo, Location, Storage, unless_missing};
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
        let keys = [directory.key().clone().join(""), directory.key().clone()];
        let outcomes: Vec<_> = self.store(directory)?.delete_stream(stream::iter(keys.map(Ok)).boxed()).collect().await;
        outcomes.into_iter().try_for_each(|outcome| unless_missing(outcome, "delete", directory).map(drop))
    }
}
