//! Looks at the table, runs the tasks that are missing, and commits. After a lost race it does the same again.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;

use super::{
    Done, Kind, Made, Output, Task, Workers, done,
    ledger::{Ledger, current_ledger},
};
use crate::{
    Result,
    byte_progress::ByteProgress,
    iceberg::{
        Change, Table,
        publish::{Proposal, commit},
        scan::ScanFile,
        snapshot::{Edit, SnapshotWriter, new_snapshot_id},
        staging::Staging,
    },
    invocation::Invocation,
    report::Report,
};

/// A procedure that works in tasks.
pub(crate) trait Rewrite {
    /// The stage that progress shows while tasks run.
    const STAGE: &'static str;

    /// Whether a job may store its tasks, which it can do only for a call that makes one commit.
    fn commits_once(&self) -> bool {
        true
    }

    /// Scans this version of the table, and leaves in `done` only what is true of it.
    async fn look(&mut self, table: &Table, done: &mut Done) -> Result<()>;

    /// The tasks that are still needed. It is asked until there are none.
    async fn missing(&mut self, table: &Table, done: &Done) -> Result<Vec<(Kind, Vec<Arc<ScanFile>>)>>;

    /// On a worker, no look has come before. Without `staging` nothing may be written.
    async fn performer(
        &mut self,
        table: &Table,
        tasks: &[Task],
        staging: Option<Staging>,
    ) -> Result<Arc<dyn Performer>>;

    /// What to commit, if anything. Without `staging` nothing may be written, and nothing will be committed.
    async fn edit<'a>(
        &'a mut self,
        table: &Table,
        done: &'a Done,
        staging: Option<&Staging>,
    ) -> Result<Option<Edit<'a>>>;

    /// The call's result if the last edit lands. A job stores it, for whoever resumes it after the commit.
    fn result(&self, snapshot_id: i64) -> Report;
}

#[async_trait]
pub(crate) trait Performer: Send + Sync {
    /// See [`Output::rules`].
    fn rules(&self) -> u64;

    /// The bytes of memory that a task needs.
    fn cost(&self, task: &Task) -> u64;

    async fn perform(&self, task: &Task) -> Result<Made>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Committed(i64),
    /// A dry run, or there was nothing to do.
    Unchanged,
    /// This call was one part of a job, and has no result of its own.
    Partial,
}

impl Ending {
    pub(crate) fn snapshot_id(self) -> Option<i64> {
        if let Self::Committed(id) = self { Some(id) } else { None }
    }
}

/// A crash leaves the table as it was or as it should be, with at worst files that nothing refers to.
pub(crate) async fn run(
    table: &Table,
    call: &Invocation,
    workers: &Workers,
    rewrite: &mut impl Rewrite,
) -> Result<Ending> {
    let ledger = current_ledger().filter(|_| !call.dry_run && rewrite.commits_once());
    let prefix = ledger.as_ref().map(|ledger| ledger.file_prefix()).unwrap_or_default();
    let id = ledger.as_ref().map_or_else(|| new_snapshot_id(table), |ledger| ledger.snapshot_id());
    let mut driver = Driver {
        data: (!call.dry_run).then(|| Staging::with_prefix(table, &prefix)),
        snapshot: SnapshotWriter::new(table, id, Staging::with_prefix(table, &prefix)),
        done: Done::default(),
        added: HashSet::new(),
        ending: Ending::Unchanged,
        rewrite,
        call,
        workers,
        ledger: ledger.clone(),
    };
    if let Some(ledger) = ledger {
        if let Some((task, rules)) = ledger.only_task() {
            return driver.perform(table, vec![task], Some(rules)).await.map(|()| Ending::Partial);
        }
        ledger.outputs().await?.into_iter().for_each(|output| driver.done.insert(output));
    }
    commit(table.clone(), call, &mut driver).await?;
    driver.clean_up().await;
    Ok(driver.ending)
}

struct Driver<'a, R> {
    rewrite: &'a mut R,
    call: &'a Invocation,
    workers: &'a Workers,
    ledger: Option<Arc<dyn Ledger>>,
    done: Done,
    data: Option<Staging>,
    snapshot: SnapshotWriter,
    /// The paths that the last attempt added.
    added: HashSet<String>,
    /// If the last attempt is the end.
    ending: Ending,
}

impl<R: Rewrite> Driver<'_, R> {
    async fn perform(&mut self, table: &Table, tasks: Vec<Task>, planned_under: Option<u64>) -> Result<()> {
        let performer = self.rewrite.performer(table, &tasks, self.data.clone()).await?;
        // What a task says of its file was judged by the old rules, and its output would pass for one of the new.
        if planned_under.is_some_and(|rules| rules != performer.rules()) {
            return Ok(());
        }
        let sizes = || tasks.iter().flat_map(|task| &task.files).map(|file| file.file().size);
        self.call.control.begin(R::STAGE, sizes().count());
        ByteProgress::current().begin(R::STAGE, sizes().fold(0, u64::saturating_add));
        let mut jobs = Vec::new();
        for task in tasks {
            let (performer, ledger) = (performer.clone(), self.ledger.clone());
            jobs.push((performer.cost(&task), async move {
                let made = performer.perform(&task).await?;
                let output = Output { rules: performer.rules(), basis: task.basis.clone(), made };
                if let Some(ledger) = ledger.filter(|_| output.made.failure.is_none()) {
                    ledger.keep(&output).await?;
                }
                Ok(output)
            }));
        }
        self.workers.run_all(jobs).await?.into_iter().for_each(|output| self.done.insert(output));
        Ok(())
    }

    async fn clean_up(&mut self) {
        let has_landed = matches!(self.ending, Ending::Committed(_));
        self.snapshot.clean_up(has_landed).await;
        // A job's stored outputs may yet be committed by another sidecar.
        if let Some(data) = self.data.as_ref().filter(|_| self.ledger.is_none()) {
            if has_landed { data.discard_all_but(&self.added).await } else { data.discard().await }
        }
    }
}

impl<R: Rewrite> Proposal for Driver<'_, R> {
    async fn prepare(&mut self, table: &Table) -> Result<Option<Change>> {
        self.ending = Ending::Unchanged;
        self.snapshot.check_not_landed(table)?;
        self.call.control.begin("planning", 0);
        self.rewrite.look(table, &mut self.done).await?;
        loop {
            self.call.control.checkpoint()?;
            let tasks = done::tasks(table, self.rewrite.missing(table, &self.done).await?)?;
            if tasks.is_empty() {
                break;
            }
            if let Some(ledger) = &self.ledger {
                let rules = self.rewrite.performer(table, &[], None).await?.rules();
                ledger.hand_out(&tasks, rules).await?;
            }
            self.perform(table, tasks, None).await?;
        }
        let edit = self.rewrite.edit(table, &self.done, self.data.as_ref()).await?;
        let Some(edit) = edit.filter(|_| !self.call.dry_run) else { return Ok(None) };
        self.call.control.begin("committing", 0);
        self.added = edit.added.iter().map(|(file, _)| file.path.clone()).collect();
        let change = self.snapshot.write(table, &edit, self.call.now()).await?;
        if let Some(ledger) = &self.ledger {
            ledger.before_commit(table, &self.added, self.rewrite.result(self.snapshot.id)).await?;
        }
        self.ending = Ending::Committed(self.snapshot.id);
        Ok(Some(change))
    }

    async fn abandon(&mut self) {
        self.ending = Ending::Unchanged;
        self.clean_up().await;
    }
}
