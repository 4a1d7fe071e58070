//! Runs one procedure on one table, in its turn. Calls on many tables are made of this.

use std::{sync::Arc, time::Instant};

use futures::FutureExt;

use super::{
    Caller, Secrets,
    audit::{self, Ending},
    call::Call,
    dispatch, guards,
    history::History,
    jobs,
    metrics::Metrics,
    panics::catch_panic,
    queue::{Queues, Turn},
    replay,
};
use crate::{
    Error, Result,
    api::Request,
    catalog::{Catalogs, Table, TableName},
    clock::Clock,
    invocation::Control,
    report::{CallResult, deleted},
};

pub(super) struct Runner {
    pub catalogs: Catalogs,
    pub clock: Arc<dyn Clock>,
    pub queues: Queues,
    pub metrics: Metrics,
    pub secrets: Secrets,
    pub history: History,
}

impl Runner {
    pub(super) async fn run_on_table(&self, call: &Call<'_>, name: &TableName) -> Result<CallResult> {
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
    pub(super) async fn run_in_turn(&self, call: &Call<'_>, name: &TableName) -> Result<CallResult> {
        let _room = crate::memory::budget().open_table(&call.invocation.control).await?;
        let table = call.open(name).await?;
        let outcome = match (call.request_id(), call.job.filter(|job| job.is_rewrite())) {
            (Some(_), Some(job)) => {
                let apply = |table| jobs::resume_rewrite(job, table, |table| self.apply(call, name, table));
                replay::run_once(call, name, table, apply).boxed().await
            }
            (Some(_), None) => replay::run_once(call, name, table, |table| self.apply(call, name, table)).await,
            (None, _) => self.apply(call, name, table).await,
        };
        outcome.map_err(|error| error.at(name))
    }

    async fn apply(&self, call: &Call<'_>, name: &TableName, table: Table) -> Result<CallResult> {
        guards::check_service(call.catalog, call.procedure)?;
        if ["remove_orphan_files", "purge_files"].contains(&call.procedure.envelope().procedure) {
            call.catalog.check_no_neighbour(name, &table).await?;
        }
        // Without its type, or the compiler gives up on proving that the callers' futures are `Send`.
        let work = dispatch::run(&self.catalogs, table, call.procedure, &call.invocation).boxed();
        let (outcome, deleted) = deleted::counting(catch_panic(work)).await;
        match &outcome {
            _ if call.invocation.dry_run => {}
            Ok(result) => {
                let procedure = call.procedure.envelope().procedure;
                self.metrics.table_maintained(&call.catalog.name, name, procedure, result, self.clock.now());
            }
            Err(_) => self.metrics.files_deleted(&call.catalog.name, &deleted),
        }
        outcome
    }

    /// Runs the work of a call to its end, whatever that is. No secret is left in the outcome.
    pub(super) async fn run_to_end(&self, control: &Control, work: impl Future<Output = Result<CallResult>>) -> Ending {
        let started = Instant::now();
        let (outcome, deleted) = deleted::counting(crate::planning::counting(control, catch_panic(work))).await;
        let (outcome, deleted) = match outcome.map_err(|error| self.secrets.scrub(error)) {
            Ok(mut result) => {
                let report = &mut result.report;
                report.warnings = report.warnings.drain(..).map(|warning| self.secrets.hide(warning)).collect();
                let reported = report.deleted.clone();
                (Ok(result), reported)
            }
            Err(error) if deleted.files() == 0 => (Err(error), deleted),
            Err(error) => (Err(error.advise(format!("Files deleted before it stopped: {}", deleted.files()))), deleted),
        };
        let progress = control.progress.borrow().clone();
        Ending { outcome, deleted, progress, replayed: false, elapsed: started.elapsed() }
    }

    /// Logs and counts the failure of one table in a call that goes on with its others.
    pub(super) fn table_failed(&self, call: &Call<'_>, name: &TableName, error: &Error) {
        let _entered = call.span(name).entered();
        tracing::warn!(caller = call.caller.name, reason = error.reason, "the table failed: {error}");
        self.metrics.table_failed(&call.catalog.name, name, error.reason);
    }

    /// Gives such a failure an audit line, where no call on the table itself had one.
    pub(super) fn audit_table(&self, call: &Call<'_>, name: &TableName, error: Error) {
        let (deleted, progress, replayed, elapsed) = Default::default();
        let ending = Ending { outcome: Err(error), deleted, progress, replayed, elapsed };
        audit::record(call.caller, &call.catalog.name, &name.to_string(), call.procedure, &ending);
    }

    /// Gives a call its audit line and its metrics.
    pub(super) fn account(&self, caller: &Caller, catalog: &str, procedure: &Request, ending: &Ending) {
        let envelope = procedure.envelope();
        audit::record(caller, catalog, &envelope.table, procedure, ending);
        self.metrics.call_ended(&envelope, ending);
    }
}
