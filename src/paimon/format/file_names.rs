//! How files are named in the directories of a branch.

use crate::storage::FileInfo;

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
