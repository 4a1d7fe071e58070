//! Which of some files no snapshot of a table names. Nothing is deleted here.

use super::{
    candidates::{Candidate, Candidates},
    live::LiveFiles,
};
use crate::{
    Result,
    iceberg::Table,
    invocation::Control,
    report::{FileKind, Report},
    storage::FileInfo,
};

/// `files` were listed before this version of the table was loaded.
pub(crate) async fn unnamed(table: &Table, mut files: Vec<FileInfo>, control: &Control) -> Result<Vec<FileInfo>> {
    let mut candidates = Candidates::default();
    for file in &files {
        candidates.add(file.location.clone(), Candidate { kind: FileKind::Data, size: file.size, snapshot_id: None });
    }
    LiveFiles::default().spare(table, &mut candidates, &mut Report::default(), control).await?;
    files.retain(|file| candidates.files.contains_key(&file.location));
    Ok(files)
}
