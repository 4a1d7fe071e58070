//! The files of a Paimon snapshot, with the statistics and vector ranges that only the view needs.

use std::collections::HashSet;

use crate::{
    Error, Result,
    avro::{Cursor, Malformed, Shape},
    paimon::{
        Table,
        format::{
            index_manifest::{self, DELETION_VECTORS},
            manifest::{self, Entry, Identity},
        },
        reader::missing_part,
        roots::Root,
    },
    storage::Location,
};

#[derive(Debug, Clone, Default)]
pub(crate) struct DataFile {
    pub added: bool,
    pub identity: Identity,
    pub partition: Vec<u8>,
    pub bucket: i64,
    pub level: i64,
    pub name: String,
    pub external_path: Option<String>,
    pub size: i64,
    pub rows: i64,
    /// Rows that retract others, which an Iceberg reader would show.
    pub delete_rows: i64,
    pub schema_id: i64,
    /// Serialized rows with each column's least and greatest value.
    pub min_values: Vec<u8>,
    pub max_values: Vec<u8>,
    pub null_counts: Vec<Option<i64>>,
    /// The columns of those three. Unset: all of the file's schema.
    pub stats_columns: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct DeletionVector {
    pub partition: Vec<u8>,
    pub bucket: i64,
    pub data_file: String,
    pub offset: i64,
    pub length: i64,
    pub cardinality: Option<i64>,
}

/// An index file that holds deletion vectors.
pub(crate) struct VectorFile {
    pub location: Location,
    pub external_path: Option<String>,
    pub size: i64,
    pub vectors: Vec<DeletionVector>,
}

/// The ADDs and DELETEs that lead from a snapshot to the next, in order.
pub(crate) async fn changes(table: &Table, parent: &Root, root: &Root) -> Result<Vec<DataFile>> {
    // A restore leaves out of its delta the files that only change level, and their level decides what is published.
    if table.schema.primary_keys.is_empty() || !root.snapshot.is_restore() {
        return delta(table, root).await;
    }
    let (before, after) = tokio::try_join!(live_files(table, parent), live_files(table, root))?;
    let [old, new] = [&before, &after].map(|files| files.iter().map(|file| file.identity).collect::<HashSet<_>>());
    let gone =
        before.into_iter().filter(|file| !new.contains(&file.identity)).map(|file| DataFile { added: false, ..file });
    Ok(gone.chain(after.into_iter().filter(|file| !old.contains(&file.identity))).collect())
}

async fn delta(table: &Table, root: &Root) -> Result<Vec<DataFile>> {
    entries(table, root, &root.snapshot.delta_manifest_list, root.snapshot.delta_manifest_list_size).await
}

pub(crate) async fn live_files(table: &Table, root: &Root) -> Result<Vec<DataFile>> {
    let base = entries(table, root, &root.snapshot.base_manifest_list, root.snapshot.base_manifest_list_size);
    let (mut files, delta) = tokio::try_join!(base, delta(table, root))?;
    files.extend(delta);
    let deleted: HashSet<Identity> = files.iter().filter(|file| !file.added).map(|file| file.identity).collect();
    files.retain(|file| !deleted.contains(&file.identity));
    Ok(files)
}

/// How many data files are live, from the two lists alone.
pub(crate) async fn count_live_files(table: &Table, root: &Root) -> Result<i64> {
    let mut count = 0i64;
    for name in [&root.snapshot.base_manifest_list, &root.snapshot.delta_manifest_list] {
        let list = table.read_list(name, None).await?.ok_or_else(|| missing(table, root, name))?;
        for meta in &list.manifests {
            count = count.saturating_add_unsigned(meta.added).saturating_sub_unsigned(meta.deleted);
        }
    }
    Ok(count)
}

fn missing(table: &Table, root: &Root, name: &str) -> Error {
    table.manifest_location(name).map_or_else(|error| error, |file| missing_part(root, &file))
}

async fn entries(table: &Table, root: &Root, list: &str, size: Option<u64>) -> Result<Vec<DataFile>> {
    let manifests = table.read_list(list, size).await?.ok_or_else(|| missing(table, root, list))?.manifests.clone();
    let manifests = manifests.into_iter().map(|meta| (meta, root.clone())).collect();
    let read = table.all(manifests, |table, (meta, root)| async move {
        let files = table.decode_metadata(&meta.name, Some(meta.size), |file, _| {
            let mut files = Vec::new();
            manifest::each_entry(file, |entry| {
                files.push(data_file(entry, &file.encoding.shape)?);
                Ok(())
            })?;
            Ok(files)
        });
        files.await?.ok_or_else(|| missing(&table, &root, &meta.name))
    });
    Ok(read.await?.into_iter().flatten().collect())
}

fn data_file(entry: &Entry<'_>, record: &Shape) -> Result<DataFile, Malformed> {
    let mut file = DataFile {
        added: entry.added,
        identity: entry.identity(),
        partition: entry.partition.to_vec(),
        bucket: entry.bucket,
        level: entry.level,
        name: entry.name.to_owned(),
        external_path: entry.external_path.map(str::to_owned),
        size: entry.size as i64,
        rows: entry.rows,
        schema_id: entry.schema_id,
        ..DataFile::default()
    };
    if entry.added {
        read_details(&mut Cursor(entry.raw), record, &mut file)?;
    }
    Ok(file)
}

/// Walks an entry, and descends into the two records that hold what we want.
fn read_details(cursor: &mut Cursor<'_>, record: &Shape, file: &mut DataFile) -> Result<(), Malformed> {
    cursor.enter(record)?;
    for field in record.fields()? {
        let shape = &field.shape;
        match field.name.as_str() {
            "_FILE" | "_VALUE_STATS" => read_details(cursor, shape, file)?,
            "_MIN_VALUES" => file.min_values = cursor.bytes(shape)?.to_vec(),
            "_MAX_VALUES" => file.max_values = cursor.bytes(shape)?.to_vec(),
            "_NULL_COUNTS" => file.null_counts = cursor.items(shape, Cursor::optional_long)?,
            "_DELETE_ROW_COUNT" => file.delete_rows = cursor.optional_long(shape)?.unwrap_or_default(),
            "_VALUE_STATS_COLS" => {
                let shape = cursor.branch(shape)?;
                let names = cursor.items(shape, |cursor, item| cursor.text(item).map(str::to_owned))?;
                file.stats_columns = (*shape != Shape::Null).then_some(names);
            }
            _ => cursor.skip(shape)?,
        }
    }
    Ok(())
}

pub(crate) async fn vector_files(table: &Table, root: &Root) -> Result<Vec<VectorFile>> {
    let Some(name) = &root.snapshot.index_manifest else { return Ok(Vec::new()) };
    let layout = table.layout.clone();
    let read = table.decode_metadata(name, None, move |manifest, _| {
        let mut files = Vec::new();
        index_manifest::each_entry(manifest, |entry| {
            if entry.index_type != DELETION_VECTORS {
                return Ok(());
            }
            let directory = layout.index_directories(entry)?.pop().unwrap_or_else(|| layout.indexes.clone());
            let shared =
                DeletionVector { partition: entry.partition.to_vec(), bucket: entry.bucket, ..Default::default() };
            files.push(VectorFile {
                location: directory.child(entry.name)?,
                external_path: entry.external_path.map(str::to_owned),
                size: entry.size as i64,
                vectors: read_ranges(Cursor(entry.raw), &manifest.encoding.shape, &shared)?,
            });
            Ok(())
        })?;
        Ok(files)
    });
    read.await?.ok_or_else(|| missing(table, root, name))
}

fn read_ranges(
    mut cursor: Cursor<'_>,
    entry: &Shape,
    shared: &DeletionVector,
) -> Result<Vec<DeletionVector>, Malformed> {
    let read_range = |cursor: &mut Cursor<'_>, range: &Shape| {
        let mut vector = shared.clone();
        cursor.enter(range)?;
        for field in range.fields()? {
            match field.name.as_str() {
                "f0" => vector.data_file = cursor.text(&field.shape)?.to_owned(),
                "f1" => vector.offset = cursor.long(&field.shape)?,
                "f2" => vector.length = cursor.long(&field.shape)?,
                "_CARDINALITY" => vector.cardinality = cursor.optional_long(&field.shape)?,
                _ => cursor.skip(&field.shape)?,
            }
        }
        Ok(vector)
    };
    cursor.enter(entry)?;
    for field in entry.fields()? {
        if field.name == "_DELETIONS_VECTORS_RANGES" {
            return cursor.items(&field.shape, read_range);
        }
        cursor.skip(&field.shape)?;
    }
    Ok(Vec::new())
}
