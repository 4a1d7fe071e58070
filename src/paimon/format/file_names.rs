//! How branches, and the files in their directories, are named.

use crate::{
    Result,
    storage::{FileInfo, Location},
};

pub const MAIN_BRANCH: &str = "main";
pub const EARLIEST: &str = "EARLIEST";
pub const LATEST: &str = "LATEST";

pub(crate) fn branch_directory(table: &Location, branch: &str) -> Result<Location> {
    match branch {
        MAIN_BRANCH => Ok(table.clone()),
        _ => table.join("branch")?.join(&format!("branch-{branch}")),
    }
}

/// The files called `<prefix><number>`, by number.
pub(crate) fn numbered(files: Vec<FileInfo>, prefix: &str) -> Vec<(i64, FileInfo)> {
    let id = |file: &FileInfo| {
        let digits = file.location.name().strip_prefix(prefix)?;
        digits.parse::<i64>().ok().filter(|id| (0..i64::MAX).contains(id) && id.to_string() == digits)
    };
    let mut files: Vec<_> = files.into_iter().filter_map(|file| Some((id(&file)?, file))).collect();
    files.sort_by_key(|(id, _)| *id);
    files
}
