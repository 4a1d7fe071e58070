//! What a caller asks to delete.

use crate::iceberg::Table;

/// A row delete, with its tables open.
#[derive(Debug, Clone)]
pub struct Statement {
    pub table: Table,
    pub filter: String,
    pub inputs: Vec<(String, Table)>,
    /// Steps as `name AS (query), ...`. They come before `steps`.
    pub steps_text: String,
    /// Names and queries.
    pub steps: Vec<(String, String)>,
    pub erase: bool,
    /// What `current_timestamp` gives, also after a conflict. Milliseconds since the epoch.
    pub now: i64,
    /// The limit for the subqueries, and again for the files that are open at once.
    pub memory_bytes: usize,
}

impl Statement {
    /// The same delete on another state of the table. An input that is the table itself moves with it.
    pub fn on(mut self, table: Table) -> Self {
        for (_, input) in self.inputs.iter_mut().filter(|(_, input)| input.location == table.location) {
            input.metadata = table.metadata.clone();
        }
        Self { table, ..self }
    }

    pub(super) fn reads_its_target(&self) -> bool {
        self.inputs.iter().any(|(_, input)| input.location == self.table.location && input.branch == self.table.branch)
    }
}
