//! The way of every call: it is admitted, run, and accounted for.

use std::sync::{Arc, atomic::Ordering};

use jiff::tz::TimeZone;
use tracing::{Instrument, Span};

use super::{
    Caller, Operations, Secrets,
    call::Call,
    cutoff, database, dispatch, guards,
    jobs::{self, JobRun, Running},
    maintain::{self, Schedules},
    metrics::Metrics,
    operations::{self, Registration},
    panics::catch_panic,
    queue::Queues,
    replay::RecentIds,
    runner::Runner,
    span, spark_name, survey,
};
use crate::{
    ErrorKind, Result,
    api::{CallRequest, Effect, Extended, Operation, Procedure, Request, transcode},
    byte_progress::ByteProgress,
    catalog::{Catalogs, TableName},
    clock::{self, Clock, SystemClock},
    config::{Config, ConfigFile},
    error::reason,
    invocation::{Control, Invocation},
    report::{CallResult, Dataset, Report},
    storage::Layer,
};

pub struct Engine {
    pub(super) runner: Runner,
    pub(super) schedules: Schedules,
    /// Unset: the system's.
    zone: Option<TimeZone>,
    operations: Operations,
    recent_ids: RecentIds,
    pub(super) jobs: Running,
}

impl Engine {
    pub fn new(config: &Config) -> Result<Self> {
        Self::with(config, Arc::new(SystemClock), &[])
    }

    /// An engine with its own clock, and with layers around every store.
    pub fn with(config: &Config, clock: Arc<dyn Clock>, layers: &[Layer]) -> Result<Self> {
        Self::from_file(&config.clone().into(), clock, layers)
    }

    pub(crate) fn from_file(file: &ConfigFile, clock: Arc<dyn Clock>, layers: &[Layer]) -> Result<Self> {
        let config = &file.common;
        for (name, catalog) in &config.catalogs {
            guards::check_denied_names(catalog).map_err(|error| error.at(format!("catalog {name}")))?;
        }
        let (secrets, metrics) = (Secrets::of(config), Metrics::new());
        let counting = config.server.metrics_listen.as_ref().map(|_| metrics.storage_layer());
        let layers: Vec<_> = layers.iter().cloned().chain(counting).collect();
        crate::paimon::view::allow_any_avro_field_name();
        let catalogs = Catalogs::from_file(file, &layers).map_err(|error| secrets.scrub(error))?;
        maintain::check_policies(&catalogs)?;
        Ok(Self {
            schedules: Schedules::new(file, &catalogs)?,
            zone: config.time_zone.as_deref().map(clock::parse_zone).transpose()?,
            operations: Operations::new(config.limits.max_concurrent_calls)?,
            recent_ids: RecentIds::default(),
            jobs: Running::default(),
            runner: Runner {
                catalogs,
                clock,
                queues: Queues::default(),
                metrics,
                secrets,
                history: Default::default(),
            },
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
        self.call_as(&Caller::local(), Request::Sys(procedure), control).await
    }

    /// The same for CALL text, which also reaches the procedures that no [`Procedure`] can hold.
    pub async fn call_statement(&self, statement: &CallRequest, control: Control) -> Result<Report> {
        self.call_as(&Caller::local(), self.read(statement)?, control).await
    }

    /// Runs a call in a task of its own. Dropping the future stops the call at its next safe step.
    pub async fn call_detached(self: &Arc<Self>, caller: Caller, procedure: Procedure) -> Result<Report> {
        self.run_detached(caller, Request::Sys(procedure)).await
    }

    /// Reads a statement. Only the engine knows the zone of a call that names none.
    pub(crate) fn read(&self, statement: &CallRequest) -> Result<Request> {
        crate::call::read(statement, &|name| self.zone(name))
    }

    pub(crate) async fn run_detached(self: &Arc<Self>, caller: Caller, procedure: Request) -> Result<Report> {
        let (engine, control) = (self.clone(), Control::default());
        let _cancel_when_dropped = control.cancel.clone().drop_guard();
        match crate::task::spawn(async move { engine.call_as(&caller, procedure, control).await }).await? {
            Err(error) if error.kind == ErrorKind::Cancelled && self.operations.is_stopping() => {
                Err(operations::shutting_down().advise(format!("It stopped with: {error}")))
            }
            outcome => outcome,
        }
    }

    /// Boxed, or proving it `Send` would exceed the recursion limit of a program that awaits it.
    fn call_as<'a>(
        &'a self,
        caller: &'a Caller,
        procedure: Request,
        control: Control,
    ) -> futures::future::BoxFuture<'a, Result<Report>> {
        Box::pin(self.call_for(caller, procedure, control, None))
    }

