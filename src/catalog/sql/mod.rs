//! Catalogs in an SQL database: Iceberg's and Paimon's.

mod connection;
mod iceberg;
mod lock;
mod paimon;
mod url;

pub(super) use self::{iceberg::Sql, paimon::PaimonSql};
