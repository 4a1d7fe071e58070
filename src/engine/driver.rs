//! The way of every call: it is admitted, run, and accounted for.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use jiff::tz::TimeZone;

use super::{
    Caller, Operations, Secrets, audit,
    call::Call,
    database, dispatch, guards,
    maintain::{self, Schedules},
    metrics::Metrics,
    operations::{self, Registration},
    panics::catch_panic,
    queue::Queues,
    replay::RecentIds,
    runner::Runner,
};
use crate::{
    ErrorKind, Result,
    api::{Effect, Operation, Procedure},
    catalog::{Catalogs, TableName},
    clock::{self, Clock, SystemClock},
    config::Config,
    invocation::{Control, Invocation},
    report::{Dataset, Report},
    storage::Layer,
};

pub struct Engine {
    pub(super) runner: Runner,
    pub(super) schedules: Schedules,
    /// Unset: the system's.
    zone: Option<TimeZone>,
    operations: Operations,
    recent_ids: RecentIds,
}

impl Engine {
    pub fn new(config: &Config) -> Result<Self> {
        Self::with(config, Arc::new(SystemClock), &[])
    }

    /// An engine with its own clock, and with layers around every store.
    pub fn with(config: &Config, clock: Arc<dyn Clock>, layers: &[Layer]) -> Result<Self> {
        for (name, catalog) in &config.catalogs {
            guards::check_denied_names(catalog).map_err(|error| error.at(format!("catalog {name}")))?;
        }
        let (secrets, metrics) = (Secrets::of(config), Metrics::new());
        let counting = config.server.metrics_listen.as_ref().map(|_| metrics.storage_layer());
        let layers: Vec<_> = layers.iter().cloned().chain(counting).collect();
        crate::paimon::view::allow_any_avro_field_name();
        let catalogs = Catalogs::new(config, &layers).map_err(|error| secrets.scrub(error))?;
        Ok(Self {
            schedules: Schedules::new(config, &catalogs)?,
            zone: config.time_zone.as_deref().map(clock::parse_zone).transpose()?,
            operations: Operations::new(config.limits.max_concurrent_calls)?,
            recent_ids: RecentIds::default(),
            runner: Runner { catalogs, clock, queues: Queues::default(), metrics, secrets },
        })
    }

    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    /// The metrics as OpenMetrics text.
    pub fn metrics(&self) -> Result<String> {
        self.runner.metrics.encode(self.operations.list(false).len())
    }

    /// Runs a call for the user of this process. To stop it, use `control`: dropping the future is like a crash.
    pub async fn call(&self, procedure: Procedure, control: Control) -> Result<Report> {
        self.call_as(&Caller::local(), procedure, control).await
    }

    /// Runs a call in a task of its own. Dropping the future stops the call at its next safe step.
    pub async fn call_detached(self: &Arc<Self>, caller: Caller, procedure: Procedure) -> Result<Report> {
        let (engine, control) = (self.clone(), Control::default());
        let _cancel_when_dropped = control.cancel.clone().drop_guard();
        match tokio::spawn(async move { engine.call_as(&caller, procedure, control).await }).await? {
            Err(error) if error.kind == ErrorKind::Cancelled && self.operations.is_stopping() => {
                Err(operations::shutting_down().advise(format!("It stopped with: {error}")))
            }
            outcome => outcome,
        }
    }