    pub(super) async fn call_for(
        &self,
        caller: &Caller,
        procedure: Request,
        control: Control,
        job: Option<&Arc<JobRun>>,
    ) -> Result<Report> {
        let procedure = if procedure.effect() == Effect::Reads { procedure.preview() } else { procedure };
        let (caller, catalog, span) = self.introduce(caller, &procedure);
        let (mut registration, mut replayed) = (None, false);
        let work = async {
            let (call, place) = self.admit(&caller, &procedure, control.clone(), job.map(|job| &*job.header.zone))?;
            let call = Call { job, ..call };
            registration = Some(place);
            let outcome = self.run(&call).await;
            replayed = call.replayed.load(Ordering::Relaxed);
            match (outcome, cutoff::warning(&procedure, &call.invocation.zone)) {
                (Ok(mut result), Some(warning)) => {
                    result.report.warn(warning);
                    Ok(result)
                }
                (Err(error), Some(warning)) if error.reason == reason::SNAPSHOT_NOT_FOUND => {
                    Err(error.advise(format!("Note that {warning}")))
                }
                (outcome, _) => outcome,
            }
        };
        let work = ByteProgress::default().scope(work);
        let mut ending = self.runner.run_to_end(&control, work).instrument(span).await;
        ending.replayed = replayed;
        // The attempt that commits accounts for the job.
        if job.is_some_and(|job| job.has_handed_out()) {
            registration.into_iter().for_each(|registration| registration.finish(Ok(())));
            return ending.outcome.map(|result| result.report);
        }
        self.runner.account(&caller, &catalog, &procedure, &ending);
        if registration.is_some() {
            self.runner.record_call(&caller, &procedure, &ending).await;
        }
        if let Some(registration) = registration {
            registration.finish(ending.result());
        }
        ending.outcome.map(|result| result.report)
    }

    /// The rows that a row delete would remove. Nothing is changed.
    pub async fn matching_rows(&self, caller: &Caller, procedure: Procedure) -> Result<Dataset> {
        self.rows_of(caller, Request::Sys(procedure)).await
    }

    pub(crate) async fn rows_of(&self, caller: &Caller, procedure: Request) -> Result<Dataset> {
        let procedure = procedure.preview();
        let (caller, _, span) = self.introduce(caller, &procedure);
        let (call, registration) = span.in_scope(|| self.admit(&caller, &procedure, Control::default(), None))?;
        let rows = async {
            let name = TableName::parse(&procedure.envelope().table)?;
            let _room = crate::memory::budget().open_table(&call.invocation.control).await?;
            let table = call.open(&name).await?;
            dispatch::matching_rows(&self.runner.catalogs, table, &procedure, &call.invocation)
                .await
                .map_err(|error| error.at(&name))
        };
        let cancel_when_dropped = call.invocation.control.cancel.clone().drop_guard();
        let rows = catch_panic(rows).instrument(span.clone()).await.map_err(|error| self.runner.secrets.scrub(error));
        cancel_when_dropped.disarm();
        registration.finish(rows.as_ref().map(drop).map_err(Clone::clone));
        rows.map(|rows| rows.in_span(&span))
    }

    /// What names a call in the log: its caller, now with an operation id, its catalog and its span.
    fn introduce(&self, caller: &Caller, procedure: &Request) -> (Caller, String, Span) {
        let id = caller.operation_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let (caller, envelope) = (Caller { operation_id: Some(id), ..caller.clone() }, procedure.envelope());
        let catalog = self.catalog_name(&envelope.context.catalog);
        let span = span::of_call(&caller, &catalog, &envelope.table, &envelope);
        (caller, catalog, span)
    }

    /// An empty name means the default catalog. One that does not exist stays as it was asked for.
    pub(super) fn catalog_name(&self, asked: &str) -> String {
        self.runner.catalogs.get(asked).map_or(asked, |catalog| &catalog.name).to_owned()
    }

    /// `zone` is that of a job, which keeps the one that it started in.
    pub(super) fn admit<'a>(
        &'a self,
        caller: &'a Caller,
        procedure: &'a Request,
        control: Control,
        zone: Option<&str>,
    ) -> Result<(Call<'a>, Registration)> {
        let envelope = procedure.envelope();
        guards::check_lengths(caller, &envelope)?;
        let catalog = self.runner.catalogs.get(&envelope.context.catalog)?;
        guards::check_permission(caller, catalog, &envelope)?;
        let zone = self.zone(zone.unwrap_or(&envelope.context.time_zone))?;
        let operation = Operation {
            id: caller.operation_id.clone().unwrap_or_default(),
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
            Call {
                caller,
                catalog,
                procedure,
                invocation,
                replayed: Arc::default(),
                is_named_by_caller: true,
                job: None,
            },
            registration,
        ))
    }

    async fn run(&self, call: &Call<'_>) -> Result<CallResult> {
        let Some(id) = call.request_id() else { return catch_panic(self.run_on_tables(call)).await };
        let is_new = self.recent_ids.claim(&id, call)?;
        let outcome = catch_panic(self.run_on_tables(call)).await;
        // A corrected call may use the id again, unless the table holds a record of it.
        if is_new && outcome.is_err() {
            self.recent_ids.release(&id);
        }
        outcome
    }

    async fn run_on_tables(&self, call: &Call<'_>) -> Result<CallResult> {
        let table = call.procedure.envelope().table;
        match (call.procedure, table.strip_suffix(".*")) {
            (Request::Sys(Procedure::Maintain(request)), _) => {
                jobs::maintain(&self.runner, call, &transcode(request)?).await
            }
            (Request::Extended { procedure: Extended::Maintain(request), .. }, _) => {
                jobs::maintain(&self.runner, call, request).await
            }
            (Request::Sys(Procedure::Verify(request)), _) => survey::verify(&self.runner, call, request).await,
            (Request::Extended { procedure: Extended::Erase(request), .. }, _) => {
                super::erase::run(&self.runner, call, request).await
            }
            (Request::Sys(Procedure::RemoveOrphanFiles(request)), Some(database)) => {
                database::run(&self.runner, call, request, database).await
            }
            (procedure, _) if procedure.is_in_system() => {
                let name = spark_name::resolve(&table, &self.runner.catalogs, &call.invocation.context.catalog)?;
                self.runner.run_on_table(call, &name).await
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
