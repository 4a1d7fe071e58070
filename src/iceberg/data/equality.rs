//! Equality deletes, as a map from each deleted key to the last commit that deleted it.

use std::sync::Arc;

use ::iceberg::spec::{NestedField, NestedFieldRef, StructType, Type};
use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, make_array},
    buffer::NullBuffer,
    datatypes::{DataType, Float32Type, Float64Type},
    row::{RowConverter, Rows, SortField},
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Positions, Reader, arrow_schema, select_rows};
use crate::{
    Error, Result,
    iceberg::{Metadata, manifest::ContentFile},
    invocation::Control,
    memory::{KeyMap, KeyMapBuilder},
    storage::cores,
};

/// Equality delete files are mostly small, and many.
const FILES_AHEAD: usize = 8;

/// The columns by which rows are deleted.
struct KeyColumns {
    /// For each key, its top-level column cut down to that one field.
    columns: Vec<NestedFieldRef>,
    converter: RowConverter,
}

impl KeyColumns {
    fn new(metadata: &Metadata, equality_ids: &[i32]) -> Result<Self> {
        let columns: Vec<_> = equality_ids.iter().map(|id| key_column(metadata, *id)).collect::<Result<_>>()?;
        let leaves = leaves(&RecordBatch::new_empty(arrow_schema(&columns)?))?;
        let converter =
            RowConverter::new(leaves.iter().map(|leaf| SortField::new(leaf.data_type().clone())).collect())?;
        Ok(Self { columns, converter })
    }

    fn rows(&self, batch: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&leaves(batch)?)?)
    }
}

/// The keys of a file's rows, or only of some, and the sequence number of the commit that deleted them.
pub(crate) type KeySource<'a> = (&'a ContentFile, Option<Positions>, i64);

pub struct DeletedKeys {
    columns: Arc<KeyColumns>,
    deleted_at: Vec<Arc<KeyMap>>,
}

impl DeletedKeys {
    pub fn new(metadata: &Metadata, equality_ids: &[i32]) -> Result<Self> {
        Ok(Self { columns: KeyColumns::new(metadata, equality_ids)?.into(), deleted_at: Vec::new() })
    }

    /// Takes the keys of a file's rows, or `only` of some, as deleted by the commit with this sequence number.
    pub async fn add(
        &mut self,
        reader: &Reader,
        file: &ContentFile,
        only: Option<Positions>,
        sequence_number: i64,
    ) -> Result<()> {
        self.add_all(reader, vec![(file, only, sequence_number)], u64::MAX, &Control::default()).await
    }

    /// Beyond `memory_bytes`, or what the budget grants, the keys go to a temporary file.
    pub(crate) async fn add_all(
        &mut self,
        reader: &Reader,
        sources: Vec<KeySource<'_>>,
        memory_bytes: u64,
        control: &Control,
    ) -> Result<()> {
        let mut keys = KeyMapBuilder::new(memory_bytes);
        let readers = reader.holding_each(sources.iter().map(|(file, ..)| *file), 0, FILES_AHEAD);
        let mut sources = readers.zip(stream::iter(sources));
        while let Some((reader, (file, only, sequence_number))) = sources.next().await {
            let mut batches = reader?.read(file, &self.columns.columns);
            if let Some(only) = only {
                batches = select_rows(batches, only, true);
            }
            while let Some(batch) = batches.try_next().await? {
                control.checkpoint()?;
                keys.insert_all(self.columns.rows(&batch)?.iter(), sequence_number)?;
            }
        }
        self.deleted_at.push(keys.finish().await?.into());
        Ok(())
    }

    /// The rows of a file whose key was deleted after the commit with this sequence number.
    pub async fn found_in(&self, reader: &Reader, file: &ContentFile, sequence_number: i64) -> Result<Positions> {
        let (columns, maps, mut end) = (self.columns.clone(), self.deleted_at.clone(), 0);
        // Each lookup waits for memory or for a temporary file, so batches take theirs side by side.
        let look_up = move |batch: RecordBatch| {
            let (columns, maps, start) = (columns.clone(), maps.clone(), end);
            end += batch.num_rows() as u64;
            let task = crate::task::spawn(async move {
                let (keys, mut found) = (columns.rows(&batch)?, Positions::new());
                for map in maps {
                    map.look_up(keys.iter(), |row, at| _ = at > sequence_number && found.insert(start + row as u64))?;
                }
                Ok::<_, Error>(found)
            });
            async { task.await? }
        };
        let found = reader.read(file, &self.columns.columns).map_ok(look_up).try_buffered(cores() + 1);
        found.try_fold(Positions::new(), |all, found| std::future::ready(Ok(all | found))).await
    }
}

fn leaves(batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    batch.columns().iter().map(|column| leaf(column, &[])).collect()
}

/// A field inside a column, NULL wherever a struct around it is, and with one spelling of NaN. `path` gives its
/// position in each struct on the way; beyond its end, the first field is taken.
pub(crate) fn leaf(column: &ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Struct(_) => {
            let (position, rest) = path.split_first().unwrap_or((&0, &[]));
            let inner = column.as_struct().columns().get(*position);
            let inner = inner.ok_or_else(|| Error::internal("a struct lacks a field of its schema"))?;
            let nulls = NullBuffer::union(column.nulls(), inner.nulls());
            leaf(&make_array(inner.to_data().into_builder().nulls(nulls).build()?), rest)?
        }
        DataType::Float32 => Arc::new(
            column.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }),
        ),
        DataType::Float64 => Arc::new(
            column.as_primitive::<Float64Type>().unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }),
        ),
        _ => column.clone(),
    })
}

/// A key column still counts after it is dropped from the schema.
fn key_column(metadata: &Metadata, id: i32) -> Result<NestedFieldRef> {
    let mut schemas: Vec<_> = metadata.schemas_iter().collect();
    schemas.sort_by_key(|schema| (schema.schema_id() == metadata.current_schema_id(), schema.schema_id()));
    let found = schemas.iter().rev().find_map(|schema| path_to(schema.as_struct(), id));
    found.ok_or_else(|| Error::unsupported(format!("an equality delete has field {id}, which is no primitive column")))
}

fn path_to(fields: &StructType, id: i32) -> Option<NestedFieldRef> {
    fields.fields().iter().find_map(|field| match &*field.field_type {
        Type::Primitive(_) if field.id == id => Some(field.clone()),
        Type::Struct(inner) => {
            let only = Type::Struct(StructType::new(vec![path_to(inner, id)?]));
            Some(Arc::new(NestedField::optional(field.id, &field.name, only)))
        }
        _ => None,
    })
}
