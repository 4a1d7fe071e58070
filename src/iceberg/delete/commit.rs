//! A delete as tasks and one commit. After a lost race it examines only the files that are new or were touched.

use std::{collections::HashSet, sync::Arc};

use super::{
    Action, Affected, Plan, RowFilter, Settings, Statement, erase::Eraser, recount::under_later_keys, task::Deleter,
};
use crate::{
    Error, Result,
    api::{Cell, Row},
    iceberg::{
        Table,
        data::{Hidden, HiddenRows, Positions, Reader, WriteSettings, check_readable},
        manifest::INHERITED,
        rewrite::{self, Done, Ending, Kind, Masks, Performer, Rewrite, Task, Uncover, Workers, current_ledger},
        scan::{Pruning, Scan, ScanFile, Scanner, digest},
        snapshot::Edit,
        sql,
        staging::Staging,
    },
    invocation::{Control, Invocation},
    report::Report,
};

impl Statement {
    pub fn compile(&self, call: &Invocation) -> Result<Arc<dyn RowFilter>> {
        sql::compile(self, call)
    }

    /// [`Statement::compile`], off the threads that serve requests.
    pub(crate) async fn compile_aside(&self, call: &Invocation) -> Result<Arc<dyn RowFilter>> {
        let (statement, call) = (self.clone(), call.clone());
        crate::task::spawn_blocking(move || statement.compile(&call)).await?
    }

    /// Plans the delete and, unless this is a dry run, commits it. Returns the plan that held, and its snapshot.
    ///
    /// A crash leaves the table as it was or as it should be, with at worst files that nothing refers to.
    pub async fn run(self, call: &Invocation) -> Result<(Plan, Option<i64>)> {
        self.run_with(None, call).await?.ok_or_else(|| Error::internal("a delete ended without a plan"))
    }

    /// A filter that is `given` takes the place of the statement's SQL. `None` if the call was one part of a job.
    pub(crate) async fn run_with(
        self,
        given: Option<Arc<dyn RowFilter>>,
        call: &Invocation,
    ) -> Result<Option<(Plan, Option<i64>)>> {
        let (table, workers) = (self.table.clone(), Workers::new(&self.table, self.memory_bytes, &call.control));
        let mut delete = Delete {
            statement: self,
            given,
            call,
            workers: &workers,
            compiled: None,
            plan: None,
            planned_on: None,
            stale: Vec::new(),
            is_whole: false,
            masks: Masks::default(),
        };
        let ending = rewrite::run(&table, call, &workers, &mut delete).await?;
        // Done in each attempt, this would lose the next race too.
        if let Some(plan) = &mut delete.plan
            && let Err(error) = plan.recount(delete.stale).await
        {
            tracing::warn!(%error, "the count of deleted rows may include some that another writer had just replaced");
        }
        if let (Some(plan), Some((reader, rows, _))) = (&mut delete.plan, delete.planned_on) {
            (plan.reader, plan.scan.rows) = (reader, rows);
        }
        Ok(delete.plan.filter(|_| ending != Ending::Partial).map(|plan| (plan, ending.snapshot_id())))
    }
}

impl Plan {
    /// The result row. `before` is the table's count of rows, if that is known.
    pub(crate) fn result(&self, before: Option<u64>, committed: Option<i64>) -> Report {
        let (deleted, mut report) = (self.deleted_rows(), Report::default());
        let files = |action| Some(self.with_action(action).count() as i64);
        let figures = [
            ("deleted_rows", Some(deleted as i64)),
            ("rows_before", before.map(|rows| rows as i64)),
            ("rows_after", before.map(|rows| rows.saturating_sub(deleted) as i64)),
            ("dropped_files", files(Action::Drop)),
            ("rewritten_files", files(Action::Rewrite)),
            ("files_given_deletes", files(Action::Mask)),
            ("snapshot_id", committed),
        ];
        report.set_integers(&figures.map(|(name, _)| (name, 0)));
        report.rows =
            vec![Row { cells: figures.map(|(_, figure)| figure.map_or_else(Cell::default, Cell::from)).into() }];
        report
    }

    /// Planning writes nothing.
    pub async fn new(statement: &Statement, call: &Invocation) -> Result<Self> {
        let call = &Invocation { dry_run: true, expected_snapshot_id: None, ..call.clone() };
        Ok(statement.clone().run(call).await?.0)
    }
}

struct Delete<'a> {
    statement: Statement,
    given: Option<Arc<dyn RowFilter>>,
    call: &'a Invocation,
    workers: &'a Workers,
    compiled: Option<Compiled>,
    /// On the table as it was last seen.
    plan: Option<Plan>,
    /// The earliest version of the table in which the same rows were found, with its rows and their digest.
    planned_on: Option<(Reader, Option<u64>, u64)>,
    /// The plan's list of affected files is that of the last scan.
    is_whole: bool,
    /// See [`Plan::recount`].
    stale: Vec<(usize, Arc<ScanFile>)>,
    masks: Masks,
}

