//! The Hive metastore, for tables of both formats.

mod client;
mod entry;
mod iceberg;
mod lock;
mod paimon;
mod tables;
mod wire;

pub(super) use tables::Hive;
