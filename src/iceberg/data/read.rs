//! Streams chosen columns of a Parquet file, as the table's schema has them.

use std::{collections::HashMap, sync::Arc};

use ::iceberg::spec::{MappedField, NestedFieldRef, Transform, Type};
use arrow::{
    array::{RecordBatch, RecordBatchOptions, StructArray},
    datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit},
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parquet::{
    arrow::{
        ParquetRecordBatchStreamBuilder, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        async_reader::ParquetObjectReader,
    },
    basic::{LogicalType, TimeUnit as ParquetUnit, Type as Physical},
    schema::types::ColumnDescriptor,
};

use super::{
    BATCH_ROWS, arrow_schema,
    conform::{Conformer, Ids},
    parquet_failure,
};
use crate::{
    Error, Result,
    iceberg::{
        Table,
        manifest::{ContentFile, DataContentType, Spec},
    },
    report::Batches,
    storage::Location,
};

const NAME_MAPPING: &str = "schema.name-mapping.default";
const FOOTER_GUESS: usize = 64 << 10;

#[derive(Debug, Clone)]
pub struct Reader {
    pub table: Table,
    mapping: Option<Arc<Vec<Arc<MappedField>>>>,
}

/// Refuses a file that is not plain Parquet, by name.
pub fn check_readable(file: &ContentFile) -> Result<()> {
    if file.format != "PARQUET" && !file.is_deletion_vector() {
        let message = format!("{} is an {} file, and only Parquet is supported", file.path, file.format);
        return Err(Error::unsupported(message).advise("Rewrite the table's files as Parquet, or delete with Spark"));
    }
    match file.key_metadata {
        Some(_) => Err(Error::unsupported(format!("{} is encrypted, which is not supported", file.path))),
        None => Ok(()),
    }
}

impl Reader {
    pub fn new(table: &Table) -> Result<Self> {
        let mapping = table.metadata.text_property(NAME_MAPPING).map(serde_json::from_str::<Vec<MappedField>>);
        let mapping = mapping.transpose().map_err(|error| Error::corrupt(format!("{NAME_MAPPING}: {error}")))?;
        Ok(Self {
            table: table.clone(),
            mapping: mapping.map(|fields| Arc::new(fields.into_iter().map(Arc::new).collect())),
        })
    }

    /// Every row of the file, in order, whatever deletes hide.
    pub fn read(&self, file: &ContentFile, columns: &[NestedFieldRef]) -> Batches {
        self.clone().open(file.clone(), columns.to_vec()).try_flatten_stream().boxed()
    }

    async fn open(self, file: ContentFile, columns: Vec<NestedFieldRef>) -> Result<Batches> {
        check_readable(&file)?;
        if let Some(column) = columns.iter().find(|column| holds_variant(&column.field_type)) {
            let message = format!("the column {} holds a variant, which cannot be read or rewritten", column.name);
            return Err(Error::unsupported(message).advise("A merge-on-read delete by other columns works"));
        }
        let conformer = self.conformer(&file)?;
        let stored: Vec<i32> =
            columns.iter().map(|column| column.id).filter(|id| !conformer.constants.contains_key(id)).collect();
        let (batches, mapping) = match stored.as_slice() {
            [] => (without_columns(file.rows), None),
            ids => self.decode(&file, ids).await?,
        };
        let schema = arrow_schema(&columns)?;
        let conform = move |stored: StructArray| {
            let ids = mapping.as_ref().map_or(Ids::Embedded, |mapping| Ids::Mapped(mapping));
            let arrays = conformer.fields(&stored, ids, &columns, schema.fields())?;
            let rows = RecordBatchOptions::new().with_row_count(Some(arrow::array::Array::len(&stored)));
            RecordBatch::try_new_with_options(schema.clone(), arrays, &rows)
                .map_err(|error| Error::corrupt(error.to_string()))
        };
        let conformed = batches.map(move |stored| conform(stored?).map_err(|error| error.at(&file.path)));
        // A whole row group decodes without waiting, which would keep other calls off this thread.
        Ok(conformed
            .then(|batch| async {
                tokio::task::yield_now().await;
                batch
            })
            .boxed())
    }

