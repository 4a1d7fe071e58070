//! Which rows of which files go, and what becomes of each file. Planning writes nothing.

use std::{collections::HashSet, sync::Arc};

use arrow::compute::filter_record_batch;
use futures::TryStreamExt;

use super::{
    RowFilter, Settings, Statement,
    erase::Erasure,
    workers::{Workers, reading_cost},
};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        data::{Hidden, HiddenRows, Positions, Reader, check_readable, mask_of},
        manifest::ContentFile,
        scan::{Listed, Pruning, Scan, ScanFile},
    },
    invocation::Invocation,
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
    pub(super) fn new(file: Arc<ScanFile>, matching: &Positions, hidden: Hidden, masks: bool) -> Self {
        let action = match matching.union_len(&hidden.all) == file.file().rows {
            true => Action::Drop,
            false if masks => Action::Mask,
            false => Action::Rewrite,
        };
        Self { file, action, matched: matching - &hidden.all, matched_hidden: matching & &hidden.all, hidden }
    }
}

/// The entries that leave the table when something becomes of a file. A new mask includes the file's old ones.
pub(super) fn removed_with(file: &ScanFile, action: Action) -> impl Iterator<Item = Listed> {
    (action != Action::Mask).then_some(&file.data).into_iter().chain(&file.own_deletes).cloned()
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
    pub async fn new(statement: &Statement, call: &Invocation) -> Result<Self> {
        let (table, erase) = (&statement.table, statement.erase);
        let (settings, filter) = (Settings::of(table)?, statement.compile(call)?);
        filter.run_subqueries().await?;
        let scan = table.scan(filter.condition(), if erase { Pruning::Exact } else { Pruning::AsSpark }).await?;
        check_files(&scan)?;

        let (reader, workers) = (Reader::new(table)?, Workers::new(table, statement.memory_bytes, &call.control));
        let hidden = Arc::new(HiddenRows::new(reader.clone()));
        let jobs = scan.files.iter().map(|file| {
            let cost =
                if file.wholly_matches && file.shared_deletes.is_empty() { 0 } else { reading_cost(file.file()) };
            (cost, examine(hidden.clone(), filter.clone(), file.clone(), settings.merge_on_read, erase))
        });
        let affected = workers.run("finding rows", jobs.collect()).await?.into_iter().flatten().map(Arc::new).collect();
        let mut plan = Self { reader, filter, settings, scan, affected, erasure: None, workers };
        if erase {
            plan.extend_to_erase(&hidden).await?;
        }
        Ok(plan)
    }

    pub fn deleted_rows(&self) -> u64 {
        self.affected.iter().map(|affected| affected.matched.len()).sum()
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &Arc<Affected>> {
        self.affected.iter().filter(move |affected| affected.action == action)
    }

    pub fn removed(&self) -> Vec<Listed> {
        let with_files = self.affected.iter().flat_map(|affected| removed_with(&affected.file, affected.action));
        with_files.chain(self.erasure.iter().flat_map(|erasure| erasure.equality_deletes.iter().cloned())).collect()
    }

    pub fn changes_nothing(&self) -> bool {
        self.affected.is_empty() && self.erasure.as_ref().is_none_or(|erasure| erasure.equality_deletes.is_empty())
    }
}

fn check_files(scan: &Scan) -> Result<()> {
    let mut paths = HashSet::new();
    for file in scan.files.iter().map(|file| file.file()) {
        check_readable(file)?;
        // Deletes name a file by its path, so its two entries would each get a deletion vector.
        if !paths.insert(&file.path) {
            return Err(
                Error::corrupt(format!("the table lists {} twice", file.path)).advise("Compact the table first")
            );
        }
    }
    Ok(())
}

async fn examine(
    hidden_rows: Arc<HiddenRows>,
    filter: Arc<dyn RowFilter>,
    file: Arc<ScanFile>,
    merge_on_read: bool,
    erase: bool,
) -> Result<Option<Affected>> {
    let reader = &hidden_rows.reader;
    let matching = match matching_rows(reader, &*filter, &file).await {
        // The filter may have failed on a row that was deleted long ago.
        Err(error) if error.kind == ErrorKind::InvalidArgument && !erase && file.deletes().next().is_some() => {
            evaluate(reader, &*filter, file.file(), &hidden_rows.of(&file).await?.all).await?
        }
        outcome => outcome?,
    };
    if matching.is_empty() {
        return Ok(None);
    }
    let hidden = hidden_rows.of(&file).await?;
    let affected = Affected::new(file, &matching, hidden, merge_on_read && !erase);
    Ok((erase || !affected.matched.is_empty()).then_some(affected))
}

/// The rows in a file that match, visible or not.
pub(super) async fn matching_rows(reader: &Reader, filter: &dyn RowFilter, file: &ScanFile) -> Result<Positions> {
    if !file.wholly_matches {
        return evaluate(reader, filter, file.file(), &Positions::new()).await;
    }
    let mut all = Positions::new();
    all.insert_range(0..file.file().rows);
    Ok(all)
}

pub(super) async fn evaluate(
    reader: &Reader,
    filter: &dyn RowFilter,
    file: &ContentFile,
    skipped: &Positions,
) -> Result<Positions> {
    let (mut matching, mut start) = (Positions::new(), 0);
    let mut batches = reader.read(file, filter.columns());
    while let Some(batch) = batches.try_next().await? {
        if skipped.is_empty() {
            matching.extend(filter.matches(&batch)?.values().set_indices().map(|row| start + row as u64));
        } else {
            let visible = mask_of(skipped, start, batch.num_rows(), false);
            let matches = filter.matches(&filter_record_batch(&batch, &visible)?)?;
            let rows = visible.values().set_indices().zip(matches.values());
            matching.extend(rows.filter(|(_, matches)| *matches).map(|(row, _)| start + row as u64));
        }
        start += batch.num_rows() as u64;
    }
    matching.optimize();
    Ok(matching)
}
