//! Calls `maintain` at the configured intervals, and remembers how each table fared.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use jiff::tz::TimeZone;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Rules, outcome::COLUMNS};
use crate::{
    Error, ErrorKind, Result,
    api::{CallContext, Cell, MaintainRequest, Procedure, Row, cell::Value},
    catalog::Catalogs,
    clock,
    config::{Config, ScheduleConfig},
    engine::{Caller, Engine, guards},
    error::reason,
    report::{Dataset, FAILED},
};

/// The name of the listing of the last results.
pub const SCHEDULE: &str = "schedule";

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Schedules {
    all: Vec<Schedule>,
    started: AtomicBool,
}

struct Schedule {
    name: String,
    catalog: String,
    every: Duration,
    request: MaintainRequest,
    last: Mutex<Last>,
}

/// Rows, each with the time at which its run ended.
#[derive(Clone, Default)]
struct Last {
    tables: Vec<(i64, Row)>,
    /// A later run that failed as a whole.
    failure: Option<(i64, Row)>,
}

impl Schedules {
    pub(crate) fn new(config: &Config, catalogs: &Catalogs) -> Result<Self> {
        let schedule = |(name, settings): (&String, _)| {
            Schedule::new(name, settings, catalogs).map_err(|error| error.at(format!("schedule {name}")))
        };
        Ok(Self { all: config.schedules.iter().map(schedule).collect::<Result<_>>()?, started: false.into() })
    }

    fn dataset(&self, catalog: &str, zone: &TimeZone) -> Result<Dataset> {
        if !self.started.load(Ordering::Relaxed) {
            let message = "only a running sidecar has results of a schedule; ask one with --server";
            return Err(Error::precondition(reason::NOT_A_SIDECAR, message));
        }
        let mut rows = Vec::new();
        for schedule in self.all.iter().filter(|schedule| catalog.is_empty() || schedule.catalog == catalog) {
            let Last { tables, failure } = schedule.last.lock().unwrap_or_else(PoisonError::into_inner).clone();
            rows.extend(failure.into_iter().chain(tables).map(|(ended, row)| (schedule, ended, row)));
        }
        let ended = rows.iter().map(|(_, ended, _)| clock::wall_millis(*ended, zone));
        let mut columns: Vec<(&str, ArrayRef, bool)> = vec![
            ("schedule", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0.name))), false),
            ("catalog", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.0.catalog))), false),
            ("finished_at", Arc::new(TimestampMillisecondArray::from_iter_values(ended)), false),
        ];
        for (position, (name, is_number)) in COLUMNS.into_iter().enumerate() {
            let values = rows.iter().map(|(.., row)| row.cells.get(position).and_then(|cell| cell.value.as_ref()));
            let numbers = values.clone().map(|value| if let Value::Integer(n) = value? { Some(*n) } else { None });
            let texts = values.map(|value| if let Value::Text(text) = value? { Some(text) } else { None });
            let array: ArrayRef = match is_number {
                true => Arc::new(numbers.collect::<Int64Array>()),
                false => Arc::new(texts.collect::<StringArray>()),
            };
            columns.push((name, array, true));
        }
        Ok(Dataset::from_batch(RecordBatch::try_from_iter_with_nullable(columns)?))
    }
}

impl Schedule {
    fn new(name: &str, settings: &ScheduleConfig, catalogs: &Catalogs) -> Result<Self> {
        let every = settings.every.filter(|every| (SHORTEST..=LONGEST).contains(every)).ok_or_else(|| {
            Error::invalid("`every` must be an interval from 1 s to 366 d, with its unit, as in every = \"15 min\"")
        })?;
        let catalog = catalogs.get(&settings.catalog)?;
        let context = CallContext {
            catalog: catalog.name.clone(),
            accept_live_writer: settings.accept_live_writer,
            ..CallContext::default()
        };
        let request = MaintainRequest {
            table: settings.tables.clone(),
            exclude: Some(settings.exclude.clone()).filter(|text| !text.is_empty()),
            skip: Some(settings.skip.clone()).filter(|text| !text.is_empty()),
            orphans: Some(settings.orphans),
            orphan_age: settings.orphan_age.clone(),
            shard: settings.shard.clone(),
            parallelism: settings.parallelism,
            dry_run: settings.dry_run,
            context: Some(context),
            ..MaintainRequest::default()
        };
        Rules::of(&request)?;
        let envelope = Procedure::from(request.clone()).envelope();
        guards::check_lengths(&Caller::local(), &envelope)?;
        guards::check_permission(&Caller::local(), catalog, &envelope)?;
        Ok(Self { name: name.to_owned(), catalog: catalog.name.clone(), every, request, last: Mutex::default() })
    }

    /// Returns whether the run could not start, for a reason that may soon pass.
    async fn run(&self, engine: &Arc<Engine>) -> bool {
        let caller = Caller { name: format!("schedule:{}", self.name), ..Caller::local() };
        let outcome = engine.call_detached(caller, self.request.clone().into()).await;
        let (ended, mut last) = (engine.clock.now(), self.last.lock().unwrap_or_else(PoisonError::into_inner));
        match outcome {
            Ok(report) => {
                let failures = report.details.iter().filter(|detail| detail.name == FAILED).map(|detail| &detail.value);
                failures.chain(&report.warnings).for_each(|text| tracing::warn!(schedule = self.name, "{text}"));
                *last = Last { tables: report.rows.into_iter().map(|row| (ended, row)).collect(), failure: None };
                false
            }
            Err(error) => {
                tracing::warn!(schedule = self.name, "the run failed: {error}");
                let cell = |(column, _): (&str, bool)| match column {
                    "table" => self.request.table.clone().into(),
                    "status" => "failed".to_owned().into(),
                    "error" => error.message.clone().into(),
                    _ => Cell::default(),
                };
                last.failure = Some((ended, Row { cells: COLUMNS.map(cell).into() }));
                matches!(error.kind, ErrorKind::Unavailable | ErrorKind::ResourceExhausted)
            }
        }
    }
}

impl Engine {
    /// The last result for each table of each schedule. An empty catalog name means every catalog.
    pub(in crate::engine) fn list_schedule(&self, catalog: &str, time_zone: &str) -> Result<Dataset> {
        if !catalog.is_empty() {
            self.catalogs.get(catalog)?;
        }
        self.schedules.dataset(catalog, &self.zone(time_zone)?)
    }

    /// Runs every schedule now and then at its interval, until `stop`. There is one run at a time, the most overdue
    /// first, and one that is late is not made up for.
    pub fn start_schedules(self: &Arc<Self>, stop: CancellationToken) {
        self.schedules.started.store(true, Ordering::Relaxed);
        let engine = self.clone();
        tokio::spawn(async move {
            let mut agenda: Vec<_> = engine.schedules.all.iter().map(|schedule| (Instant::now(), schedule)).collect();
            while let Some((next, schedule)) = agenda.iter_mut().min_by_key(|(next, _)| *next) {
                if stop.run_until_cancelled(tokio::time::sleep_until(*next)).await.is_none() {
                    return;
                }
                *next = Instant::now() + schedule.every;
                if schedule.run(&engine).await {
                    *next = (*next).min(Instant::now() + RETRY_AFTER);
                }
            }
        });
    }
}
