//! `delete_from_dataset`: what Spark's `DELETE FROM t AS target WHERE …` does, and the report of it.
//!
//! It removes no file from storage. The old snapshots keep the rows until they expire.

use std::{collections::BTreeSet, sync::Arc};

use ::iceberg::spec::FormatVersion;
use futures::{StreamExt, stream};

use crate::{
    Result,
    api::DeleteFromDatasetRequest,
    iceberg::{
        data::{Format, arrow_schema, select_rows},
        delete::{Action, Affected, Plan, Settings, Statement},
    },
    invocation::Invocation,
    report::{Dataset, FileKind, FileRow, Part, Report, sample},
};

const MAX_PARTS: usize = 64;
/// Keeps a reply within the size of a gRPC message.
const MAX_NAMED_FILES: usize = 1000;

pub async fn run(statement: Statement, request: &DeleteFromDatasetRequest, call: &Invocation) -> Result<Report> {
    statement.table.begin(&Invocation { dry_run: call.dry_run || request.validate_only, ..call.clone() }).await?;
    let mut report = Report { snapshot_id: statement.table.head_id()?, ..Report::default() };
    if request.validate_only {
        Settings::of(&statement.table)?;
        statement.compile_aside(call).await?;
        return Ok(report);
    }
    let Some((plan, committed)) = statement.run_with(None, call).await? else { return Ok(report) };
    report = Report { snapshot_id: plan.reader.table.head_id()?, ..plan.result(plan.scan.rows, committed) };
    report.files.push(Arc::new(file_rows(&plan)));

    let read = plan.scan.files.iter().filter(|file| !file.wholly_matches).count();
    report.detail("files_searched", read);
    if request.explain {
        plan.filter.explain().into_iter().for_each(|line| report.detail("plan", line));
    }
    if plan.scan.overlooked > 0 {
        report.warn(format!(
            "{} file(s) may hold NaN, which is greater than any number, but were skipped by their bounds as Spark skips \
             them; add `OR isnan(column)` to delete those rows too",
            plan.scan.overlooked
        ));
    }
    property_warnings(&plan).into_iter().for_each(|warning| report.warn(warning));
    if replaces_format(&plan) {
        report.warn(
            "new data and delete files are Parquet, although the table uses ORC or Avro; a table may mix formats",
        );
    }
    describe_erasure(&plan, &mut report);
    if plan.erasure.is_some() {
        match describe_leftovers(&plan, &mut report, call).await {
            Err(error) if !call.dry_run => {
                report.warn(format!("the erase is done, but orphan files could not be searched for the rows: {error}"));
            }
            outcome => outcome?,
        }
    }
    Ok(report)
}

/// Settings that cannot be made have failed the delete already.
fn property_warnings(plan: &Plan) -> BTreeSet<String> {
    let writers = plan.write_settings().into_iter().flatten();
    writers.flat_map(|settings| settings.warnings).chain(plan.reader.table.metadata.odd_flags()).collect()
}

/// Whether a new Parquet file belongs to a file of another format, or the table asks for another.
fn replaces_format(plan: &Plan) -> bool {
    let metadata = &plan.reader.table.metadata;
    let is_other = |format: &str| Format::named(format) != Some(Format::Parquet);
    let writes = |action, asked: Option<&str>| {
        plan.with_action(action).any(|affected| is_other(&affected.file.file().format) || asked.is_some_and(is_other))
    };
    let for_data = metadata.text_property("write.format.default");
    writes(Action::Rewrite, for_data)
        || (metadata.format_version() != FormatVersion::V3
            && writes(Action::Mask, metadata.text_property("write.delete.format.default").or(for_data)))
}

