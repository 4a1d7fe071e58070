//! Which Paimon files a view shows, and how Iceberg describes them.

use std::collections::{BTreeMap, HashMap};

use super::{
    literal::Literal,
    manifest::{ColumnStats, NewFile, Vector},
    settings::{self, Settings},
    source::{self, DataFile},
    spelling::Spelling,
};
use crate::{
    Error, Result,
    paimon::{
        Table,
        format::{
            row::{self, KeyType},
            schema::{Schema, SchemaField},
        },
        roots::Root,
    },
};

pub(crate) struct Converter<'a> {
    pub table: &'a Table,
    pub spelling: &'a Spelling,
    pub schemas: &'a [Schema],
}

impl Converter<'_> {
    pub(crate) fn path(&self, file: &DataFile) -> Result<String> {
        file.external_path.clone().map_or_else(|| self.bucket_path(&file.partition, file.bucket, &file.name), Ok)
    }

    fn bucket_path(&self, partition: &[u8], bucket: i64, name: &str) -> Result<String> {
        Ok(self.spelling.spell(&self.table.layout.bucket_directory(partition, bucket)?.child(name)?))
    }

    pub(crate) fn partition(&self, serialized: &[u8]) -> Result<Vec<Option<Literal>>> {
        let values = self.table.layout.partition(serialized)?.into_iter();
        Ok(values.zip(&self.table.layout.partition_types).map(|(value, key)| Literal::new(value, *key)).collect())
    }

    pub(crate) fn data_file(&self, file: &DataFile) -> Result<NewFile> {
        let format = file.name.rsplit('.').next().filter(|format| ["parquet", "orc", "avro"].contains(format));
        let Some(format) = format else {
            return Err(cannot_publish(format!("Iceberg has no reader for the data file {}", file.name)));
        };
        if self.table.options().is_on("data-evolution.enabled")? {
            return Err(cannot_publish("with `data-evolution.enabled`, one row is spread over several files".into()));
        }
        let schema = self.schemas.iter().find(|schema| schema.id == file.schema_id);
        Ok(NewFile {
            path: self.path(file)?,
            format: format.to_owned(),
            partition: self.partition(&file.partition)?,
            rows: file.rows,
            size: file.size,
            columns: schema.and_then(|schema| column_stats(file, schema)).unwrap_or_default(),
            vector: None,
        })
    }

    /// Every deletion vector of a snapshot. Paimon's 64-bit bitmaps are Iceberg's, so readers use its index files.
    pub(crate) async fn vectors(&self, root: &Root) -> Result<Vec<NewFile>> {
        let files = source::vector_files(self.table, root).await?;
        let mut external = HashMap::new();
        let may_be_external = |schema: &Schema| schema.options.get("data-file.external-paths").is_some();
        if !files.is_empty() && self.schemas.iter().any(may_be_external) {
            let live = source::live_files(self.table, root).await?;
            external.extend(live.into_iter().filter_map(|file| Some((file.name, file.external_path?))));
        }
        let mut converted = Vec::new();
        for file in files {
            let path = file.external_path.unwrap_or_else(|| self.spelling.spell(&file.location));
            for vector in file.vectors {
                let data_path = match external.get(&vector.data_file) {
                    Some(path) => path.clone(),
                    None => self.bucket_path(&vector.partition, vector.bucket, &vector.data_file)?,
                };
                let uncounted = || cannot_publish(format!("a deletion vector in {path} does not record its row count"));
                converted.push(NewFile {
                    path: path.clone(),
                    format: "puffin".to_owned(),
                    partition: self.partition(&vector.partition)?,
                    rows: vector.cardinality.ok_or_else(uncounted)?,
                    size: file.size,
                    columns: Vec::new(),
                    vector: Some(Vector { data_path, offset: vector.offset, length: vector.length }),
                });
            }
        }
        Ok(converted)
    }
}

fn cannot_publish(why: String) -> Error {
    Error::unsupported(format!("the table's Iceberg metadata cannot be kept true: {why}"))
}

/// `None` if the statistics do not fit the schema. Readers then open the file, which is only slower.
fn column_stats(file: &DataFile, schema: &Schema) -> Option<Vec<ColumnStats>> {
    let named = |name: &String| schema.fields.iter().find(|field| field.name == *name);
    let fields: Vec<&SchemaField> = match &file.stats_columns {
        Some(names) => names.iter().map(named).collect::<Option<_>>()?,
        None => schema.fields.iter().collect(),
    };
    let keys: Vec<_> = fields.iter().map(|field| field.data_type.as_str().and_then(KeyType::parse)).collect();
    // A nested column has no bounds, and any type steps over its slot.
    let slots: Vec<_> = keys.iter().map(|key| key.unwrap_or(KeyType::Boolean)).collect();
    let ranges =
        row::decode(&file.min_values, &slots).ok()?.into_iter().zip(row::decode(&file.max_values, &slots).ok()?);
    let columns = fields.iter().zip(keys).zip(ranges).enumerate().map(|(at, ((field, key), (min, max)))| {
        let bound = |value| Literal::new(value, key?)?.to_bound();
        let nulls = file.null_counts.get(at).copied().flatten();
        Some(ColumnStats { id: field.id.try_into().ok()?, nulls, bounds: bound(min).zip(bound(max)) })
    });
    columns.collect()
}

/// The live files that a view shows when it is built from nothing.
///
/// As in Paimon, a bucket whose files need no merging is shown whole. Any other shows the levels that commits publish.
pub(crate) fn shown_from_nothing(table: &Table, settings: &Settings, live: Vec<DataFile>) -> Result<Vec<DataFile>> {
    let first_row = settings::choice(table.options(), "merge-engine").as_deref() == Some("first-row");
    // These tables hide level 0 from Paimon's own readers too.
    let hides_level_0 = first_row || table.options().is_on("deletion-vectors.enabled")?;
    let mut buckets: BTreeMap<(Vec<u8>, i64), Vec<DataFile>> = BTreeMap::new();
    for file in live {
        buckets.entry((file.partition.clone(), file.bucket)).or_default().push(file);
    }
    let shown = buckets.into_values().flat_map(|files| {
        let one_level = files.windows(2).all(|pair| matches!(pair, [a, b] if a.level == b.level));
        let needs_no_merging = |file: &DataFile| match file.level {
            _ if file.bucket < 0 || file.delete_rows > 0 => false,
            0 => files.len() == 1 && !hides_level_0,
            _ => one_level || first_row,
        };
        let whole = files.iter().all(needs_no_merging);
        files.into_iter().filter(move |file| whole || settings.publishes_level(file.level))
    });
    Ok(shown.collect())
}
