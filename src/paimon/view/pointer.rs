//! The entries of a Hive metastore that name the view's metadata file.

use std::sync::Arc;

use crate::{
    Error, Result,
    error::reason,
    paimon::{Table, metastore::ViewCatalog},
    storage::Location,
};

#[derive(Debug, Clone)]
pub(super) struct Pointers {
    catalog: Arc<dyn ViewCatalog>,
    databases: Vec<String>,
    table: String,
}

impl Pointers {
    /// `None` unless our configuration names the metastore that the table's options name.
    pub(super) fn of(table: &Table) -> Option<Self> {
        let option = |key| table.options().get(key).map(str::trim).filter(|value| !value.is_empty());
        let uri = option("metadata.iceberg.uri")?;
        let catalog = table.view_catalogs.hive.iter().find(|catalog| catalog.is_at(uri))?.clone();
        let (database, name) = table.name.split_once('.')?;
        let databases = option("metadata.iceberg.database").unwrap_or(database).split(';').map(str::trim);
        Some(Self {
            catalog,
            databases: databases.filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            table: option("metadata.iceberg.table").unwrap_or(name).to_owned(),
        })
    }

    /// Each database whose entry names a file of `directory`, with that file.
    ///
    /// An entry that names another may be another table's, or ours under another name of the store.
    pub(super) async fn read(&self, directory: &Location) -> Result<Vec<(&str, String)>> {
        let mut found = Vec::new();
        for database in &self.databases {
            let Some(file) = self.catalog.pointer(database, &self.table).await? else { continue };
            if Location::parse_normalised(&file).ok().and_then(|file| file.parent()).as_ref() != Some(directory) {
                let message = format!(
                    "the Hive entry {database}.{} of its Iceberg view names {file}, which is not in {directory}",
                    self.table
                );
                return Err(Error::precondition(reason::STALE_ICEBERG_CATALOG, message)
                    .advise("Reach the table under the location that its writers use, or let Paimon commit once"));
            }
            found.push((database.as_str(), file));
        }
        Ok(found)
    }

    /// Makes the entries, as they were read, name the file called `name`. Says whether any did not.
    pub(super) async fn move_to(&self, entries: Vec<(&str, String)>, name: &str) -> Result<bool> {
        let mut has_moved = false;
        for (database, from) in entries {
            if let Some((directory, _)) = from.rsplit_once('/').filter(|(_, named)| *named != name) {
                self.catalog.move_pointer(database, &self.table, &from, &format!("{directory}/{name}")).await?;
                has_moved = true;
            }
        }
        Ok(has_moved)
    }
}
