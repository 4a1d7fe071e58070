//! The files of a call: their kinds, their totals and their stream.

use std::{collections::BTreeMap, fmt::Display, ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, StringArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use futures::{StreamExt, stream};

use super::{Dataset, Part};
use crate::{Error, Result, error::reason};

const BATCH_ROWS: usize = 4096;
const PART_ROWS: usize = 4 * BATCH_ROWS;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Data,
    /// Rows of a change stream.
    ChangelogData,
    /// A companion of a data file, such as its file index.
    DataExtra,
    /// An Iceberg delete file or deletion vector.
    Delete,
    Index,
    Statistics,
    Manifest,
    /// A companion of a manifest or a snapshot in the manifest directory.
    ManifestExtra,
    IndexManifest,
    ManifestList,
    Snapshot,
    Changelog,
    Tag,
    Consumer,
    Schema,
    /// A file of Iceberg table metadata.
    Metadata,
    Other,
}

impl FileKind {
    /// Deletion goes by rising wave, so that a file goes before the one that names it. If we die in between, that is
    /// how the next call finds it.
    pub fn wave(self) -> u8 {
        match self {
            Self::ManifestList => 2,
            Self::Manifest | Self::IndexManifest => 1,
            _ => 0,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::ChangelogData => "changelog_data",
            Self::DataExtra => "data_extra",
            Self::Delete => "delete",
            Self::Index => "index",
            Self::Statistics => "statistics",
            Self::Manifest => "manifest",
            Self::ManifestExtra => "manifest_extra",
            Self::IndexManifest => "index_manifest",
            Self::ManifestList => "manifest_list",
            Self::Snapshot => "snapshot",
            Self::Changelog => "changelog",
            Self::Tag => "tag",
            Self::Consumer => "consumer",
            Self::Schema => "schema",
            Self::Metadata => "metadata",
            Self::Other => "other",
        }
    }
}

/// The refusal of a plan that would delete `files`.
pub fn outside_table(files: impl Display) -> Error {
    let message = format!(
        "{files} would be deleted, which is outside the table; to allow that, add a parent of it to the catalog's \
         `external_locations`, or give --external-location"
    );
    Error::precondition(reason::OUTSIDE_TABLE, message)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileRow {
    /// The full location.
    pub path: String,
    pub kind: FileKind,
    pub size_bytes: u64,
    pub reason: String,
}

/// A plan's files. Rows are made on demand, so that a plan can keep them in a compact form.
pub trait FileList: Send + Sync {
    fn count(&self) -> usize;

    fn row(&self, index: usize) -> Option<FileRow>;

    fn totals(&self) -> Totals {
        let rows = (0..self.count()).filter_map(|index| self.row(index));
        rows.map(|row| (row.kind, row.size_bytes)).collect()
    }
}

impl FileList for Vec<FileRow> {
    fn count(&self) -> usize {
        self.len()
    }

    fn row(&self, index: usize) -> Option<FileRow> {
        self.get(index).cloned()
    }
}

/// Files and bytes by kind.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Totals(BTreeMap<FileKind, (u64, u64)>);

impl Totals {
    pub fn add(&mut self, kind: FileKind, files: u64, bytes: u64) {
        let total = self.0.entry(kind).or_default();
        *total = (total.0 + files, total.1.saturating_add(bytes));
    }

    pub fn merge(&mut self, other: &Totals) {
        other.iter().for_each(|(kind, files, bytes)| self.add(kind, files, bytes));
    }

    pub fn iter(&self) -> impl Iterator<Item = (FileKind, u64, u64)> + '_ {
        self.0.iter().map(|(kind, (files, bytes))| (*kind, *files, *bytes))
    }

    pub fn files(&self) -> u64 {
        self.iter().map(|(_, files, _)| files).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.iter().fold(0, |sum, (_, _, bytes)| sum.saturating_add(bytes))
    }
}

impl FromIterator<(FileKind, u64)> for Totals {
    fn from_iter<I: IntoIterator<Item = (FileKind, u64)>>(sizes: I) -> Self {
        let mut totals = Self::default();
        sizes.into_iter().for_each(|(kind, bytes)| totals.add(kind, 1, bytes));
        totals
    }
}

/// The candidates stream: `path`, `kind`, `size_bytes` and `reason`, in at least one part.
pub fn file_dataset(lists: Vec<Arc<dyn FileList>>) -> Dataset {
    let schema = Arc::new(Schema::new(vec![
        Field::new("path", DataType::Utf8, false),
        Field::new("kind", DataType::Utf8, false),
        Field::new("size_bytes", DataType::Int64, false),
        Field::new("reason", DataType::Utf8, false),
    ]));
    let rows: usize = lists.iter().map(|list| list.count()).sum();
    let lists: Arc<[Arc<dyn FileList>]> = lists.into();
    let parts = (0..rows.max(1)).step_by(PART_ROWS).map(|start| -> Part {
        let (schema, lists, end) = (schema.clone(), lists.clone(), rows.min(start + PART_ROWS));
        Arc::new(move || {
            let (schema, lists) = (schema.clone(), lists.clone());
            stream::iter((start..end).step_by(BATCH_ROWS))
                .map(move |from| batch(&schema, &lists, from..end.min(from + BATCH_ROWS)))
                .boxed()
        })
    });
    Dataset { parts: parts.collect(), schema, rows: Some(rows as u64) }
}

fn batch(schema: &SchemaRef, lists: &[Arc<dyn FileList>], range: Range<usize>) -> Result<RecordBatch> {
    let mut rows = Vec::with_capacity(range.len());
    let mut offset = 0;
    for list in lists {
        let own = range.start.saturating_sub(offset)..range.end.saturating_sub(offset).min(list.count());
        rows.extend(own.filter_map(|index| list.row(index)));
        offset += list.count();
    }
    let size = |row: &FileRow| i64::try_from(row.size_bytes).unwrap_or(i64::MAX);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.path))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.kind.name()))),
        Arc::new(Int64Array::from_iter_values(rows.iter().map(size))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.reason))),
    ];
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use futures::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn parts_hold_each_file_once_and_in_order() {
        let row =
            |n: usize| FileRow { path: n.to_string(), kind: FileKind::Data, size_bytes: 1, reason: String::new() };
        let list = |range: Range<usize>| Arc::new(range.map(row).collect::<Vec<_>>()) as Arc<dyn FileList>;
        let dataset = file_dataset(vec![list(0..5), list(5..5), list(5..20_000), list(20_000..40_000)]);
        assert_eq!(dataset.parts.len(), 3);
        let batches: Vec<RecordBatch> = dataset.batches().try_collect().await.unwrap();
        let paths = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>().iter().flatten());
        assert!(paths.map(|path| path.parse::<usize>().unwrap()).eq(0..40_000));
    }
}
