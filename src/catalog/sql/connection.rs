//! Statements to a catalog's database, and what its errors mean.

use std::{fmt, time::Duration};

use sqlx::{Any, AnyConnection, AnyPool, Connection, Row, any::AnyRow, pool::PoolConnection, pool::PoolOptions};
use tokio::sync::OnceCell;

use super::url::{Database, Dialect};
use crate::{
    Error, ErrorKind, Result,
    catalog::registry::unreachable,
    config::SqlSettings,
    error::{did_you_mean, reason},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Db {
    pub database: Database,
    /// The name of our catalog among those that the database holds.
    pub catalog: String,
    /// The table that lists the catalog's tables.
    main_table: &'static str,
    timeout: Duration,
    pool: OnceCell<AnyPool>,
}

/// A pool's own debug output holds the password.
impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.database.shown)
    }
}

/// MySQL gives some kinds of text as bytes.
pub(super) fn text(row: &AnyRow, column: &str) -> Option<String> {
    row.try_get(column).ok().or_else(|| String::from_utf8(row.try_get(column).ok()?).ok())
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into())))
}

/// The SQLSTATE, or SQLite's result code.
fn code_of(error: &sqlx::Error) -> String {
    error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into_owned()
}

/// A serialization failure, a deadlock, or a busy SQLite file.
pub(super) fn lost_a_race(error: &sqlx::Error) -> bool {
    ["40001", "40P01", "5", "517"].contains(&code_of(error).as_str())
}

pub(super) fn lacks_table(error: &sqlx::Error) -> bool {
    ["42P01", "42S02"].contains(&code_of(error).as_str()) || error.to_string().contains("no such table")
}

impl Db {
    pub(super) fn new(settings: &SqlSettings, main_table: &'static str) -> Result<Self> {
        let (database, catalog) = (Database::parse(settings)?, settings.catalog_name.clone());
        Ok(Self { database, catalog, main_table, timeout: settings.timeout, pool: OnceCell::new() })
    }

    pub(super) fn failure(&self, error: sqlx::Error) -> Error {
        let said = error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
        let refused = |kind, reason| Error::new(kind, reason, format!("{} answered: {said}", self.database.shown));
        match code_of(&error).as_str() {
            "28000" | "28P01" => refused(ErrorKind::Unauthenticated, reason::CATALOG_UNAUTHENTICATED)
                .advise("Check the catalog's `user` and `password`"),
            "42501" | "25006" | "8" => refused(ErrorKind::PermissionDenied, reason::CATALOG_DENIED),
            "42000" if said.contains("denied") => refused(ErrorKind::PermissionDenied, reason::CATALOG_DENIED),
            "42P01" | "42S02" | "42000" | "3D000" | "1" | "26" => {
                refused(ErrorKind::FailedPrecondition, reason::CATALOG_REFUSED).advise(format!(
                    "Check that `uri` names the database that holds `{}`, and the catalog's `format`",
                    self.main_table
                ))
            }
            _ => unreachable(&self.database.shown, &said),
        }
    }

    async fn connection(&self) -> Result<PoolConnection<Any>> {
        let open = || async {
            sqlx::any::install_default_drivers();
            // A pool keeps trying in silence, and then reports only that its time is up.
            within(CONNECT_TIMEOUT, AnyConnection::connect(&self.database.url.0)).await?.close().await?;
            PoolOptions::new().max_connections(4).acquire_timeout(CONNECT_TIMEOUT).connect_lazy(&self.database.url.0)
        };
        let pool = self.pool.get_or_try_init(open).await.map_err(|error| self.failure(error))?;
        pool.acquire().await.map_err(|error| self.failure(error))
    }

    /// Our statements have `$1`, `$2` and so on in that order, and no other `$`.
    fn spelt(&self, statement: &str, values: usize) -> String {
        let count = if self.database.dialect == Dialect::MySql { values } else { 0 };
        (1..=count).fold(statement.to_owned(), |statement, number| statement.replace(&format!("${number}"), "?"))
    }

    /// The outer error is from before the statement was sent.
    pub(super) async fn try_select(&self, statement: &str, values: &[&str]) -> Result<sqlx::Result<Vec<AnyRow>>> {
        let (mut connection, statement) = (self.connection().await?, self.spelt(statement, values.len()));
        // Not kept prepared: Java may add a column while we run.
        let query =
            values.iter().fold(sqlx::query(&statement).persistent(false), |query, value| query.bind(value.to_string()));
        Ok(within(self.timeout, query.fetch_all(&mut *connection)).await)
    }

    pub(super) async fn select(&self, statement: &str, values: &[&str]) -> Result<Vec<AnyRow>> {
        self.try_select(statement, values).await?.map_err(|error| self.failure(error))
    }

    /// How many rows changed. The outer error is from before the statement was sent.
    pub(super) async fn change(&self, statement: &str, values: &[&str]) -> Result<sqlx::Result<u64>> {
        let (mut connection, statement) = (self.connection().await?, self.spelt(statement, values.len()));
        let query = values.iter().fold(sqlx::query(&statement), |query, value| query.bind(value.to_string()));
        Ok(within(self.timeout, query.execute(&mut *connection)).await.map(|done| done.rows_affected()))
    }

    /// A wrong `catalog_name` would otherwise look like a catalog without tables. `names` selects them as `name`.
    pub(super) async fn check_catalog_name(&self, names: &str) -> Result<()> {
        let known: Vec<String> = self.select(names, &[]).await?.iter().filter_map(|row| text(row, "name")).collect();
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
