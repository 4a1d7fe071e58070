//! What `undo_rollback` needs. The files may be old, but they have been orphans only since the rollback.

use foldhash::HashSet;

use super::{
    candidate_index::CandidateIndex,
    candidates::Id,
    reach::{Files, Reach, RootManifests},
    reached::find_reached,
};
use crate::{
    Result,
    error::reason,
    invocation::Control,
    journal::Entry,
    paimon::{Table, all_roots::AllRoots, rollback::Rollback},
    report::{CallResult, Report},
};

/// The rollbacks that can still be undone.
#[derive(Default)]
pub(super) struct Undoable {
    recent: Vec<Rollback>,
    /// Made before the cut-off.
    pub old: Vec<Rollback>,
}

impl Undoable {
    pub(super) fn among(
        mut records: Vec<Entry<Rollback>>,
        all_roots: &AllRoots,
        cutoff: i64,
        report: &mut Report,
    ) -> Result<Self> {
        records.sort_by(|a, b| a.file.location.cmp(&b.file.location));
        records.dedup_by(|a, b| a.file == b.file);
        let mut undoable = Self::default();
        for Entry { file, body } in records {
            match body {
                Ok(rollback) => {
                    let latest = all_roots.branch(&rollback.target.branch).and_then(|branch| branch.snapshots.last());
                    if latest.is_some_and(|latest| rollback.can_be_undone(latest)) {
                        let list = if file.modified < cutoff { &mut undoable.old } else { &mut undoable.recent };
                        list.push(rollback);
                    }
                }
                Err(_) if file.modified < cutoff => {}
                Err(error) if error.reason == reason::UNKNOWN_FORMAT_VERSION => {
                    return Err(error.at("cannot tell which files a recent rollback needs for its undo"));
                }
                Err(error) => {
                    report.warn(format!("a recent rollback cannot be undone, so nothing stays for it: {error}"))
                }
            }
        }
        Ok(undoable)
    }

    /// Takes out of `orphans` those that a recent rollback withdrew, and says so.
    pub(super) async fn spare(
        &self,
        table: &Table,
        index: &mut CandidateIndex,
        orphans: &mut HashSet<Id>,
        control: &Control,
        result: &mut CallResult,
    ) -> Result<()> {
        let named = Reach { tree: true, files: Files::Named, indexes: true, changelog: true, ..Reach::default() };
        for rollback in &self.recent {
            let withdrawn = rollback.withdrawn.iter().map(|root| (root.clone(), named)).collect();
            let withdrawn = RootManifests::load_all(table, withdrawn).await?;
            index.search(table, &withdrawn, control).await?;
            let reached = find_reached(table, index, &withdrawn)?;
            let spared: Vec<Id> = orphans.extract_if(|candidate| reached.by(*candidate).is_some()).collect();
            let bytes: u64 = spared.iter().filter_map(|id| index.candidates.files.get(*id)?.size).sum();
            if !spared.is_empty() {
                let (files, target) = (spared.len(), &rollback.target);
                result.keep(format!(
                    "undo_rollback still needs {files} files ({bytes} bytes), until the rollback to {target} is \
                         older than the cut-off"
                ));
            }
        }
        Ok(())
    }
}
