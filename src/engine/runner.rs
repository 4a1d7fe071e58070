//! Runs one procedure on one table, in its turn. Calls on many tables are made of this.

use std::sync::Arc;

use super::{
    Secrets,
    call::Call,
    dispatch,
    metrics::Metrics,
    queue::{Queues, Turn},
    replay,
};
use crate::{
    Result,
    catalog::{Catalogs, Table, TableName},
    clock::Clock,
    report::Report,
};

pub(super) struct Runner {
    pub catalogs: Catalogs,
    pub clock: Arc<dyn Clock>,
    pub queues: Queues,
    pub metrics: Metrics,
    pub secrets: Secrets,
}

impl Runner {
    pub(super) async fn run_on_table(&self, call: &Call<'_>, name: &TableName) -> Result<Report> {
        let _turn = self.turn(call, name).await?;
        self.run_in_turn(call, name).await
    }

    /// Branches share files, so they share a queue. A dry run does not wait.
    pub(super) async fn turn(&self, call: &Call<'_>, name: &TableName) -> Result<Option<Turn>> {
        if call.invocation.dry_run {
            return Ok(None);
        }
        let table = format!("{}/{}", call.catalog.warehouse, name.qualified());
        self.queues.turn(table, &call.invocation.control).await.map(Some)
    }

    /// The table is opened after the wait, to see what came before.
    pub(super) async fn run_in_turn(&self, call: &Call<'_>, name: &TableName) -> Result<Report> {
        let table = call.open(name).await?;
        let outcome = match call.request_id() {
            Some(_) => replay::run_once(call, name, table, |table| self.apply(call, name, table)).await,
            None => self.apply(call, name, table).await,
        };
        outcome.map_err(|error| error.at(name))
    }

    async fn apply(&self, call: &Call<'_>, name: &TableName, table: Table) -> Result<Report> {
        let report = Box::pin(dispatch::run(&self.catalogs, table, call.procedure, &call.invocation)).await?;
        if !call.invocation.dry_run {
            let procedure = call.procedure.envelope().procedure;
            self.metrics.table_maintained(&call.catalog.name, name, procedure, &report, self.clock.now());
        }
        Ok(report)
    }
}