fn file_rows(plan: &Plan) -> Vec<FileRow> {
    let data = plan.affected.iter().map(|affected| {
        let verb = match affected.action {
            Action::Drop => "dropped",
            Action::Rewrite => "rewritten",
            Action::Mask => "given deletes",
        };
        let file = affected.file.file();
        let reason =
            format!("{verb}: {} of {} rows match", affected.matched.len(), file.rows - affected.hidden.all.len());
        FileRow { path: file.path.clone(), kind: FileKind::Data, size_bytes: file.size, reason }
    });
    let deletes = plan.erasure.iter().flat_map(|erasure| {
        let keys = erasure.equality_deletes.iter().map(|delete| (delete, "the key"));
        keys.chain(erasure.position_deletes.iter().map(|delete| (delete, "a copy")))
    });
    let deletes = deletes.map(|(delete, what)| FileRow {
        path: delete.entry.file.path.clone(),
        kind: FileKind::Delete,
        size_bytes: delete.entry.file.size,
        reason: format!("dropped: it holds {what} of an erased row"),
    });
    data.chain(deletes).collect()
}

fn describe_erasure(plan: &Plan, report: &mut Report) {
    let (Some(erasure), table) = (&plan.erasure, &plan.reader.table) else { return };
    report
        .detail("hidden_rows_erased", plan.affected.iter().map(|affected| affected.matched_hidden.len()).sum::<u64>());
    report.detail("equality_delete_files_dropped", erasure.equality_deletes.len());
    report.detail("position_delete_files_dropped", erasure.position_deletes.len());
    erasure.snapshots.iter().for_each(|id| report.detail("held_by_snapshot", id));
    for (name, reference) in table.metadata.refs.iter().filter(|(name, _)| **name != table.branch) {
        if erasure.snapshots.contains(&reference.snapshot_id) {
            report.detail(if reference.is_branch() { "held_by_branch" } else { "held_by_tag" }, name);
        }
    }
    if !erasure.snapshots.is_empty() {
        report.warn(format!(
            "{} snapshot(s) still hold the rows: erase them from each branch and delete each tag that the reply names, \
             then expire those snapshots",
            erasure.snapshots.len()
        ));
    }
}

async fn describe_leftovers(plan: &Plan, report: &mut Report, call: &Invocation) -> Result<()> {
    let leftovers = plan.leftovers(&call.control).await?;
    leftovers.iter().take(MAX_NAMED_FILES).for_each(|file| report.detail("held_by_file", &file.location));
    if !leftovers.is_empty() {
        let described = leftovers.iter().map(|file| match &file.doubt {
            Some(doubt) => format!("{} (not searched: {doubt})", file.location),
            None => file.location.to_string(),
        });
        report.warn(format!(
            "{} file(s) that no snapshot of this table names hold the rows, or may: {}; remove_orphan_files takes those \
             in the table's directory once they are older than its older_than",
            leftovers.len(),
            sample(described)
        ));
    }
    Ok(())
}

/// The visible rows that the delete would remove, with every column.
pub async fn matching_rows(statement: Statement, call: &Invocation) -> Result<Dataset> {
    call.check_latest(statement.table.head_id()?)?;
    let plan = Plan::new(&statement, call).await?;
    plan.affected
        .iter()
        .for_each(|affected| crate::pins::will_read(&affected.file.file().path, affected.matched.len()));
    crate::pins::will_read("schema", statement.table.schema().schema_id().unsigned_abs().into());
    let columns = statement.table.schema().as_struct().fields().to_vec();
    let part = |share: &[Arc<Affected>]| -> Part {
        let (reader, columns, share) = (plan.reader.clone(), columns.clone(), share.to_vec());
        Arc::new(move || {
            let (reader, columns) = (reader.clone(), columns.clone());
            let rows = move |affected: Arc<Affected>| {
                select_rows(reader.read(affected.file.file(), &columns), affected.matched.clone(), true)
            };
            stream::iter(share.clone()).flat_map(rows).boxed()
        })
    };
    let mut parts: Vec<Part> = plan.affected.chunks(plan.affected.len().div_ceil(MAX_PARTS).max(1)).map(part).collect();
    if parts.is_empty() {
        parts.push(part(&[]));
    }
    Ok(Dataset { schema: arrow_schema(&columns)?, parts, rows: Some(plan.deleted_rows()) })
}
