//! Makes the plan of a delete, by finding the rows that match. Planning writes nothing.

use std::{collections::HashSet, sync::Arc};

use super::{
    Affected, Plan, RowFilter, Settings, Statement,
    filter::{evaluate, matching_rows},
    workers::{Workers, reading_cost},
};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        data::{HiddenRows, Reader, check_readable},
        scan::{Pruning, Scan, ScanFile},
        sql,
    },
    invocation::Invocation,
};

impl Statement {
    pub fn compile(&self, call: &Invocation) -> Result<Arc<dyn RowFilter>> {
        sql::compile(self, call)
    }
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
