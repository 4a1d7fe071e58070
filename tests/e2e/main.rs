//! End-to-end tests over the tables in `tests/fixtures`. They are one binary, because each binary links everything.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::disallowed_methods)]

mod advice;
mod call_log;
mod cli;
mod flight;
mod grpc;
mod iceberg_history;
mod maintain;
mod observability;
mod odd_names;
mod operations;
mod panics;
mod released;
mod replay;
#[cfg(feature = "sql")]
mod row_delete;
mod security;
mod simulation;
mod stores;
mod support;
