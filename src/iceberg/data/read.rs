//! Streams chosen columns of a data or delete file, as the table's schema has them.

use std::{collections::HashMap, ops::Range, sync::Arc};

use ::iceberg::spec::{MappedField, NestedFieldRef, Transform};
use arrow::array::{RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream, stream::BoxStream};
use tokio_util::task::AbortOnDropHandle;

use super::{
    BATCH_ROWS, arrow_schema,
    conform::{Conformer, Ids},
    file::{Body, Format, OpenFile, Stored},
    footer::{Footer, NAME_MAPPING, NameMapping},
    only, row_groups,
    search::Search,
    stored::stored_schema,
    strings::{self, Decode},
};
use crate::{
    Error, Result,
    iceberg::{
        Table,
        manifest::{ContentFile, DataContentType, Spec},
        prune::Condition,
    },
    report::Batches,
    storage::Location,
};

/// A smaller Parquet file is fetched with its footer.
const WHOLE_UP_TO: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub struct Reader {
    pub table: Table,
    mapping: Option<NameMapping>,
    /// A file that is read several times, by its path.
    held: Option<Arc<(String, Footer)>>,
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
            held: None,
            mapping: mapping.map(|fields| Arc::new(fields.into_iter().map(Arc::new).collect())),
        })
    }

    /// Every row of the file, in order, whatever deletes hide. As in Java, bytes that are not UTF-8 become U+FFFD.
    pub fn read(&self, file: &ContentFile, columns: &[NestedFieldRef]) -> Batches {
        self.read_part(file, columns, 0..file.rows)
    }

    pub(crate) fn read_part(&self, file: &ContentFile, columns: &[NestedFieldRef], rows: Range<u64>) -> Batches {
        self.read_as(file, columns, only(rows), arrow_schema(columns), strings::decoded)
    }

    /// Rows in ranges that are in order, with those bytes [escaped](strings).
    pub(crate) fn read_for_sql(
        &self,
        file: &ContentFile,
        columns: &[NestedFieldRef],
        rows: Vec<Range<u64>>,
    ) -> Batches {
        self.read_as(file, columns, rows, arrow_schema(columns), strings::all_escaped)
    }

    /// Rows with each string as its bytes.
    pub(super) fn read_stored(&self, file: &ContentFile, columns: &[NestedFieldRef], rows: Range<u64>) -> Batches {
        self.read_as(file, columns, only(rows), stored_schema(columns), strings::decoded)
    }

    /// A reader that has this file's footer at hand and, if it has no more than `whole_up_to` bytes, all of it.
    pub(crate) async fn holding(&self, file: &ContentFile, whole_up_to: u64) -> Result<Self> {
        if Format::named(&file.format) != Some(Format::Parquet) {
            return Ok(self.clone());
        }
        let Body::Parquet(footer) = self.open_whole(file, whole_up_to.max(WHOLE_UP_TO)).await?.body else {
            return Ok(self.clone());
        };
        Ok(Self { held: Some(Arc::new((file.path.clone(), footer))), ..self.clone() })
    }

    /// [`Reader::holding`] for each file in turn, with that many opened `ahead`.
    pub(crate) fn holding_each<'a>(
        &self,
        files: impl Iterator<Item = &'a ContentFile>,
        whole_up_to: u64,
        ahead: usize,
    ) -> BoxStream<'static, Result<Self>> {
        let (reader, files): (_, Vec<_>) = (self.clone(), files.map(ContentFile::without_metrics).collect());
        // On its own task, a read goes on while nobody polls the stream.
        let open = move |file: ContentFile| {
            let reader = reader.clone();
            AbortOnDropHandle::new(crate::task::spawn(async move { reader.holding(&file, whole_up_to).await }))
        };
        stream::iter(files).map(open).buffered(ahead).map(|joined| joined?).boxed()
    }

    fn held(&self, file: &ContentFile) -> Option<&Footer> {
        self.held.as_deref().filter(|(path, _)| *path == file.path).map(|(_, footer)| footer)
    }

    /// The rows that may match, in order. Only of a file that is held can any be ruled out.
    pub(crate) async fn search(&self, file: &ContentFile, condition: &Condition) -> Result<Vec<Range<u64>>> {
        let (Some(footer), metadata) = (self.held(file), &self.table.metadata) else { return Ok(only(0..file.rows)) };
        let condition = &condition.blind_to(&|id| metadata.opaque_type(id).is_some());
        let spec = &Spec::of(metadata, file.partition.spec_id)?.without_inferred();
        Search { footer, schema: self.table.schema(), spec, partition: &file.partition, condition }.rows().await
    }

    fn read_as(
        &self,
        file: &ContentFile,
        columns: &[NestedFieldRef],
        rows: Vec<Range<u64>>,
        schema: Result<SchemaRef>,
        decode: Decode,
    ) -> Batches {
        let (reader, file, columns) = (self.clone(), file.without_metrics(), columns.to_vec());
        async move { reader.open(file, columns, rows, schema?, decode).await }.try_flatten_stream().boxed()
    }

    async fn open(
        self,
        file: ContentFile,
        columns: Vec<NestedFieldRef>,
        rows: Vec<Range<u64>>,
        schema: SchemaRef,
        decode: Decode,
    ) -> Result<Batches> {
        check_readable(&file)?;
        self.table.metadata.check_known_types(&columns)?;
        let conformer = self.conformer(&file, decode)?;
        let stored: Vec<i32> =
            columns.iter().map(|column| column.id).filter(|id| !conformer.constants.contains_key(id)).collect();
        let (batches, mapping) = match stored.as_slice() {
            [] => (without_columns(&rows), None),
            ids => self.decode(&file, ids, schema.fields(), rows).await?,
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
            .zip(stream::iter(1..))
            .then(|(batch, step)| async move {
                crate::task::give_way(step).await;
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
        rows: Vec<Range<u64>>,
    ) -> Result<(Stored, Option<NameMapping>)> {
        let OpenFile { body, mapping, .. } = self.open_listed(file).await?;
        let ids = mapping.as_ref().map_or(Ids::Embedded, |mapping| Ids::Mapped(mapping));
        let is_wanted = |field: &&FieldRef| Ids::Embedded.of(field).is_some_and(|id| wanted.contains(&id));
        let fields: Fields = fields.iter().filter(is_wanted).cloned().collect();
        match body {
            Body::Parquet(footer) => Ok((Self::decode_parquet(footer, wanted, &rows), mapping)),
            Body::Orc(orc) => Ok((within(orc.read(ids, &fields)?, rows), mapping)),
            Body::Avro(avro) => Ok((within(avro.read(ids, &fields, file.rows)?, rows), mapping)),
        }
    }

    fn decode_parquet(footer: Footer, wanted: &[i32], rows: &[Range<u64>]) -> Stored {
        let fields = footer.metadata.schema().fields().iter().enumerate();
        let roots = fields.filter(|(_, field)| footer.ids().of(field).is_some_and(|id| wanted.contains(&id)));
        let roots: Vec<usize> = roots.map(|(position, _)| position).collect();
        if roots.is_empty() { without_columns(rows) } else { row_groups::read(footer, roots, rows) }
    }

    /// Reads the footer or the header of a file that a manifest lists.
    pub(crate) async fn open_listed(&self, file: &ContentFile) -> Result<OpenFile> {
        self.open_whole(file, WHOLE_UP_TO).await
    }

    async fn open_whole(&self, file: &ContentFile, up_to: u64) -> Result<OpenFile> {
        if let Some(footer) = self.held(file) {
            return Ok(footer.clone().into());
        }
        check_readable(file)?;
        let (format, location) = (format_of(file)?, Location::parse(&file.path)?);
        let open =
            OpenFile::open(&self.table, format, &location, (file.size, up_to), self.mapping.as_ref(), true).await?;
        open.check_rows(&file.path, file.rows).map(|()| open)
    }

    pub(crate) async fn open_at(&self, format: Format, location: &Location, size: u64) -> Result<OpenFile> {
        OpenFile::open(&self.table, format, location, (size, 0), self.mapping.as_ref(), false).await
    }
}

/// A field that no file has may lack `names`.
fn with_names(fields: &mut serde_json::Value) {
    for field in fields.as_array_mut().into_iter().flatten().filter_map(|field| field.as_object_mut()) {
        field.entry("names").or_insert_with(|| serde_json::Value::Array(Vec::new()));
        field.get_mut("fields").into_iter().for_each(with_names);
    }
}

fn without_columns(rows: &[Range<u64>]) -> Stored {
    let rows: u64 = rows.iter().map(|range| range.end - range.start).sum();
    let sizes = (0..rows).step_by(BATCH_ROWS).map(move |start| (rows - start).min(BATCH_ROWS as u64) as usize);
    stream::iter(sizes.map(|size| Ok(StructArray::new_empty_fields(size, None)))).boxed()
}

/// Of all the rows of a file, those in the ranges.
fn within(all: Stored, ranges: Vec<Range<u64>>) -> Stored {
    let mut end = 0;
    let cut = move |batch: StructArray| {
        let start = end;
        end += arrow::array::Array::len(&batch) as u64;
        let inside =
            ranges.iter().map(|range| range.start.max(start)..range.end.min(end)).filter(|range| !range.is_empty());
        let slices =
            inside.map(|range| Ok(batch.slice((range.start - start) as usize, (range.end - range.start) as usize)));
        stream::iter(slices.collect::<Vec<_>>())
    };
    all.map_ok(cut).try_flatten().boxed()
}
