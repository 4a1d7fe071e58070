//! A Parquet file's footer, and the way from its columns to field ids.

use std::sync::Arc;

use ::iceberg::spec::MappedField;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::{
    arrow::{
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        async_reader::ParquetObjectReader,
    },
    basic::{LogicalType, TimeUnit as ParquetUnit, Type as Physical},
    schema::types::ColumnDescriptor,
};

use super::{conform::Ids, parquet_failure};
use crate::{
    Error, Result,
    storage::{Location, Storage},
};

pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
const FOOTER_GUESS: usize = 64 << 10;

pub(super) type NameMapping = Arc<Vec<Arc<MappedField>>>;

pub(crate) struct Footer {
    pub(super) location: Location,
    pub(super) input: ParquetObjectReader,
    pub(super) metadata: ArrowReaderMetadata,
    /// The table's, if the file needs it.
    pub(super) mapping: Option<NameMapping>,
}

impl Footer {
    pub(super) async fn load(
        storage: &Storage,
        location: &Location,
        size: u64,
        mapping: Option<&NameMapping>,
    ) -> Result<Self> {
        let mut input = ParquetObjectReader::new(storage.store(location)?, location.key().clone())
            .with_file_size(size)
            .with_footer_size_hint(FOOTER_GUESS);
        let failed = |error| parquet_failure(error, "read", location);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::load_async(&mut input, options.clone()).await.map_err(failed)?;
        let columns = metadata.parquet_schema().columns();
        if columns.iter().any(|column| column.physical_type() == Physical::INT96) {
            if columns.iter().any(|column| is_in_nanoseconds(column)) {
                return Err(Error::unsupported(format!("{location} mixes INT96 and nanosecond timestamps")));
            }
            let fields: Fields = metadata.schema().fields().iter().map(in_microseconds).collect();
            let options = options.with_schema(Arc::new(Schema::new(fields)));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options).map_err(failed)?;
        }
        let mapping = match mapping {
            _ if metadata.schema().fields().iter().any(|field| Ids::Embedded.of(field).is_some()) => None,
            Some(mapping) => Some(mapping.clone()),
            None => {
                let message = format!("{location} has no field ids, and the table has no {NAME_MAPPING}");
                return Err(Error::unsupported(message));
            }
        };
        Ok(Self { location: location.clone(), input, metadata, mapping })
    }

    pub(crate) fn rows(&self) -> u64 {
        let groups = self.metadata.metadata().row_groups().iter();
        groups.map(|group| group.num_rows().unsigned_abs()).fold(0, u64::saturating_add)
    }

    pub(super) fn ids(&self) -> Ids<'_> {
        self.mapping.as_ref().map_or(Ids::Embedded, |mapping| Ids::Mapped(mapping))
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
