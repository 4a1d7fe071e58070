//! A Parquet file's footer, and the way from its columns to field ids.

use std::sync::Arc;

use ::iceberg::spec::MappedField;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::{
    arrow::{
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
        async_reader::{AsyncFileReader, ParquetObjectReader},
    },
    basic::{ConvertedType, LogicalType, TimeUnit as ParquetUnit, Type as Physical},
    errors::ParquetError,
    file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataBuilder},
    schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node, TypePtr},
};

use super::{conform::Ids, parquet_failure, variant::TYPED_VALUE};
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
        is_listed: bool,
    ) -> Result<Self> {
        let mut input = ParquetObjectReader::new(storage.store(location)?, location.key().clone())
            .with_file_size(size)
            .with_footer_size_hint(FOOTER_GUESS);
        let failed = |error| parquet_failure(error, "read", location);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let stored = input.get_metadata(Some(&options)).await.map_err(failed)?;
        let footer = with_strings_as_bytes(Arc::unwrap_or_clone(stored)).map_err(failed)?;
        let mut metadata = ArrowReaderMetadata::try_new(footer.into(), options.clone()).map_err(failed)?;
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
            // Java numbers the columns of such a file from 1. An orphan may have any columns.
            None if is_listed => {
                let numbered =
                    |(field, id): (&FieldRef, i32)| MappedField::new(Some(id), vec![field.name().clone()], vec![]);
                Some(Arc::new(metadata.schema().fields().iter().zip(1..).map(numbered).map(Arc::new).collect()))
            }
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

/// The `parquet` crate fails on a string that is not UTF-8, unless it takes the column for a binary one.
fn with_strings_as_bytes(footer: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let file = footer.file_metadata();
    let schema = SchemaDescriptor::new(as_bytes(&file.schema_descr().root_schema_ptr())?);
    let (writer, orders) = (file.created_by().map(str::to_owned), file.column_orders().cloned());
    let file = FileMetaData::new(file.version(), file.num_rows(), writer, None, schema.into(), orders);
    Ok(ParquetMetaDataBuilder::new(file).set_row_groups(footer.into_builder().take_row_groups()).build())
}

fn as_bytes(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let is_text = matches!(info.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON);
    Ok(Arc::new(match &**node {
        Node::GroupType { fields, .. } => {
            Node::GroupType { basic_info: info.clone(), fields: fields.iter().map(as_bytes).collect::<Result<_, _>>()? }
        }
        // In a shredded variant, nothing else tells a string from a binary value.
        _ if is_text && (info.has_id() || info.name() != TYPED_VALUE) => {
            let builder = Node::primitive_type_builder(info.name(), Physical::BYTE_ARRAY);
            builder.with_repetition(info.repetition()).with_id(info.has_id().then(|| info.id())).build()?
        }
        _ => return Ok(node.clone()),
    }))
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
