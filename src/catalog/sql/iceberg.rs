//! The SQL catalog of PyIceberg and Java's `JdbcCatalog`: a row of `iceberg_tables` names each table's metadata file.

use async_trait::async_trait;
use sqlx::any::AnyRow;

use super::connection::{Db, lost_a_race, text};
use crate::{
    Error, ErrorKind, Result,
    catalog::{
        TableName,
        pointer::{Pointer, Swap},
        registry::{listed_name, no_such_database},
    },
    config::SqlSettings,
    iceberg::Metadata,
};

// `*`, because only the newer of the two layouts has the column `iceberg_type`.
const ONE_TABLE: &str =
    "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const ALL_TABLES: &str = "SELECT * FROM iceberg_tables WHERE catalog_name = $1";
const ONE_NAMESPACE: &str =
    "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
const CATALOGS: &str =
    "SELECT catalog_name AS name FROM iceberg_tables UNION SELECT catalog_name FROM iceberg_namespace_properties";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2 \
                    WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 AND metadata_location = $6";

#[derive(Debug)]
pub(crate) struct Sql(Db);

fn is_table(row: &AnyRow) -> bool {
    text(row, "iceberg_type").is_none_or(|kind| kind == "TABLE")
}

impl Sql {
    pub(crate) fn new(settings: &SqlSettings) -> Result<Self> {
        Db::new(settings, "iceberg_tables").map(Self)
    }
}

#[async_trait]
impl Pointer for Sql {
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>> {
        let rows = self.0.select(ALL_TABLES, &[&self.0.catalog]).await?;
        let name = |row| listed_name(&text(row, "table_namespace")?, &text(row, "table_name")?);
        let mut names: Vec<TableName> = rows.iter().filter(|row| is_table(row)).filter_map(name).collect();
        names.retain(|name| database.is_none_or(|database| name.database == database));
        if names.is_empty() {
            self.0.check_catalog_name(CATALOGS).await?;
            if let Some(database) = database
                && self.0.select(ONE_NAMESPACE, &[&self.0.catalog, database]).await?.is_empty()
            {
                return Err(no_such_database(database));
            }
        }
        Ok(names)
    }

    async fn get(&self, name: &TableName) -> Result<Option<String>> {
        let rows = self.0.select(ONE_TABLE, &[&self.0.catalog, &name.database, &name.table]).await?;
        let Some(row) = rows.iter().find(|row| is_table(row)) else {
            return self.0.check_catalog_name(CATALOGS).await.map(|()| None);
        };
        text(row, "metadata_location").map(Some).ok_or_else(|| Error::corrupt("the catalog names no metadata file"))
    }

    async fn swap(&self, name: &TableName, from: &str, to: &Metadata) -> Result<Swap> {
        match self.0.change(SWAP, &[&to.file, from, &self.0.catalog, &name.database, &name.table, from]).await? {
            Ok(0) => Ok(Swap::Lost),
            Ok(_) => Ok(Swap::Landed),
            Err(error) if lost_a_race(&error) => Ok(Swap::Lost),
            Err(error) => match self.0.failure(error) {
                error if error.kind == ErrorKind::Unavailable => Ok(Swap::Unknown(error)),
                error => Err(error),
            },
        }
    }
}