/// What holds for as long as the schema and the results of the subqueries do.
struct Compiled {
    rules: u64,
    settings: Settings,
    filter: Arc<dyn RowFilter>,
    scanner: Scanner,
    eraser: Option<Eraser>,
}

fn rules(statement: &Statement) -> Result<u64> {
    let Statement { table, inputs, .. } = statement;
    let inputs = inputs.iter().map(|(_, input)| input.head_id()).collect::<Result<Vec<_>>>()?;
    let (metadata, settings) = (&table.metadata, Settings::of(table)?);
    Ok(digest((
        metadata.current_schema_id(),
        metadata.format_version() as u8,
        settings.merge_on_read,
        settings.serializable,
        inputs,
    )))
}

/// With its subqueries run, which a worker does once for all of a job's tasks.
async fn ready_filter(statement: &Statement, call: &Invocation) -> Result<Arc<dyn RowFilter>> {
    let prepare = |call: Invocation| async move {
        let filter = statement.compile_aside(&call).await?;
        filter.run_subqueries().await.map(|()| filter)
    };
    let Some(shared) = current_ledger().and_then(|ledger| ledger.shared_filter()) else {
        return prepare(call.clone()).await;
    };
    let share = async {
        let (mut shared, rules) = (shared.lock().await, rules(statement)?);
        let filter = match shared.take().filter(|(made_under, _)| *made_under == rules) {
            Some((_, filter)) => filter,
            // It outlives this task, so this task's cancellation must not reach it.
            None => prepare(Invocation { control: Control::default(), ..call.clone() }).await?,
        };
        *shared = Some((rules, filter.clone()));
        Ok(filter)
    };
    call.control.unless_cancelled(share).await?
}

/// Statistics say all that there is to know about it.
fn needs_no_task(file: &ScanFile) -> bool {
    file.wholly_matches && file.own_deletes.is_empty() && file.shared_deletes.is_empty()
}

impl Delete<'_> {
    async fn compile(&mut self, table: &Table) -> Result<&mut Compiled> {
        let statement = self.statement.clone().on(table.clone());
        let settings = Settings::of(table)?;
        (self.compiled, self.plan) = (None, None);
        let filter = match self.given.clone() {
            Some(filter) => filter.run_subqueries().await.map(|()| filter)?,
            None => ready_filter(&statement, self.call).await?,
        };
        let scanner =
            Scanner::new(table, filter.condition(), if statement.erase { Pruning::Exact } else { Pruning::AsSpark });
        let (rules, eraser) = (rules(&statement)?, statement.erase.then(|| Eraser::new(table)));
        self.statement = statement;
        Ok(self.compiled.insert(Compiled { rules, settings, filter, scanner, eraser }))
    }

    /// Under snapshot isolation, subqueries on the table itself keep their results while it moves on.
    fn must_compile(&self, table: &Table) -> Result<bool> {
        let Some(compiled) = &self.compiled else { return Ok(true) };
        let follows = compiled.settings.serializable || self.statement.erase;
        let statement = self.statement.clone();
        Ok(compiled.rules
            != rules(&if follows {
                statement.on(table.clone())
            } else {
                Statement { table: table.clone(), ..statement }
            })?)
    }

    /// Also says whether another writer has touched a file that the last plan changes.
    async fn scan(&mut self, table: &Table, done: &mut Done) -> Result<(Scan, bool)> {
        let compiled = self.compiled.as_mut().ok_or_else(unplanned)?;
        let scan = compiled.scanner.scan(table).await?;
        let others = match &mut compiled.eraser {
            Some(eraser) => eraser.look(table, !done.is_empty()).await?,
            None => &[],
        };
        scan.files.iter().try_for_each(|file| check_readable(file.file()))?;
        let paths = scan.by_path()?;
        let live: Vec<&ScanFile> = others.iter().chain(&scan.files).map(AsRef::as_ref).collect();
        let touched = done.keep_true(table, compiled.rules, &live).await?;
        let mut affected = self.plan.iter().flat_map(|plan| &plan.affected);
        let touched = touched || affected.any(|affected| !paths.contains_key(affected.file.file().path.as_str()));
        drop(paths);
        Ok((scan, touched))
    }
}

fn unplanned() -> Error {
    Error::internal("a delete has no plan")
}

