//! Writes the files that a plan adds: copies without the deleted rows, or masks over them.

use std::sync::Arc;

use ::iceberg::{
    metadata_columns::{RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_FIELD_ID_ROW_ID},
    spec::{FormatVersion, NestedField, PrimitiveType, Type},
};
use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    datatypes::Int64Type,
};
use futures::{StreamExt, TryStreamExt};
use tokio_stream::wrappers::ReceiverStream;

use super::{Action, Affected, Plan, workers::reading_cost};
use crate::{
    Error, Result,
    iceberg::{
        data::{Reader, WriteSettings, encode_vectors, select_rows, write_file, write_position_deletes},
        manifest::{ContentFile, Entry},
        staging::Staging,
    },
    invocation::{Control, Invocation},
    report::Batches,
};

const BATCHES_AHEAD: usize = 2;
const VECTORS_PER_FILE: usize = 1024;

pub(crate) async fn write_files(plan: &Plan, staging: &Staging, call: &Invocation) -> Result<Vec<ContentFile>> {
    let mut files = rewrites(plan, staging, call).await?;
    files.extend(match plan.reader.table.metadata.format_version() {
        FormatVersion::V3 => vectors(plan, staging).await?,
        _ => position_deletes(plan, staging).await?,
    });
    Ok(files)
}

/// How copies are written, or `None` if the plan makes none. Fails for a table that we cannot write.
pub(crate) fn copy_settings(plan: &Plan) -> Result<Option<WriteSettings>> {
    if plan.with_action(Action::Rewrite).next().is_none() {
        return Ok(None);
    }
    let table = &plan.reader.table;
    let mut columns = table.schema().as_struct().fields().to_vec();
    if table.metadata.format_version() == FormatVersion::V3 {
        let long = |id, name| Arc::new(NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)));
        columns.push(long(RESERVED_FIELD_ID_ROW_ID, "_row_id"));
        columns.push(long(RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, "_last_updated_sequence_number"));
    }
    WriteSettings::for_data(&table.metadata, columns).map(Some)
}

/// The same for position delete files.
pub(crate) fn mask_settings(plan: &Plan) -> Result<Option<WriteSettings>> {
    let metadata = &plan.reader.table.metadata;
    let writes_any = metadata.format_version() != FormatVersion::V3 && plan.with_action(Action::Mask).next().is_some();
    writes_any.then(|| WriteSettings::for_deletes(metadata)).transpose()
}

async fn rewrites(plan: &Plan, staging: &Staging, call: &Invocation) -> Result<Vec<ContentFile>> {
    let Some(settings) = copy_settings(plan)?.map(Arc::new) else { return Ok(Vec::new()) };
    let jobs = plan.with_action(Action::Rewrite).map(|affected| {
        let file = affected.file.file();
        let path = staging.data_path(Some(&file.path), ".parquet")?;
        // The writer buffers a row group, and copies it once to upload it.
        let cost = reading_cost(file).saturating_add(2 * file.size.min(settings.row_group_bytes as u64));
        Ok((cost, rewrite(plan.reader.clone(), settings.clone(), affected.clone(), path, call.control.clone())))
    });
    plan.workers.run("rewriting files", jobs.collect::<Result<_>>()?).await
}

/// The copy keeps the file's partition, under the spec that it was written with, and the order of its rows.
async fn rewrite(
    reader: Reader,
    settings: Arc<WriteSettings>,
    affected: Arc<Affected>,
    path: String,
    control: Control,
) -> Result<ContentFile> {
    let (old, gone) = (affected.file.file(), &affected.matched | &affected.hidden.all);
    let expected = old.rows - gone.len();
    let mut rows = reader.read_stored(old, &settings.columns);
    if reader.table.metadata.format_version() == FormatVersion::V3 {
        rows = with_lineage(rows, &affected.file.data.entry);
    }
    let survivors = select_rows(rows, gone, false).map(move |batch| control.checkpoint().and(batch));
    let new = write_file(&reader.table.storage, &settings, path, decoded_ahead(survivors.boxed())).await?;
    if new.rows != expected {
        return Err(Error::internal(format!("the copy of {} has {} rows, not {expected}", old.path, new.rows)));
    }
    Ok(ContentFile { partition: old.partition.clone(), sort_order_id: old.sort_order_id, ..new })
}

/// Decodes on one core while another encodes.
fn decoded_ahead(mut rows: Batches) -> Batches {
    let (sender, receiver) = tokio::sync::mpsc::channel(BATCHES_AHEAD);
    crate::task::spawn(async move {
        while let Some(batch) = rows.next().await {
            if sender.send(batch).await.is_err() {
                break;
            }
        }
    });
    ReceiverStream::new(receiver).boxed()
}

/// Writes out the row ids and sequence numbers that rows had inherited from their file. They are the last two columns.
fn with_lineage(rows: Batches, entry: &Entry) -> Batches {
    let (Some(mut next_id), sequence_number) = (entry.file.first_row_id, entry.sequence_number) else { return rows };
    let fill = move |batch: RecordBatch| {
        let (schema, mut columns, count) = batch.into_parts();
        if let [.., ids, numbers] = columns.as_mut_slice() {
            let filled = |stored: &ArrayRef, inherited: &dyn Fn(i64) -> i64| -> ArrayRef {
                let rows = stored.as_primitive::<Int64Type>().iter().zip(0..);
                Arc::new(Int64Array::from_iter_values(
                    rows.map(|(stored, row)| stored.unwrap_or_else(|| inherited(row))),
                ))
            };
            *ids = filled(ids, &|row| next_id.saturating_add(row));
            *numbers = filled(numbers, &|_| sequence_number);
        }
        next_id = next_id.saturating_add(count as i64);
        std::future::ready(RecordBatch::try_new(schema, columns).map_err(Error::from))
    };
    rows.and_then(fill).boxed()
}

async fn position_deletes(plan: &Plan, staging: &Staging) -> Result<Vec<ContentFile>> {
    let jobs = plan.with_action(Action::Mask).map(|affected| {
        let path = staging.data_path(Some(&affected.file.file().path), "-deletes.parquet")?;
        let (table, affected) = (plan.reader.table.clone(), affected.clone());
        let positions = &affected.matched | &affected.hidden.by_position;
        Ok((
            positions.len(),
            async move { write_position_deletes(&table, path, affected.file.file(), positions).await },
        ))
    });
    plan.workers.run("writing delete files", jobs.collect::<Result<_>>()?).await
}

/// A file may have only one vector, so each holds every position that was ever deleted from its file.
async fn vectors(plan: &Plan, staging: &Staging) -> Result<Vec<ContentFile>> {
    let (masked, mut files): (Vec<_>, _) = (plan.with_action(Action::Mask).collect(), Vec::new());
    for share in masked.chunks(VECTORS_PER_FILE) {
        let path = staging.data_path(None, "-deletes.puffin")?;
        let vectors =
            share.iter().map(|affected| (affected.file.file(), &affected.matched | &affected.hidden.by_position));
        let (bytes, described) = encode_vectors(&path, vectors.collect())?;
        staging.put(&path, bytes).await?;
        files.extend(described);
    }
    Ok(files)
}
