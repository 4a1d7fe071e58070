//! Finds the tables of a database, for the calls and listings that take many.

use crate::{
    Error, Result,
    catalog::{Catalog, TableName},
    config::{Metastore, TableFormat},
    error::{did_you_mean, reason},
    storage::Location,
};

/// Like [`Catalog::tables`], but a misspelt database or warehouse is an error, not an empty answer.
pub(super) async fn existing_tables(
    catalog: &Catalog,
    database: Option<&str>,
) -> Result<Vec<(TableName, TableFormat, Location)>> {
    let tables = catalog.tables(database).await?;
    if !tables.is_empty() || catalog.config.metastore != Metastore::Filesystem {
        return Ok(tables);
    }
    let warehouse = &catalog.warehouse;
    if let Some(path) = warehouse.disk_path()
        && !tokio::fs::try_exists(path).await.unwrap_or(true)
    {
        return Err(Error::not_found(reason::WAREHOUSE_NOT_FOUND, format!("the warehouse {warehouse} does not exist")));
    }
    let Some(database) = database else { return Ok(tables) };
    let directories = catalog.storage.list(warehouse).await?.directories;
    let names = || directories.iter().map(|directory| directory.name().strip_suffix(".db").unwrap_or(directory.name()));
    if names().any(|name| name == database) {
        return Ok(tables);
    }
    let message = format!("database {database} does not exist in {warehouse}{}", did_you_mean(database, names()));
    Err(Error::not_found(reason::DATABASE_NOT_FOUND, message))
}
