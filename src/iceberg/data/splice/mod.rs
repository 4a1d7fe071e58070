//! Copies a Parquet file without a few of its rows. Untouched row groups and pages are copied as bytes.
//!
//! No value that only the removed rows held may stay: not in a dictionary, a bound or a Bloom filter. Where that cannot
//! be shown for a column of a row group, it is encoded anew.

mod chunk;
mod plan;

use std::{collections::HashSet, ops::Range, sync::Arc};

use futures::TryStreamExt;
use parquet::{
    column::writer::ColumnCloseResult,
    errors::ParquetError,
    file::{metadata::ParquetMetaData, properties::WriterProperties},
};

use self::plan::{Plan, Way};
use super::{
    Positions, Reader, WriteSettings,
    encode::{Chunk, Encoder, in_parallel},
    file::Body,
    footer::Footer,
    metrics::NanCounts,
    pages::indexed_pages,
    parquet_failure,
    stored::stored_schema,
    write::described,
};
use crate::{
    Result,
    iceberg::manifest::{ContentFile, Entry, Spec},
    invocation::Control,
    storage::{Location, Upload},
};

pub(crate) struct Splice<'a> {
    reader: &'a Reader,
    settings: WriteSettings,
    entry: &'a Entry,
    gone: &'a Positions,
    footer: Footer,
    indexed: Arc<ParquetMetaData>,
    plan: Plan,
}

