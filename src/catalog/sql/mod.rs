//! The SQL catalog of PyIceberg and Java's `JdbcCatalog`: a row of `iceberg_tables` names each table's metadata file.

mod url;

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Row, any::AnyRow, pool::PoolConnection, pool::PoolOptions};
use tokio::sync::OnceCell;

use self::url::Database;
use super::{
    TableName,
    pointer::{Pointer, Swap},
    registry::{listed_name, no_such_database, unreachable},
};
use crate::{
    Error, ErrorKind, Result,
    config::SqlSettings,
    error::{did_you_mean, reason},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);

// `*`, because only the newer of the two layouts has the column `iceberg_type`.
const ONE_TABLE: &str =
    "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const ALL_TABLES: &str = "SELECT * FROM iceberg_tables WHERE catalog_name = $1";
const ONE_NAMESPACE: &str =
    "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
const CATALOGS: &str =
    "SELECT catalog_name FROM iceberg_tables UNION SELECT catalog_name FROM iceberg_namespace_properties";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2 \
                    WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 AND metadata_location = $6";

#[derive(Debug)]
pub(crate) struct Sql {
    database: Database,
    /// The value of the column `catalog_name`.
    catalog: String,
    pool: OnceCell<Pool>,
}

/// A pool's own debug output holds the password.
struct Pool(AnyPool);

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pool")
    }
}

fn text(row: &AnyRow, column: &str) -> Option<String> {
    row.try_get(column).ok()
}

fn is_table(row: &AnyRow) -> bool {
    text(row, "iceberg_type").is_none_or(|kind| kind == "TABLE")
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into())))
}

/// PostgreSQL's SQLSTATE, or SQLite's result code.
fn code_of(error: &sqlx::Error) -> String {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into_owned()
}

impl Sql {
    pub(crate) fn new(settings: &SqlSettings) -> Result<Self> {
        Ok(Self { database: Database::parse(settings)?, catalog: settings.catalog_name.clone(), pool: OnceCell::new() })
    }

    fn failure(&self, error: sqlx::Error) -> Error {
        let said = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
        let refused = |kind, reason| Error::new(kind, reason, format!("{} answered: {said}", self.database.shown));
        match code_of(&error).as_str() {
            "28000" | "28P01" => refused(ErrorKind::Unauthenticated, reason::CATALOG_UNAUTHENTICATED)
                .advise("Check the catalog's `user` and `password`"),
            "42501" | "25006" | "8" => refused(ErrorKind::PermissionDenied, reason::CATALOG_DENIED),
            "42P01" | "3D000" | "1" | "26" => refused(ErrorKind::FailedPrecondition, reason::CATALOG_REFUSED)
                .advise("Check that `uri` names the database that holds `iceberg_tables`"),
            _ => unreachable(&self.database.shown, &said),
        }
    }

    async fn connection(&self) -> Result<PoolConnection<Any>> {
        let open = || async {
            sqlx::any::install_default_drivers();
            // A pool keeps trying in silence, and then reports only that its time is up.
            within(CONNECT_TIMEOUT, AnyConnection::connect(&self.database.url.0)).await?.close().await?;
            let options = PoolOptions::new().max_connections(4).acquire_timeout(CONNECT_TIMEOUT);
            options.connect_lazy(&self.database.url.0).map(Pool)
        };
        let pool = self.pool.get_or_try_init(open).await.map_err(|error| self.failure(error))?;
        pool.0.acquire().await.map_err(|error| self.failure(error))
    }

    async fn select(&self, statement: &'static str, values: &[&str]) -> Result<Vec<AnyRow>> {
        let mut connection = self.connection().await?;
        // Not kept prepared: Java may add a column while we run.
        let query =
            values.iter().fold(sqlx::query(statement).persistent(false), |query, value| query.bind(value.to_string()));
        within(TIMEOUT, query.fetch_all(&mut *connection)).await.map_err(|error| self.failure(error))
    }

    /// A wrong `catalog_name` would otherwise look like a catalog without tables.
    async fn check_catalog_name(&self) -> Result<()> {
        let rows = self.select(CATALOGS, &[]).await?;
        let known: Vec<String> = rows.iter().filter_map(|row| text(row, "catalog_name")).collect();
        if known.is_empty() || known.contains(&self.catalog) {
            return Ok(());
        }
        let nearest = did_you_mean(&self.catalog, known.iter().map(String::as_str));
        let message = format!(
            "{} has nothing under {:?}, only under: {}{nearest}",
            self.database.shown,
            self.catalog,
            known.join(", ")
        );
        Err(Error::not_found(reason::CATALOG_NOT_FOUND, message)
            .advise("Set `catalog_name` to the name that the writers use"))
    }
}

#[async_trait]
impl Pointer for Sql {
    async fn names(&self, database: Option<&str>) -> Result<Vec<TableName>> {
        let rows = self.select(ALL_TABLES, &[&self.catalog]).await?;
        let name = |row| listed_name(&text(row, "table_namespace")?, &text(row, "table_name")?);
        let mut names: Vec<TableName> = rows.iter().filter(|row| is_table(row)).filter_map(name).collect();
        names.retain(|name| database.is_none_or(|database| name.database == database));
        if names.is_empty() {
            self.check_catalog_name().await?;
            if let Some(database) = database
                && self.select(ONE_NAMESPACE, &[&self.catalog, database]).await?.is_empty()
            {
                return Err(no_such_database(database));
            }
        }
        Ok(names)
    }

    async fn get(&self, name: &TableName) -> Result<Option<String>> {
        let rows = self.select(ONE_TABLE, &[&self.catalog, &name.database, &name.table]).await?;
        let Some(row) = rows.iter().find(|row| is_table(row)) else {
            return self.check_catalog_name().await.map(|()| None);
        };
        text(row, "metadata_location").map(Some).ok_or_else(|| Error::corrupt("the catalog names no metadata file"))
    }

    async fn swap(&self, name: &TableName, from: &str, to: &str) -> Result<Swap> {
        let mut connection = self.connection().await?;
        let values = [to, from, &self.catalog, &name.database, &name.table, from];
        let query = values.iter().fold(sqlx::query(SWAP), |query, value| query.bind(value.to_string()));
        let error = match within(TIMEOUT, query.execute(&mut *connection)).await {
            Ok(done) => return Ok(if done.rows_affected() == 0 { Swap::Lost } else { Swap::Landed }),
            Err(error) => error,
        };
        // A serialization failure, a deadlock, or a busy SQLite file.
        if ["40001", "40P01", "5", "517"].contains(&code_of(&error).as_str()) {
            return Ok(Swap::Lost);
        }
        match self.failure(error) {
            error if error.kind == ErrorKind::Unavailable => Ok(Swap::Unknown(error)),
            error => Err(error),
        }
    }
}
