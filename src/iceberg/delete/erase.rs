//! What erasing adds to a delete: delete files that hold a key or a row go too, and so must the rows that they hide.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Action, Affected, Plan,
    holders::{Answers, Search},
    plan::Erasure,
};
use crate::{
    Result,
    iceberg::{
        Table,
        data::WriteSettings,
        manifest::DataContentType,
        prune::Condition,
        rewrite::{Done, Kind, Uncover},
        scan::{Pruning, ScanFile, Scanner, by_path},
    },
};

pub(super) struct Eraser {
    answers: Answers,
    scanner: Scanner,
    /// Every live file that has deletes, if the table as it was last seen has been scanned for them.
    with_deletes: Option<Vec<Arc<ScanFile>>>,
    was_needed: bool,
}

impl Eraser {
    pub(super) fn new(table: &Table) -> Self {
        let scanner = Scanner::new(table, &Condition::Constant(Some(true)), Pruning::Exact);
        Self { answers: Answers::default(), scanner, with_deletes: None, was_needed: false }
    }

    /// The files beyond the filter's that outputs may have been made from.
    pub(super) async fn look(&mut self, table: &Table, has_outputs: bool) -> Result<&[Arc<ScanFile>]> {
        self.with_deletes = None;
        // Outputs at the first look are a job's.
        let is_first = self.answers.is_empty();
        if has_outputs && (self.was_needed || is_first) { self.files_with_deletes(table).await } else { Ok(&[]) }
    }

    async fn files_with_deletes(&mut self, table: &Table) -> Result<&[Arc<ScanFile>]> {
        if self.with_deletes.is_none() {
            let mut files = self.scanner.scan(table).await?.files;
            files.retain(|file| file.deletes().next().is_some());
            self.with_deletes = Some(files);
        }
        Ok(self.with_deletes.as_deref().unwrap_or_default())
    }

    /// Completes a plan that has the files with matching rows, or returns the tasks that must come first.
    pub(super) async fn extend(
        &mut self,
        plan: &mut Plan,
        done: &Done,
        writes: bool,
    ) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>> {
        let mut erasure = Search::new(plan, &mut self.answers).erasure().await?;
        // A delete file hides other rows too. Their files must lose them for good before it can go.
        let leaving: HashSet<&str> = erasure.delete_files().map(|delete| delete.entry.file.path.as_str()).collect();
        let (mut tasks, mut uncovered) = (Vec::new(), Vec::new());
        if !leaving.is_empty() {
            self.was_needed = true;
            let head = plan.reader.table.head()?.map_or(0, |head| head.sequence_number());
            let matching: HashMap<&str, &Affected> =
                plan.affected.iter().map(|of| (of.file.file().path.as_str(), &**of)).collect();
            for file in self.files_with_deletes(&plan.reader.table).await? {
                let Some((uncover, newest)) = losses(file, &leaving) else { continue };
                // An older output has not applied that delete, and relies on its staying.
                let output = done.of(file).filter(|output| output.basis.sequence_number >= newest.min(head));
                if let Some(affected) = matching.get(file.file().path.as_str()) {
                    if output.is_none() && affected.action != Action::Drop {
                        tasks.push((Kind::Delete { searches: true, uncover }, vec![affected.file.clone()]));
                    }
                    continue;
                }
                let found = output.and_then(|output| Some((output.made.found.as_ref()?, output.made.added.is_empty())));
                match found.map(|(found, is_bare)| (Affected::of(file, found, uncover, true, false), is_bare)) {
                    Some((None, _)) => {}
                    Some((Some(affected), is_bare)) if !(writes && is_bare && affected.action == Action::Rewrite) => {
                        uncovered.push(Arc::new(affected));
                    }
                    examined => {
                        // A task makes no copy for a table that we cannot write, and would be asked for ever.
                        if examined.is_some() {
                            WriteSettings::for_copies(&plan.reader.table)?;
                        }
                        tasks.push((Kind::Delete { searches: false, uncover }, vec![file.clone()]));
                    }
                }
            }
        }
        plan.affected.extend(uncovered);
        by_path(plan.affected.iter().map(|affected| &affected.file))?;
        without_own_deletes(&mut erasure, plan);
        plan.erasure = Some(erasure);
        Ok(tasks)
    }
}

/// The kinds of a file's deletes that leave, and the highest sequence number among them.
fn losses(file: &ScanFile, leaving: &HashSet<&str>) -> Option<(Uncover, i64)> {
    let (mut uncover, mut newest) = (Uncover::default(), None);
    for delete in file.deletes().filter(|delete| leaving.contains(delete.file.path.as_str())) {
        uncover.keys |= delete.file.content == DataContentType::EqualityDeletes;
        uncover.positions |= delete.file.content == DataContentType::PositionDeletes;
        newest = newest.max(Some(delete.sequence_number));
    }
    Some((uncover, newest?))
}

/// Those leave with their data file anyway.
fn without_own_deletes(erasure: &mut Erasure, plan: &Plan) {
    let own = plan.affected.iter().flat_map(|affected| &affected.file.own_deletes);
    let leaving_anyway: HashSet<_> = own.map(|delete| delete.entry.file.key()).collect();
    erasure.position_deletes.retain(|delete| !leaving_anyway.contains(&delete.entry.file.key()));
}
