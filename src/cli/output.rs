//! Replies and listings, as a table or as JSON.

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::DataType,
    util::display::{ArrayFormatter, FormatOptions},
};
use clap::ValueEnum;
use futures::TryStreamExt;
use indicatif::HumanBytes;
use serde_json::{Map, Value, json};

use super::{
    rows::Rows,
    terminal::{note, print, print_line, printable},
};
use crate::{
    Result,
    api::{CallReply, Cell, Row, cell},
};

/// A longer listing is printed as several tables, so that memory stays bounded.
const ROWS_PER_TABLE: usize = 10_000;
const CELL_FORMAT: FormatOptions = FormatOptions::new().with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.3f"));

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
}

impl Format {
    pub(crate) fn reply(self, reply: &CallReply) -> Result<()> {
        warn(reply);
        match self {
            Self::Json => print_line(&reply_json(reply).to_string()),
            Self::Table => {
                let columns: Vec<_> = reply.columns.iter().map(|column| column.name.as_str()).collect();
                print_table(&columns, &result_rows(reply))?;
                summary(reply).iter().try_for_each(|line| print_line(line))
            }
        }
    }

    pub(crate) fn table(self, columns: &[&str], rows: &[Vec<Value>]) -> Result<()> {
        match self {
            Self::Json => print_line(&json!({"columns": columns, "rows": rows}).to_string()),
            Self::Table => print_table(columns, rows),
        }
    }

    pub(crate) async fn rows(self, rows: Rows) -> Result<()> {
        rows.preview.iter().for_each(warn);
        match self {
            Self::Json => stream_json(rows).await,
            Self::Table => stream_tables(rows).await,
        }
    }
}

pub(crate) fn warn(reply: &CallReply) {
    reply.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
}

pub(crate) fn result_rows(reply: &CallReply) -> Vec<Vec<Value>> {
    let value = |cell: &Cell| match &cell.value {
        Some(cell::Value::Text(text)) => json!(text),
        Some(cell::Value::Integer(integer)) => json!(integer),
        None => Value::Null,
    };
    reply.rows.iter().map(|Row { cells }| cells.iter().map(value).collect()).collect()
}

pub(crate) fn reply_json(reply: &CallReply) -> Value {
    let mut object = Map::new();
    object.insert("columns".to_owned(), reply.columns.iter().map(|column| column.name.as_str()).collect());
    object.insert("rows".to_owned(), json!(result_rows(reply)));
    object.extend(facts(reply));
    object.into()
}

/// Everything in a reply but its result.
fn facts(reply: &CallReply) -> Map<String, Value> {
    let totals = reply.deleted_by_kind.iter();
    let by_kind = totals.map(|total| (total.kind.clone(), json!({"files": total.files, "bytes": total.bytes})));
    let details = reply.details.iter().map(|detail| json!({"name": detail.name, "value": detail.value}));
    let facts = [
        ("dry_run", json!(reply.dry_run)),
        ("deleted_files", json!(reply.deleted_files)),
        ("deleted_bytes", json!(reply.deleted_bytes)),
        ("deleted_by_kind", by_kind.collect()),
        ("warnings", json!(reply.warnings)),
        ("details", details.collect()),
        ("snapshot_id", json!(reply.snapshot_id)),
    ];
    facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn amount(files: u64, bytes: u64) -> String {
    format!("{files} {}, {}", if files == 1 { "file" } else { "files" }, HumanBytes(bytes))
}

pub(crate) fn headline(reply: &CallReply) -> String {
    let verb = if reply.dry_run { "Dry run, nothing was changed. Would delete" } else { "Deleted" };
    match reply.deleted_files {
        0 => format!("{verb} no files."),
        files => format!("{verb} {}.", amount(files, reply.deleted_bytes)),
    }
}

fn summary(reply: &CallReply) -> Vec<String> {
    let kinds = reply.deleted_by_kind.iter();
    let kinds = kinds.map(|total| format!("  {:<15} {}", total.kind, amount(total.files, total.bytes)));
    let details = reply.details.iter().map(|detail| format!("{}: {}", detail.name, detail.value));
    let state = reply.snapshot_id.filter(|_| reply.dry_run).map(|id| format!("latest snapshot: {id}"));
    [headline(reply)].into_iter().chain(kinds).chain(details).chain(state).collect()
}

fn print_table(columns: &[&str], rows: &[Vec<Value>]) -> Result<()> {
    let text = |value: &Value| match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => printable(text).into_owned(),
        other => printable(&other.to_string()).into_owned(),
    };
    let mut table = comfy_table::Table::new();
    table.load_preset("||--+-++|    ++++++").set_header(columns.iter().map(|name| printable(name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(text)));
    print(&format!("{table}\n"))
}

fn column_names(rows: &Rows) -> Vec<String> {
    rows.schema.fields().iter().map(|field| field.name().clone()).collect()
}

async fn stream_tables(mut rows: Rows) -> Result<()> {
    let names = column_names(&rows);
    let columns: Vec<_> = names.iter().map(String::as_str).collect();
    let mut pending = Vec::new();
    while let Some(batch) = rows.batches.try_next().await? {
        if pending.len() >= ROWS_PER_TABLE && batch.num_rows() > 0 {
            print_table(&columns, &std::mem::take(&mut pending))?;
        }
        pending.extend(batch_rows(&batch)?);
    }
    print_table(&columns, &pending)?;
    rows.preview.iter().try_for_each(|reply| print_line(&headline(reply)))
}

/// A failure midway leaves the object unclosed, so that no reader takes a part for the whole.
async fn stream_json(mut rows: Rows) -> Result<()> {
    print(&printable(&format!("{{\"columns\":{},\"rows\":[", json!(column_names(&rows)))))?;
    let mut separator = "";
    while let Some(batch) = rows.batches.try_next().await? {
        let mut text = String::new();
        for row in batch_rows(&batch)? {
            text.extend([std::mem::replace(&mut separator, ","), &Value::Array(row).to_string()]);
        }
        print(&printable(&text))?;
    }
    let facts = rows.preview.iter().flat_map(facts).map(|(name, value)| format!(",\"{name}\":{value}"));
    print_line(&format!("]{}}}", facts.collect::<String>()))
}

fn batch_rows(batch: &RecordBatch) -> Result<Vec<Vec<Value>>> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        rows.iter_mut().zip(values(column)?).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

/// Integers, finite floats, booleans and lists keep their JSON types. All else is text.
fn values(array: &dyn Array) -> Result<Vec<Value>> {
    if let Some(lists) = array.as_list_opt::<i32>() {
        return lists.iter().map(|list| list.map_or(Ok(Value::Null), |list| Ok(values(&list)?.into()))).collect();
    }
    let kind = array.data_type();
    let keeps_type = kind.is_integer() || kind.is_floating() || *kind == DataType::Boolean;
    let formatter = ArrayFormatter::try_new(array, &CELL_FORMAT)?;
    let nulls = array.logical_nulls();
    let value = |index| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            return Ok(Value::Null);
        }
        let text = formatter.value(index).try_to_string()?;
        Ok(keeps_type.then(|| serde_json::from_str(&text).ok()).flatten().unwrap_or(Value::String(text)))
    };
    (0..array.len()).map(value).collect()
}