    fn conformer(&self, file: &ContentFile) -> Result<Conformer> {
        let may_lack_columns = file.content == DataContentType::Data;
        let mut constants = HashMap::new();
        if may_lack_columns {
            let spec = Spec::of(&self.table.metadata, file.partition.spec_id)?;
            let values = spec.fields.iter().zip(&file.partition.values);
            let identities = values.filter(|(field, _)| field.transform == Transform::Identity);
            constants.extend(identities.map(|(field, value)| (field.source_id, value.clone())));
        }
        Ok(Conformer { constants, may_lack_columns })
    }

    /// The file's top-level columns with these ids, and the name mapping if the file needs it.
    async fn decode(&self, file: &ContentFile, wanted: &[i32]) -> Result<(Stored, Option<Arc<Vec<Arc<MappedField>>>>)> {
        let location = Location::parse(&file.path)?;
        let mut input = ParquetObjectReader::new(self.table.storage.store(&location)?, location.key().clone())
            .with_file_size(file.size)
            .with_footer_size_hint(FOOTER_GUESS);
        let failed = move |error| parquet_failure(error, "read", &location);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut footer = ArrowReaderMetadata::load_async(&mut input, options.clone()).await.map_err(&failed)?;
        let rows = footer.metadata().row_groups().iter().map(|group| i128::from(group.num_rows())).sum::<i128>();
        if rows != i128::from(file.rows) {
            return Err(Error::corrupt(format!("{} has {rows} rows, but its manifest says {}", file.path, file.rows)));
        }
        if footer.parquet_schema().columns().iter().any(|column| column.physical_type() == Physical::INT96) {
            if footer.parquet_schema().columns().iter().any(|column| is_in_nanoseconds(column)) {
                return Err(Error::unsupported(format!("{} mixes INT96 and nanosecond timestamps", file.path)));
            }
            let fields: Fields = footer.schema().fields().iter().map(in_microseconds).collect();
            let options = options.with_schema(Arc::new(Schema::new(fields)));
            footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(&failed)?;
        }

        let fields = footer.schema().fields().clone();
        let mapping = match &self.mapping {
            _ if fields.iter().any(|field| Ids::Embedded.of(field).is_some()) => None,
            Some(mapping) => Some(mapping.clone()),
            None => {
                let message = format!("{} has no field ids, and the table has no {NAME_MAPPING}", file.path);
                return Err(Error::unsupported(message));
            }
        };
        let ids = mapping.as_ref().map_or(Ids::Embedded, |mapping| Ids::Mapped(mapping));
        let roots = fields.iter().enumerate().filter(|(_, field)| ids.of(field).is_some_and(|id| wanted.contains(&id)));
        let roots: Vec<usize> = roots.map(|(position, _)| position).collect();
        if roots.is_empty() {
            return Ok((without_columns(file.rows), mapping));
        }
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(input, footer);
        let batches = builder.with_projection(mask).with_batch_size(BATCH_ROWS).build().map_err(&failed)?;
        Ok((batches.map_ok(StructArray::from).map_err(failed).boxed(), mapping))
    }
}

type Stored = stream::BoxStream<'static, Result<StructArray>>;

fn without_columns(rows: u64) -> Stored {
    let sizes = (0..rows).step_by(BATCH_ROWS).map(move |start| (rows - start).min(BATCH_ROWS as u64) as usize);
    stream::iter(sizes.map(|size| Ok(StructArray::new_empty_fields(size, None)))).boxed()
}

fn holds_variant(kind: &Type) -> bool {
    match kind {
        Type::Primitive(_) => false,
        Type::Variant(_) => true,
        Type::Struct(inner) => inner.fields().iter().any(|field| holds_variant(&field.field_type)),
        Type::List(list) => holds_variant(&list.element_field.field_type),
        Type::Map(map) => holds_variant(&map.key_field.field_type) || holds_variant(&map.value_field.field_type),
    }
}

fn is_in_nanoseconds(column: &ColumnDescriptor) -> bool {
    matches!(column.logical_type_ref(), Some(LogicalType::Timestamp { unit: ParquetUnit::NANOS, .. }))
}

/// Hive's INT96 timestamps would be read as nanoseconds, which overflow outside the years 1677 to 2262.
fn in_microseconds(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(in_microseconds).collect()),
        DataType::List(element) => DataType::List(in_microseconds(element)),
        DataType::Map(entry, sorted) => DataType::Map(in_microseconds(entry), *sorted),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}
