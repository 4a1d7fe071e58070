//! `remove_orphan_files` for `database.*`.

use super::{call::Call, guards, runner::Runner, tables::existing_tables};
use crate::{
    Error, Result,
    api::{RemoveOrphanFilesRequest, cell::Value},
    catalog::TableName,
    report::{Report, sample},
};

/// Previews every table before changing any, so that one damaged table stops the call while nothing is done.
pub(super) async fn run(
    runner: &Runner,
    call: &Call<'_>,
    request: &RemoveOrphanFilesRequest,
    database: &str,
) -> Result<Report> {
    if request.expected_snapshot_id.is_some() {
        return Err(Error::invalid(format!("expected_snapshot_id belongs to one table, not to {database}.*")));
    }
    let mut total = Report::default();
    let mut tables = Vec::new();
    for (name, _, location) in existing_tables(call.catalog, Some(database.trim_matches('`'))).await? {
        guards::check_member(call.catalog, &location, &call.invocation.context)?;
        tables.push(name);
    }
    if !request.dry_run {
        for name in &tables {
            let preview = run_on_member(runner, call, request, name, true).await;
            preview.map_err(|error| error.advise("No table was changed"))?;
        }
    }
    let mut sums = [0_u64; 2];
    for (position, name) in tables.iter().enumerate() {
        let mut report = match run_on_member(runner, call, request, name, request.dry_run).await {
            Ok(report) => report,
            Err(error) if request.dry_run => return Err(error),
            Err(error) => return Err(error.advise(account(&tables, position))),
        };
        for (sum, figure) in sums.iter_mut().zip(figures(&report)?) {
            *sum = sum.saturating_add(figure);
        }
        report.warnings.iter_mut().for_each(|warning| *warning = format!("{name}: {warning}"));
        report.details.iter_mut().for_each(|detail| detail.value = format!("{name}: {}", detail.value));
        total.absorb(report);
    }
    total.detail("tables", tables.len());
    total.set_texts("result", sums.map(|sum| sum.to_string()));
    Ok(total)
}

async fn run_on_member(
    runner: &Runner,
    call: &Call<'_>,
    request: &RemoveOrphanFilesRequest,
    name: &TableName,
    dry_run: bool,
) -> Result<Report> {
    let mut invocation = call.invocation.clone();
    invocation.control.checkpoint()?;
    invocation.dry_run = dry_run;
    invocation.context.expected_location.clear();
    let procedure = RemoveOrphanFilesRequest { table: name.qualified(), dry_run, ..request.clone() }.into();
    let replayed = call.replayed.clone();
    let call = Call { procedure: &procedure, invocation, replayed, is_named_by_caller: false, ..*call };
    runner.run_on_table(&call, name).await
}

/// The two result rows: files, then bytes.
fn figures(report: &Report) -> Result<Vec<u64>> {
    let figure = |value: &Option<Value>| match value {
        Some(Value::Text(text)) => text.parse().ok(),
        _ => None,
    };
    let cells = report.rows.iter().flat_map(|row| &row.cells);
    let figures: Option<Vec<u64>> = cells.map(|cell| figure(&cell.value)).collect();
    figures.ok_or_else(|| Error::internal("remove_orphan_files did not return two numbers"))
}

fn account(tables: &[TableName], failed: usize) -> String {
    let names = |names: &[TableName]| if names.is_empty() { "none".to_owned() } else { sample(names) };
    let (done, rest) = tables.split_at(failed);
    format!("Tables done: {}. Not done: {}", names(done), names(rest))
}