fn external(error: crate::Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl<'a> Splice<'a> {
    /// `None` if the file cannot be spliced, or if most of it would be encoded anyway.
    pub(crate) async fn new(
        reader: &'a Reader,
        settings: &'a WriteSettings,
        entry: &'a Entry,
        gone: &'a Positions,
    ) -> Result<Option<Self>> {
        let Body::Parquet(footer) = reader.open_listed(&entry.file).await?.body else { return Ok(None) };
        if !plan::may_gain(&footer, gone) {
            return Ok(None);
        }
        let indexed = footer.with_page_index().await?;
        // Spark stores a column as required if its query cannot give NULL, and such pages have no levels.
        let (metadata, mut required) = (&reader.table.metadata, HashSet::new());
        indexed
            .row_groups()
            .iter()
            .take(1)
            .for_each(|group| plan::add_required(group.schema_descr().root_schema(), &mut required));
        let partition =
            Spec::of(metadata, entry.file.partition.spec_id)?.fields.into_iter().zip(&entry.file.partition.values);
        partition.filter(|(_, value)| value.is_none()).for_each(|(field, _)| _ = required.remove(&field.source_id));
        let settings = settings.with_required(metadata, &required)?;
        let plan = Plan::new(metadata, &settings, &entry.file, &footer, &indexed, gone);
        Ok(plan.map(|plan| Self { reader, settings, entry, gone, footer, indexed, plan }))
    }

    /// Returns the file as an unpartitioned data file, for the caller to place.
    pub(crate) async fn write(&self, path: String, control: &Control) -> Result<ContentFile> {
        let location = Location::parse(&path)?;
        let mut upload = self.reader.table.storage.upload(&location)?;
        let file = self.encode(&mut upload, control).await.map_err(|error| parquet_failure(error, "write", &location));
        Ok(ContentFile { path, ..upload.end(file).await? })
    }

    async fn encode(&self, upload: &mut Upload, control: &Control) -> Result<ContentFile, ParquetError> {
        let (settings, properties) = (&self.settings, self.plan.properties.clone());
        let mut encoder =
            Encoder::new(&settings.stored, stored_schema(&settings.columns).map_err(external)?, properties)?;
        let mut nans = NanCounts::none_in(&settings.columns);
        for (group, rows, ways) in &self.plan.groups {
            control.checkpoint().map_err(external)?;
            let copied = self.copy(*group, rows, ways).await?;
            let is_encoded = |position: usize| copied.get(position).is_some_and(Option::is_none);
            let columns = settings.columns.iter().enumerate().filter(|(position, _)| is_encoded(*position));
            let columns: Vec<_> = columns.map(|(_, column)| column.clone()).collect();
            let mut open = encoder.row_group(is_encoded)?;
            if !columns.is_empty() {
                let mut batches = self.reader.survivors(self.entry, &columns, rows.clone(), self.gone.clone());
                while let Some(batch) = batches.try_next().await.map_err(external)? {
                    control.checkpoint().map_err(external)?;
                    nans.add(&columns, batch.columns(), None);
                    open.write(&batch, super::BATCH_BYTES).await?;
                }
            }
            let (mut encoded, mut chunks) = (open.close().await?.into_iter(), Vec::new());
            for (column, copied) in self.plan.columns.iter().zip(copied) {
                chunks.extend(copied.unwrap_or_else(|| encoded.by_ref().take(column.leaves.len()).collect()));
            }
            // A file has an offset index for all its chunks or for none.
            for description in
                chunks.iter_mut().map(Chunk::description).filter(|_| self.indexed.offset_index().is_none())
            {
                (description.offset_index, description.column_index) = (None, None);
            }
            encoder.append(chunks, upload).await?;
        }
        let (size, footer) = encoder.finish(upload).await?;
        Ok(described(settings, size, &footer, &nans))
    }

    /// For each top-level column, its chunks, or `None` if it must be encoded.
    async fn copy(
        &self,
        group: usize,
        rows: &Range<u64>,
        ways: &[Way],
    ) -> Result<Vec<Option<Vec<Chunk>>>, ParquetError> {
        let old = self.indexed.row_group(group);
        let copied = || self.plan.columns.iter().zip(ways).filter(|(_, way)| **way != Way::Encode);
        let wanted: Vec<_> =
            copied().flat_map(|(column, _)| column.stored_leaves()).map(|leaf| old.column(leaf)).collect();
        let bytes = self.footer.fetch(&wanted).await.map_err(external)?;
        let gone = self.gone.iter().skip_while(|row| *row < rows.start).take_while(|row| *row < rows.end);
        let gone: Arc<Positions> = Arc::new(gone.map(|row| row - rows.start).collect());

        let mut jobs = Vec::new();
        for (column, way) in copied() {
            for (leaf, stored) in column.leaves.clone().zip(column.stored_leaves()) {
                let (target, chunk) = (self.settings.stored.column(leaf), old.column(stored));
                let bloom_filter = match self.plan.properties.bloom_filter_properties(target.path()) {
                    Some(_) => self.footer.bloom_filter(chunk).await.map_err(external)?,
                    None => None,
                };
                let description = ColumnCloseResult {
                    bytes_written: chunk.compressed_size().unsigned_abs(),
                    rows_written: rows.end - rows.start,
                    metadata: chunk::renamed(chunk, target)?,
                    bloom_filter,
                    column_index: self.indexed.column_index().and_then(|all| all.get(group)?.get(stored).cloned()),
                    offset_index: self.indexed.offset_index().and_then(|all| all.get(group)?.get(stored).cloned()),
                };
                let pages =
                    (*way == Way::CopyPages).then(|| indexed_pages(&self.indexed, group, stored).unwrap_or_default());
                let (bytes, gone, properties): (_, _, WriterProperties) =
                    (bytes.clone(), gone.clone(), self.plan.properties.clone());
                jobs.push(move || match pages {
                    None => Ok(Some(Chunk::Copied(bytes, description))),
                    Some(pages) => chunk::without_rows(&bytes, &description.metadata, pages, &gone, properties),
                });
            }
        }
        let failed = |error| external(parquet_failure(error, "read", &self.footer.source.location));
        let mut done = in_parallel(jobs).await.map_err(failed)?.into_iter();
        let columns = self.plan.columns.iter().zip(ways).map(|(column, way)| {
            let chunks = (*way != Way::Encode).then(|| done.by_ref().take(column.leaves.len()).collect::<Vec<_>>());
            chunks?.into_iter().collect()
        });
        Ok(columns.collect())
    }
}
