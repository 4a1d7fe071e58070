//! Lakeside maintains Apache Paimon and Apache Iceberg tables without a JVM.
//!
//! [`engine::Engine`] is the one way in. The command line and the servers translate to it; below it
//! come catalogs, then the table formats, then reports and storage.

// So that `pub` means released.
#![warn(unreachable_pub)]

pub mod api;
pub mod avro;
mod byte_progress;
// Row deletes use all of it, and CALL statements a part.
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
mod calendar;
pub mod call;
pub mod catalog;
pub mod cli;
pub mod clock;
mod compact_thrift;
pub mod config;
pub mod engine;
pub mod error;
pub mod iceberg;
pub mod invocation;
mod jobs;
mod journal;
mod keys;
mod memory;
mod orc;
pub mod paimon;
mod pins;
mod planning;
mod repair;
mod replacements;
pub mod report;
pub mod server;
pub mod storage;
mod sweep;
mod task;
pub mod workflow;

pub use error::{Error, ErrorKind, Result};
