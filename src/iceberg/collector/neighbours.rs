//! Signs that another table keeps files in this one's directory, where they would all look like orphans.
//!
//! Renaming a table and creating one under its old name is enough for that.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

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

/// Any JSON fits, so that no form of metadata is taken for a half-written file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Lineage {
    table_uuid: Value,
    metadata_log: Value,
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
    let Ok(text) = unzipped(&bytes) else { return Ok(()) };
    let lineage: Lineage = match serde_json::from_slice(&text) {
        Err(error) if error.is_eof() || !text.trim_ascii().ends_with(b"}") => return Ok(()),
        parsed => parsed.map_err(|_| shared(&file, "may be the metadata of another table"))?,
    };
    let current = Location::parse(&table.metadata.file)?;
    let is_own = match lineage.table_uuid.as_str() {
        // From before tables had one. Only the numbering of a Hadoop catalog shows whose it is.
        None => file.parent() == current.parent() && [&file, &current].iter().all(|file| file.name().starts_with('v')),
        uuid => identity(uuid) == table.metadata.uuid(),
    };
    if !is_own {
        return Err(shared(&file, "is the metadata of another table"));
    }
    // A commit that failed leaves a child of the current version, but no grandchild and no `vN` file.
    let is_current = |entry: &Value| {
        entry["metadata-file"].as_str().and_then(|path| path.rsplit('/').next()) == Some(current.name())
    };
    match lineage.metadata_log.as_array().into_iter().flatten().rev().position(is_current) {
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