    async fn call_as(&self, caller: &Caller, procedure: Procedure, control: Control) -> Result<Report> {
        let started = Instant::now();
        let procedure = if procedure.effect() == Effect::Reads { procedure.preview() } else { procedure };
        let (outcome, replayed, registration) = match self.admit(caller, &procedure, control) {
            Ok((call, registration)) => {
                (self.run(&call).await, call.replayed.load(Ordering::Relaxed), Some(registration))
            }
            Err(refusal) => (Err(refusal), false, None),
        };
        let outcome = outcome.map_err(|error| self.runner.secrets.scrub(error)).map(|mut report| {
            report.warnings = report.warnings.into_iter().map(|warning| self.runner.secrets.hide(warning)).collect();
            report
        });
        let envelope = procedure.envelope();
        let asked = &envelope.context.catalog;
        let catalog = self.runner.catalogs.get(asked).map_or(asked, |catalog| &catalog.name);
        audit::record(caller, catalog, &procedure, &outcome, replayed, started.elapsed());
        self.runner.metrics.call_ended(&envelope, outcome.as_ref().err(), started.elapsed());
        if let Some(registration) = registration {
            registration.finish(outcome.as_ref().map(drop).map_err(Clone::clone));
        }
        outcome
    }

    /// The rows that a row delete would remove. Nothing is changed.
    pub async fn matching_rows(&self, caller: &Caller, procedure: Procedure) -> Result<Dataset> {
        let procedure = procedure.preview();
        let (call, registration) = self.admit(caller, &procedure, Control::default())?;
        let rows = async {
            let name = TableName::parse(&procedure.envelope().table)?;
            let table = call.open(&name).await?;
            dispatch::matching_rows(&self.runner.catalogs, table, &procedure, &call.invocation)
                .await
                .map_err(|error| error.at(&name))
        };
        let rows = catch_panic(rows).await.map_err(|error| self.runner.secrets.scrub(error));
        registration.finish(rows.as_ref().map(drop).map_err(Clone::clone));
        rows
    }

    fn admit<'a>(
        &'a self,
        caller: &'a Caller,
        procedure: &'a Procedure,
        control: Control,
    ) -> Result<(Call<'a>, Registration)> {
        let envelope = procedure.envelope();
        guards::check_lengths(caller, &envelope)?;
        let catalog = self.runner.catalogs.get(&envelope.context.catalog)?;
        guards::check_permission(caller, catalog, &envelope)?;
        let zone = self.zone(&envelope.context.time_zone)?;
        let operation = Operation {
            id: caller.operation_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            request_id: envelope.request_id,
            caller: caller.name.clone(),
            catalog: catalog.name.clone(),
            table: envelope.table,
            procedure: envelope.procedure.to_owned(),
            dry_run: envelope.dry_run,
            start_time_millis: self.runner.clock.now(),
            ..Operation::default()
        };
        control.begin("planning", 0);
        let registration = self.operations.register(operation, &control)?;
        let invocation = Invocation {
            dry_run: envelope.dry_run,
            expected_snapshot_id: envelope.expected_snapshot_id,
            context: envelope.context,
            zone,
            clock: self.runner.clock.clone(),
            control,
        };
        Ok((
            Call { caller, catalog, procedure, invocation, replayed: Arc::default(), is_named_by_caller: true },
            registration,
        ))
    }

    async fn run(&self, call: &Call<'_>) -> Result<Report> {
        let Some(id) = call.request_id() else { return catch_panic(self.run_on_tables(call)).await };
        let is_new = self.recent_ids.claim(&id, call)?;
        let outcome = catch_panic(self.run_on_tables(call)).await;
        // A corrected call may use the id again, unless the table holds a record of it.
        if is_new && outcome.is_err() {
            self.recent_ids.release(&id);
        }
        outcome
    }

    async fn run_on_tables(&self, call: &Call<'_>) -> Result<Report> {
        let table = call.procedure.envelope().table;
        match (call.procedure, table.strip_suffix(".*")) {
            (Procedure::Maintain(request), _) => maintain::run(&self.runner, call, request).await,
            (Procedure::RemoveOrphanFiles(request), Some(database)) => {
                database::run(&self.runner, call, request, database).await
            }
            _ => self.runner.run_on_table(call, &TableName::parse(&table)?).await,
        }
    }

    /// An empty name means the configured zone.
    pub(super) fn zone(&self, name: &str) -> Result<TimeZone> {
        match name {
            "" => Ok(self.zone.clone().unwrap_or_else(TimeZone::system)),
            name => clock::parse_zone(name),
        }
    }
}
