//! Streams chosen columns of a data or delete file, as the table's schema has them.

use std::{collections::HashMap, sync::Arc};

use ::iceberg::spec::{MappedField, NestedFieldRef, Transform};
use arrow::array::{RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::{
    BATCH_ROWS, arrow_schema,
    conform::{Conformer, Ids},
    file::{Body, Format, OpenFile, Stored},
    footer::{Footer, NAME_MAPPING, NameMapping},
    hadoop_lz4, parquet_failure,
    stored::stored_schema,
    strings::{self, Decode},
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

#[derive(Debug, Clone)]
pub struct Reader {
    pub table: Table,
    mapping: Option<NameMapping>,
}

/// Refuses a file that is encrypted or of an unknown format, by name.
pub fn check_readable(file: &ContentFile) -> Result<()> {
    if !file.is_deletion_vector() {
        format_of(file)?;
    }
    match file.key_metadata {
        Some(_) => Err(Error::unsupported(format!("{} is encrypted, which is not supported", file.path))),
        None => Ok(()),
    }
}

fn format_of(file: &ContentFile) -> Result<Format> {
    Format::named(&file.format).ok_or_else(|| {
        let message = format!("{} has the format {}, which is not Parquet, ORC or Avro", file.path, file.format);
        Error::unsupported(message).advise("Rewrite the table's files as Parquet, or delete with Spark")
    })
}

impl Reader {
    pub fn new(table: &Table) -> Result<Self> {
        let mapping = table.metadata.text_property(NAME_MAPPING).map(|text| {
            let mut fields = serde_json::from_str(text)?;
            with_names(&mut fields);
            serde_json::from_value::<Vec<MappedField>>(fields)
        });
        let mapping = mapping.transpose().map_err(|error| Error::corrupt(format!("{NAME_MAPPING}: {error}")))?;
        Ok(Self {
            table: table.clone(),
            mapping: mapping.map(|fields| Arc::new(fields.into_iter().map(Arc::new).collect())),
        })
    }

    /// Every row of the file, in order, whatever deletes hide. As in Java, bytes that are not UTF-8 become U+FFFD.
    pub fn read(&self, file: &ContentFile, columns: &[NestedFieldRef]) -> Batches {
        self.read_as(file, columns, arrow_schema(columns), strings::decoded)
    }

    /// The same rows, with those bytes [escaped](strings).
    pub(crate) fn read_for_sql(&self, file: &ContentFile, columns: &[NestedFieldRef]) -> Batches {
        self.read_as(file, columns, arrow_schema(columns), strings::all_escaped)
    }

    /// The same rows, with each string as its bytes.
    pub(crate) fn read_stored(&self, file: &ContentFile, columns: &[NestedFieldRef]) -> Batches {
        self.read_as(file, columns, stored_schema(columns), strings::decoded)
    }

    fn read_as(
        &self,
        file: &ContentFile,
        columns: &[NestedFieldRef],
        schema: Result<SchemaRef>,
        decode: Decode,
    ) -> Batches {
        let (reader, file, columns) = (self.clone(), file.clone(), columns.to_vec());
        async move { reader.open(file, columns, schema?, decode).await }.try_flatten_stream().boxed()
    }

    async fn open(
        self,
        file: ContentFile,
        columns: Vec<NestedFieldRef>,
        schema: SchemaRef,
        decode: Decode,
    ) -> Result<Batches> {
        check_readable(&file)?;
        self.table.metadata.check_known_types(&columns)?;
        let conformer = self.conformer(&file, decode)?;
        let stored: Vec<i32> =
            columns.iter().map(|column| column.id).filter(|id| !conformer.constants.contains_key(id)).collect();
        let (batches, mapping) = match stored.as_slice() {
            [] => (without_columns(file.rows), None),
            ids => self.decode(&file, ids, schema.fields()).await?,
        };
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

    fn conformer(&self, file: &ContentFile, decode: Decode) -> Result<Conformer> {
        let may_lack_columns = file.content == DataContentType::Data;
        let mut constants = HashMap::new();
        if may_lack_columns {
            let spec = Spec::of(&self.table.metadata, file.partition.spec_id)?;
            let values = spec.fields.iter().zip(&file.partition.values);
            let identities = values.filter(|(field, _)| field.transform == Transform::Identity);
            constants.extend(identities.map(|(field, value)| (field.source_id, value.clone())));
        }
        Ok(Conformer { constants, may_lack_columns, decode })
    }

    /// The file's top-level columns with these ids, and the name mapping if the file needs it.
    async fn decode(
        &self,
        file: &ContentFile,
        wanted: &[i32],
        fields: &Fields,
    ) -> Result<(Stored, Option<NameMapping>)> {
        let OpenFile { body, mapping, .. } = self.open_listed(file).await?;
        let ids = mapping.as_ref().map_or(Ids::Embedded, |mapping| Ids::Mapped(mapping));
        let is_wanted = |field: &&FieldRef| Ids::Embedded.of(field).is_some_and(|id| wanted.contains(&id));
        let fields: Fields = fields.iter().filter(is_wanted).cloned().collect();
        match body {
            Body::Parquet(footer) => Self::decode_parquet(footer, file, wanted),
            Body::Orc(orc) => Ok((orc.read(ids, &fields)?, mapping)),
            Body::Avro(avro) => Ok((avro.read(ids, &fields, file.rows)?, mapping)),
        }
    }

    fn decode_parquet(footer: Footer, file: &ContentFile, wanted: &[i32]) -> Result<(Stored, Option<NameMapping>)> {
        let (fields, mapping) = (footer.metadata.schema().fields().iter().enumerate(), footer.mapping.clone());
        let roots = fields.filter(|(_, field)| footer.ids().of(field).is_some_and(|id| wanted.contains(&id)));
        let roots: Vec<usize> = roots.map(|(position, _)| position).collect();
        if roots.is_empty() {
            return Ok((without_columns(file.rows), mapping));
        }
        let Footer { location, input, metadata, .. } = footer;
        let failed = move |error| parquet_failure(error, "read", &location);
        let mask = ProjectionMask::roots(metadata.parquet_schema(), roots);
        let batches = if hadoop_lz4::is_used(metadata.metadata()) {
            hadoop_lz4::read(input, metadata, mask)
        } else {
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(input, metadata);
            builder.with_projection(mask).with_batch_size(BATCH_ROWS).build().map_err(&failed)?.boxed()
        };
        Ok((batches.map_ok(StructArray::from).map_err(failed).boxed(), mapping))
    }

    /// Reads the footer or the header of a file that a manifest lists.
    pub(crate) async fn open_listed(&self, file: &ContentFile) -> Result<OpenFile> {
        check_readable(file)?;
        let (format, location) = (format_of(file)?, Location::parse(&file.path)?);
        let open = OpenFile::open(&self.table, format, &location, file.size, self.mapping.as_ref(), true).await?;
        open.check_rows(&file.path, file.rows).map(|()| open)
    }

    pub(crate) async fn open_at(&self, format: Format, location: &Location, size: u64) -> Result<OpenFile> {
        OpenFile::open(&self.table, format, location, size, self.mapping.as_ref(), false).await
    }
}

/// A field that no file has may lack `names`.
fn with_names(fields: &mut serde_json::Value) {
    for field in fields.as_array_mut().into_iter().flatten().filter_map(|field| field.as_object_mut()) {
        field.entry("names").or_insert_with(|| serde_json::Value::Array(Vec::new()));
        field.get_mut("fields").into_iter().for_each(with_names);
    }
}

fn without_columns(rows: u64) -> Stored {
    let sizes = (0..rows).step_by(BATCH_ROWS).map(move |start| (rows - start).min(BATCH_ROWS as u64) as usize);
    stream::iter(sizes.map(|size| Ok(StructArray::new_empty_fields(size, None)))).boxed()
}
