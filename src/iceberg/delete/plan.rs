//! Which rows of which files go, and what becomes of each file.

use std::sync::Arc;

use ::iceberg::spec::FormatVersion;

use super::{RowFilter, Settings};
use crate::{
    Result,
    iceberg::{
        data::{Hidden, Positions, Reader, WriteSettings},
        rewrite::{Found, Uncover, Workers},
        scan::{Listed, Scan, ScanFile},
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// No row is left, so the file leaves the table.
    Drop,
    Rewrite,
    /// The file stays, under a position delete file or a deletion vector.
    Mask,
}

#[derive(Debug)]
pub struct Affected {
    pub file: Arc<ScanFile>,
    pub action: Action,
    /// The visible rows that match.
    pub matched: Positions,
    /// The rows that match and that earlier deletes already hide.
    pub matched_hidden: Positions,
    pub hidden: Hidden,
}

impl Affected {
    /// `None` if the file stays as it is.
    pub(super) fn of(file: &Arc<ScanFile>, found: &Found, uncover: Uncover, erase: bool, masks: bool) -> Option<Self> {
        let affected = Self::new(file.clone(), &found.matching, found.hidden(), masks);
        let has_rows = !affected.matched.is_empty() || (erase && !found.matching.is_empty());
        (has_rows || uncover.reveals(&affected.hidden)).then_some(affected)
    }

    pub(super) fn new(file: Arc<ScanFile>, matching: &Positions, hidden: Hidden, masks: bool) -> Self {
        let action = match matching.union_len(&hidden.all) == file.file().rows {
            true => Action::Drop,
            false if masks => Action::Mask,
            false => Action::Rewrite,
        };
        // An empty intersection would still take memory, for each of maybe a million files.
        let matched_hidden = if hidden.all.is_empty() { Positions::new() } else { matching & &hidden.all };
        Self { file, action, matched: matching - &hidden.all, matched_hidden, hidden }
    }
}

/// The entries that leave the table when something becomes of a file. A new mask includes the file's old ones.
fn removed_with(file: &ScanFile, action: Action) -> impl Iterator<Item = &Listed> {
    (action != Action::Mask).then_some(&file.data).into_iter().chain(&file.own_deletes)
}

#[derive(Debug, Default)]
pub struct Erasure {
    /// The equality delete files that hold the key of an erased row. They leave the table.
    pub equality_deletes: Vec<Listed>,
    /// The position delete files that hold a copy of an erased row, and do not leave with a data file anyway.
    pub(crate) position_deletes: Vec<Listed>,
    /// The head has values of an erased row as the bounds of a removed file, so a commit is due even if no file changes.
    pub(crate) forgets_bounds: bool,
    /// The snapshots that physically hold a matching row or its key, oldest first.
    pub snapshots: Vec<i64>,
}

impl Erasure {
    pub(super) fn delete_files(&self) -> impl Iterator<Item = &Listed> {
        self.equality_deletes.iter().chain(&self.position_deletes)
    }
}

pub struct Plan {
    pub reader: Reader,
    pub filter: Arc<dyn RowFilter>,
    pub settings: Settings,
    /// The files that statistics could not rule out.
    pub scan: Scan,
    pub affected: Vec<Arc<Affected>>,
    pub erasure: Option<Erasure>,
    pub(super) workers: Workers,
}

impl Plan {
    pub fn deleted_rows(&self) -> u64 {
        self.affected.iter().map(|affected| affected.matched.len()).sum()
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &Arc<Affected>> {
        self.affected.iter().filter(move |affected| affected.action == action)
    }

    pub fn removed(&self) -> Vec<Listed> {
        self.leaving().cloned().collect()
    }

    pub(super) fn leaving(&self) -> impl Iterator<Item = &Listed> {
        let with_files = self.affected.iter().flat_map(|affected| removed_with(&affected.file, affected.action));
        with_files.chain(self.erasure.iter().flat_map(Erasure::delete_files))
    }

    /// How the plan's copies and position delete files are written, if it has any. Fails for a table that we cannot write.
    pub(crate) fn write_settings(&self) -> Result<Vec<WriteSettings>> {
        let (table, has) = (&self.reader.table, |action| self.with_action(action).next().is_some());
        let copies = has(Action::Rewrite).then(|| WriteSettings::for_copies(table));
        let masks = has(Action::Mask) && table.metadata.format_version() != FormatVersion::V3;
        copies.into_iter().chain(masks.then(|| WriteSettings::for_deletes(&table.metadata))).collect()
    }

    pub fn changes_nothing(&self) -> bool {
        let is_done = |erasure: &Erasure| erasure.delete_files().next().is_none() && !erasure.forgets_bounds;
        self.affected.is_empty() && self.erasure.as_ref().is_none_or(is_done)
    }
}
