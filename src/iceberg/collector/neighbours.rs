//! Signs that another table keeps files in this one's directory, where they would all look like orphans.
//!
//! Renaming a table and creating one under its old name is enough for that.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::sweep::is_table_metadata;
use crate::{
    Error, Result,
    error::reason,
    iceberg::{
        Table,
        metadata::{identity, unzipped},
    },
    storage::{FileInfo, Location},
};

const OTHER_FORMATS: [(&str, &str); 3] =
    [("/schema/schema-", "Paimon"), ("/_delta_log/", "Delta"), ("/.hoodie/", "Hudi")];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Lineage {
    #[serde(rename = "format-version")]
    _version: u8,
    table_uuid: Option<String>,
    #[serde(default)]
    metadata_log: Vec<::iceberg::spec::MetadataLog>,
}

/// `files` were listed before this version of the table was loaded.
pub(crate) async fn check_none(table: &Table, files: &[FileInfo]) -> Result<()> {
    for file in files.iter().map(|file| &file.location) {
        let path = format!("/{}", file.relative_to(&table.location).unwrap_or_default());
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(sign, _)| path.contains(sign)) {
            return Err(shared(file, &format!("belongs to a {format} table")));
        }
    }
    let log = table.metadata.metadata_log().iter().map(|entry| &entry.metadata_file).chain([&table.metadata.file]);
    let own: foldhash::HashSet<Location> = log.filter_map(|path| Location::parse(path).ok()).collect();
    let versions = files.iter().map(|file| &file.location).filter(|file| is_table_metadata(file.name()));
    let strangers: Vec<Location> = versions.filter(|file| !own.contains(*file)).cloned().collect();
    const AT_ONCE: usize = 16;
    stream::iter(strangers).map(|file| check_version(table, file)).buffer_unordered(AT_ONCE).try_collect().await
}

async fn check_version(table: &Table, file: Location) -> Result<()> {
    let Some(bytes) = table.storage.read(&file).await? else { return Ok(()) };
    // What a crashed writer left half written belongs to no table.
    let Some(lineage) = unzipped(&bytes).ok().and_then(|text| serde_json::from_slice::<Lineage>(&text).ok()) else {
        return Ok(());
    };
    let current = Location::parse(&table.metadata.file)?;
    let is_own = match lineage.table_uuid.as_deref() {
        // From before tables had one. Only the numbering of a Hadoop catalog shows whose it is.
        None => file.parent() == current.parent() && [&file, &current].iter().all(|file| file.name().starts_with('v')),
        uuid => identity(uuid) == table.metadata.uuid(),
    };
    if !is_own {
        return Err(shared(&file, "is the metadata of another table"));
    }
    // A commit that failed leaves a child of the current version, but no grandchild and no `vN` file.
    let is_current =
        |entry: &::iceberg::spec::MetadataLog| entry.metadata_file.rsplit('/').next() == Some(current.name());
    match lineage.metadata_log.iter().rev().position(is_current) {
        Some(between) if between > 0 || file.name().starts_with('v') => {
            Err(shared(&file, "is a later version of this table, which another catalog has committed"))
        }
        _ => Ok(()),
    }
}

fn shared(file: &Location, what: &str) -> Error {
    Error::precondition(reason::SHARED_LOCATION, format!("{file} {what}, so its files would be taken for orphans"))
        .advise("If nobody uses that table any more, delete its metadata and send the call again")
}
