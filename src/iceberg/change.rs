//! One atomic change to a table, in the terms of the REST specification.

use ::iceberg::{TableRequirement, TableUpdate};

#[derive(Debug, Clone)]
pub struct Change {
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<TableUpdate>,
    /// Milliseconds since the epoch.
    pub at: i64,
}
