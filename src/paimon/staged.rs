//! What a crash leaves of our writes to a disk, in the directories where nothing else is ever an orphan.

use futures::TryStreamExt;

use super::Table;
use crate::{
    Result, journal,
    storage::{FileInfo, is_staged},
};

/// Below a branch's directory.
const DIRECTORIES: [&str; 4] = ["tag", "tag/tag-success-file", "consumer", "metadata"];

impl Table {
    pub(crate) async fn staged_files(&self) -> Result<Vec<FileInfo>> {
        if !self.location.capabilities().atomic_rename {
            return Ok(Vec::new());
        }
        let records = self.storage.list_recursively(&self.location.child(journal::DIRECTORY)?)?;
        let mut files: Vec<FileInfo> = records.try_collect().await?;
        for branch in self.branches().await? {
            for directory in DIRECTORIES {
                files.extend(self.storage.list(&self.branch_directory(&branch)?.join(directory)?).await?.files);
            }
        }
        files.retain(|file| is_staged(file.location.name()));
        Ok(files)
    }
}