impl Rewrite for Delete<'_> {
    const STAGE: &'static str = "finding rows";

    fn result(&self, snapshot_id: i64) -> Report {
        let before = self.planned_on.as_ref().and_then(|(_, rows, _)| *rows);
        self.plan.as_ref().map(|plan| plan.result(before, Some(snapshot_id))).unwrap_or_default()
    }

    async fn look(&mut self, table: &Table, done: &mut Done) -> Result<()> {
        if self.must_compile(table)? {
            self.compile(table).await?;
        }
        let (mut scan, touched) = self.scan(table, done).await?;
        let settings = Settings::of(table)?;
        if let Some(before) = self.plan.as_ref().filter(|_| !settings.serializable && !self.statement.erase) {
            if !touched {
                let seen: HashSet<&str> = before.scan.files.iter().map(|file| file.file().path.as_str()).collect();
                scan.files.retain(|file| seen.contains(file.file().path.as_str()));
            } else if self.statement.reads_its_target() {
                self.compile(table).await?;
                scan = self.scan(table, done).await?.0;
            }
        }
        let (filter, workers) = (self.compiled.as_ref().ok_or_else(unplanned)?.filter.clone(), self.workers.clone());
        let reader = Reader::new(table)?;
        self.plan = Some(Plan { reader, filter, settings, scan, affected: Vec::new(), erasure: None, workers });
        self.is_whole = false;
        Ok(())
    }

    async fn missing(&mut self, _: &Table, done: &Done) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>> {
        let (Some(plan), Some(compiled)) = (&mut self.plan, &mut self.compiled) else { return Err(unplanned()) };
        let unexamined = plan.scan.files.iter().filter(|file| !needs_no_task(file) && done.of(file).is_none());
        let kind = Kind::Delete { searches: true, uncover: Uncover::default() };
        let tasks: Vec<_> = unexamined.map(|file| (kind, vec![file.clone()])).collect();
        if !tasks.is_empty() {
            return Ok(tasks);
        }
        let (erase, masks) = (self.statement.erase, plan.settings.merge_on_read && !self.statement.erase);
        let affected = |file: &Arc<ScanFile>| {
            if needs_no_task(file) {
                let mut all = Positions::new();
                all.insert_range(0..file.file().rows);
                return (!all.is_empty()).then(|| Affected::new(file.clone(), &all, Hidden::default(), masks));
            }
            Affected::of(file, done.of(file)?.made.found.as_ref()?, Uncover::default(), erase, masks)
        };
        plan.affected = plan.scan.files.iter().filter_map(affected).map(Arc::new).collect();
        plan.write_settings()?;
        let tasks = match &mut compiled.eraser {
            Some(eraser) => eraser.extend(plan, done, !self.call.dry_run).await?,
            None => Vec::new(),
        };
        self.is_whole = tasks.is_empty();
        Ok(tasks)
    }

    async fn performer(
        &mut self,
        table: &Table,
        tasks: &[Task],
        staging: Option<Staging>,
    ) -> Result<Arc<dyn Performer>> {
        if self.compiled.is_none() {
            self.compile(table).await?;
        }
        let (compiled, control) = (self.compiled.as_ref().ok_or_else(unplanned)?, self.call.control.clone());
        let (erase, masks) = (self.statement.erase, compiled.settings.merge_on_read && !self.statement.erase);
        let files: Vec<_> = tasks.iter().flat_map(|task| &task.files).cloned().collect();
        Ok(Arc::new(Deleter {
            rules: compiled.rules,
            hidden: HiddenRows::for_files(Reader::new(table)?, &files, self.workers.memory_bytes, &control),
            filter: compiled.filter.clone(),
            copies: staging
                .filter(|_| !masks)
                .and_then(|staging| Some((WriteSettings::for_copies(table).ok()?, staging))),
            erase,
            masks,
            control,
        }))
    }

    async fn edit<'a>(
        &'a mut self,
        table: &Table,
        done: &'a Done,
        staging: Option<&Staging>,
    ) -> Result<Option<Edit<'a>>> {
        let plan = self.plan.as_ref().filter(|_| self.is_whole).ok_or_else(unplanned)?;
        // A dry run fails where the real one would.
        plan.write_settings()?;
        let stale = |(position, of): (usize, &Arc<Affected>)| {
            Some((position, under_later_keys(&of.file, done.of(&of.file)?.basis.sequence_number)?))
        };
        self.stale = plan.affected.iter().enumerate().filter_map(stale).collect();
        let found = digest(Vec::from_iter(plan.affected.iter().map(|of| (&of.file.file().path, of.matched.len()))));
        if self.statement.erase || self.planned_on.as_ref().is_none_or(|(.., before)| *before != found) {
            self.planned_on = Some((plan.reader.clone(), plan.scan.rows, found));
        }
        let Some(staging) = staging.filter(|_| !plan.changes_nothing()) else { return Ok(None) };
        let (mut added, mut masks) = (Vec::new(), Vec::new());
        for affected in &plan.affected {
            match (affected.action, done.of(&affected.file).map(|output| (&output.made.added[..], &output.basis))) {
                (Action::Drop, _) => {}
                (Action::Mask, _) => {
                    masks.push((affected.file.file(), &affected.matched | &affected.hidden.by_position))
                }
                (Action::Rewrite, Some(([copy], basis))) => added.push((copy, basis.sequence_number)),
                (Action::Rewrite, _) => {
                    return Err(Error::internal(format!("{} has no copy", affected.file.file().path)));
                }
            }
        }
        self.masks.write(table, staging, self.workers, masks).await?;
        added.extend(self.masks.files().into_iter().map(|mask| (mask, INHERITED)));
        let (manifests, removed) = (&plan.scan.manifests, plan.leaving().collect());
        Ok(Some(Edit { manifests, added, removed, is_replace: false, forget_statistics: self.statement.erase }))
    }
}
