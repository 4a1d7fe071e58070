//! The one collector. A procedure decides which roots die; this deletes what they reach and no living root does.
//!
//! It plans, records the dying roots, unpublishes them, looks at the living roots again, and deletes in waves. So
//! whatever is listed is readable at every moment, and repeating an interrupted call finishes it without a leak.

mod audit;
mod candidates;
mod census;
mod flaws;
mod judge;
pub mod orphans;
mod pending;
mod reach;
mod scan;
mod shortcut;
mod sweep;
mod tally;
mod unpublish;
mod usage;

pub use audit::{check_whole, missing_files};
pub use flaws::{Subject, flaws};
pub use pending::Hold;
pub use unpublish::move_hints;
pub use usage::storage;

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use self::{
    census::Census,
    judge::{Verdict, judge},
    pending::Record,
    reach::{Outline, Reach},
    sweep::Doomed,
    tally::{Reached, tally},
};
use super::{
    Table,
    roots::{Root, RootKind},
    survey::Survey,
    view::{self, Change},
};
use crate::{
    Error, ErrorKind, Result,
    clock::DAY_MILLIS,
    error::reason,
    invocation::Invocation,
    report::{FileKind, FileRow, Report, sample},
    storage::{FileInfo, Location},
};

pub const STALE_PLAN: &str = reason::STALE_PLAN;

/// The table changed under a plan before anything was written, so the procedure can simply start again.
pub fn stale_plan(message: String) -> Error {
    Error::new(ErrorKind::Aborted, STALE_PLAN, message)
}

/// A procedure's decision.
#[derive(Debug, Clone, Default)]
pub struct Doom {
    /// Among snapshots and changelogs, the oldest of their series, in order.
    pub dying: Vec<Root>,
    /// What happens to them, as "expired".
    pub fate: &'static str,
    /// Roots to count as living although they are not published yet. The collector publishes the changelogs.
    pub born: Vec<Root>,
    /// Files that go right after the roots, such as hints and consumers.
    pub attachments: Vec<(FileInfo, FileKind)>,
    /// A root whose survival the decision rests on.
    pub anchor: Option<Root>,
    /// The decision assumed that no consumer is below this id.
    pub consumer_floor: Option<i64>,
    /// The dying roots are snapshots that lead up to the anchor, so the routine path may serve.
    pub routine: bool,
}

impl Doom {
    /// What a survey will show once this is carried out.
    fn applied_to(&self, survey: &Survey) -> Survey {
        let dying = RootSet::of(&self.dying);
        let mut after = survey.clone();
        for branch in &mut after.branches {
            for kind in [RootKind::Snapshot, RootKind::Changelog, RootKind::Tag] {
                let born = self.born.iter().filter(|root| root.branch == branch.name && root.kind == kind).cloned();
                let born: Vec<Root> = born.collect();
                let (roots, replaced) = (branch.roots_mut(kind), RootSet::of(&born));
                roots.retain(|root| !dying.contains(root) && !replaced.contains(root));
                roots.extend(born.iter().cloned());
            }
        }
        after
    }
}

/// Roots compared by content.
struct RootSet<'a>(HashMap<&'a Location, Vec<&'a Root>>);

impl<'a> RootSet<'a> {
    fn of(roots: impl IntoIterator<Item = &'a Root>) -> Self {
        let mut by_location = HashMap::<_, Vec<_>>::default();
        roots.into_iter().for_each(|root| by_location.entry(&root.location).or_default().push(root));
        Self(by_location)
    }

    fn contains(&self, root: &Root) -> bool {
        self.0.get(&root.location).is_some_and(|roots| roots.iter().any(|other| other.is_same(root)))
    }
}

/// What a collection did, or would do.
#[derive(Default)]
pub struct Collected {
    pub report: Report,
    /// The dying roots that this call removed.
    pub removed: Vec<Root>,
}

/// Plans a collection and, unless this is a dry run, carries it out. It also finishes those that were interrupted.
pub async fn collect(table: &Table, doom: Doom, call: &Invocation) -> Result<Collected> {
    match Plan::new(table, doom, call).await? {
        Ok(plan) if call.dry_run => plan.preview().await,
        Ok(plan) => plan.apply(call).await,
        Err(mut report) => {
            view::update(table, Change::default(), call, &mut report).await?;
            Ok(Collected { report, removed: Vec::new() })
        }
    }
}

/// The dry run, the stream of candidates and the input of the real run.
struct Plan {
    table: Table,
    doom: Doom,
    /// Interrupted collections that this one takes over.
    records: Vec<Record>,
    census: Census,
    /// The roots that go or went, and for each candidate the newest of them that reaches it.
    mourned: Vec<Root>,
    reached: Reached,
    /// Whether the candidates are known to be dead at the anchor, and the anchor's line to be unbroken.
    narrow: bool,
    verdict: Verdict,
    report: Report,
}

impl Plan {
    /// Reads all that the decision needs and writes nothing. The inner error is the report of having nothing to do.
    async fn new(table: &Table, doom: Doom, call: &Invocation) -> Result<Result<Self, Report>> {
        let (records, warnings) = Record::collections(table).await?;
        let mut report = Report { warnings, ..Report::default() };
        let is_idle = doom.dying.is_empty() && doom.attachments.is_empty();
        if !records.is_empty() {
            match Self::with_records(table, doom.clone(), records, call).await {
                Ok(mut plan) => {
                    plan.report.absorb(report);
                    return Ok(Ok(plan));
                }
                // If the fault lies with this call's own roots, it shows again below.
                Err(error) if matches!(error.kind, ErrorKind::DataLoss | ErrorKind::FailedPrecondition) => {
                    report.warn(format!("an interrupted call cannot be finished: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        if is_idle {
            return Ok(Err(report));
        }
        let mut plan = Self::with_records(table, doom, Vec::new(), call).await?;
        plan.report.absorb(report);
        Ok(Ok(plan))
    }

    async fn with_records(table: &Table, doom: Doom, records: Vec<Record>, call: &Invocation) -> Result<Self> {
        let (control, mut report) = (&call.control, Report::default());
        let survey = Survey::take(table).await?;
        // A recorded root that is still published is living: its owner may be running, or may have changed its mind.
        let published = RootSet::of(survey.roots());
        let resumed: Vec<&Root> =
            records.iter().flat_map(|record| &record.roots).filter(|root| !published.contains(root)).collect();
        let with_reach = |root: &Root| {
            let options = survey.branch(&root.branch).and_then(|branch| branch.options.as_ref());
            (root.clone(), Reach { must_be_whole: false, ..Reach::of(root, options) })
        };
        let dying: Vec<_> = doom.dying.iter().rev().chain(resumed.iter().rev().copied()).map(with_reach).collect();

        let routine = match &doom.anchor {
            Some(end) if doom.routine && resumed.is_empty() => shortcut::gather(table, &dying, end, control).await?,
            _ => None,
        };
        let narrow = routine.is_some() && survey.branch(&table.branch).is_some_and(|branch| branch.has_earliest_hint);
        let (mut census, outlines, reached) = match routine {
            Some(gathered) => gathered,
            None => {
                let outlines = Outline::load_all(table, dying).await?;
                let census = Census::gather(table, &outlines, &[], control).await?;
                let reached = tally(table, &census, &outlines)?;
                (census, outlines, reached)
            }
        };
        if !resumed.is_empty() {
            report.detail("resumed", format!("an interrupted call had withdrawn {}", sample(&resumed)));
        } else if !census.missing.is_empty() && doom.dying.iter().any(|root| root.kind != RootKind::Changelog) {
            let missing = sample(&census.missing);
            report.warn(format!(
                "metadata was already missing ({missing}), so files may have leaked; remove_orphan_files finds them"
            ));
        }

        let choose = |survey: &Survey, census: &Census| living(table, &doom.applied_to(survey), &doom, narrow, census);
        let verdict = judge(table, &mut census, Some(survey.clone()), choose, control).await?;
        let mourned = outlines.into_iter().map(|outline| outline.root).collect();
        let mut plan = Self { table: table.clone(), doom, records, census, mourned, reached, narrow, verdict, report };
        plan.doomed().check_confined(table).await?;
        let change = Change { dying: &plan.doom.dying, born: &plan.doom.born, frees_files: true };
        view::prepare(table, change, call, &mut plan.report).await.map(drop)?;
        Ok(plan)
    }

    fn doomed(&self) -> Doomed {
        let reasons = self.mourned.iter().map(|root| format!("last needed by {root}")).collect();
        let reason = |candidate| self.reached.by(candidate).filter(|_| self.verdict.held.by(candidate).is_none());
        Doomed::new(self.census.candidates.clone(), reasons, reason)
    }

    async fn preview(mut self) -> Result<Collected> {
        let mut doomed = self.doomed();
        doomed.measure(&self.table).await?;
        let removed = std::mem::take(&mut self.doom.dying);
        Ok(self.conclude(doomed, removed))
    }

    async fn apply(mut self, call: &Invocation) -> Result<Collected> {
        call.control.checkpoint()?;
        let table = self.table.clone();
        let record = match self.doom.dying.is_empty() {
            true => None,
            false => Some(Record::of_collection(&table, &self.doom.dying, call).await?),
        };
        let confirmed = async {
            let confirmed = unpublish::confirm(&table, &self.doom, call).await?;
            view::withdraw(&table, &self.doom.dying, call, &mut self.report).await.map(|()| confirmed)
        };
        let confirmed = match confirmed.await {
            Ok(confirmed) => confirmed,
            Err(error) => {
                table.storage.delete_all(record, &Default::default()).await.complete()?;
                return Err(error);
            }
        };
        let swept = async {
            unpublish::unpublish(&table, &self.doom, &confirmed, call).await?;
            // Another call may have overwritten the first edit while the roots were still there.
            view::withdraw(&table, &[], call, &mut self.report).await?;
            self.sweep(record, call).await
        };
        let doomed = swept.await.map_err(|error| match error.kind {
            ErrorKind::Cancelled => error,
            _ => error.advise("No living file was touched. Send the call again to finish the work"),
        })?;
        Ok(self.conclude(doomed, confirmed.roots().cloned().collect()))
    }

    /// Judges every candidate again, the spared ones too: two sidecars may each have spared a file for the other.
    async fn sweep(&mut self, own_record: Option<Location>, call: &Invocation) -> Result<Doomed> {
        let (table, doom, narrow) = (&self.table, &self.doom, self.narrow);
        let choose = |survey: &Survey, census: &Census| living(table, survey, doom, narrow, census);
        self.verdict = judge(table, &mut self.census, None, choose, &call.control).await?;
        let mut doomed = self.doomed();
        doomed.check_confined(table).await?;
        doomed.measure(table).await?;
        doomed.delete(table, &call.control).await?;
        if table.options().cleans_empty_directories()? {
            doomed.remove_empty_directories(table).await;
        }

        let (published, mourned) = (RootSet::of(self.verdict.survey.roots()), RootSet::of(&self.mourned));
        let is_finished = |record: &&Record| {
            let is_abandoned = call.now().saturating_sub(record.created) > DAY_MILLIS;
            is_abandoned || record.roots.iter().all(|root| mourned.contains(root) && !published.contains(root))
        };
        let finished: Vec<_> =
            self.records.iter().filter(is_finished).map(|record| record.location.clone()).chain(own_record).collect();
        table.storage.delete_all(finished, &call.control).await.complete()?;
        Ok(doomed)
    }

    fn conclude(mut self, doomed: Doomed, removed: Vec<Root>) -> Collected {
        self.explain_spared();
        let fate = self.doom.fate;
        let roots = removed.iter().map(|root| root.file_row(fate));
        let attachments = self.doom.attachments.iter().map(|(file, kind)| FileRow {
            path: file.location.to_string(),
            kind: *kind,
            size_bytes: file.size,
            reason: fate.to_owned(),
        });
        self.report.add_deleted(Arc::new(roots.chain(attachments).collect::<Vec<_>>()));
        self.report.add_deleted(Arc::new(doomed));
        Collected { report: self.report, removed }
    }

    /// Names the tags and branches that keep data which would otherwise go.
    fn explain_spared(&mut self) {
        const NAMED: usize = 20;
        let mut kept = BTreeMap::<usize, (u64, u64)>::new();
        for (candidate, file) in self.census.candidates.files.iter() {
            if let (FileKind::Data, Some(_), Some(holder)) =
                (file.kind, self.reached.by(candidate), self.verdict.held.by(candidate))
            {
                let (files, bytes) = kept.entry(holder).or_default();
                (*files, *bytes) = (*files + 1, bytes.saturating_add(file.size.unwrap_or_default()));
            }
        }
        let holders =
            kept.into_iter().filter_map(|(holder, total)| Some((&self.verdict.living.get(holder)?.root, total)));
        let pins = holders.filter(|(root, _)| root.kind == RootKind::Tag || root.branch != self.table.branch);
        for (root, (files, bytes)) in pins.take(NAMED) {
            self.report.detail("kept", format!("{root} still needs {files} data files ({bytes} bytes)"));
        }
    }
}

/// The roots of `survey`, with what to look at in each.
fn living(table: &Table, survey: &Survey, doom: &Doom, narrow: bool, census: &Census) -> Result<Vec<(Root, Reach)>> {
    let had_snapshots = doom.anchor.as_ref().is_some_and(|anchor| anchor.kind == RootKind::Snapshot);
    if had_snapshots && survey.branch(&table.branch).is_none_or(|branch| branch.snapshots.is_empty()) {
        return Err(Error::conflict("the table's snapshots vanished during the call, as in the middle of a rollback"));
    }
    let end = doom.anchor.as_ref().filter(|_| narrow);
    Ok(end
        .and_then(|end| shortcut::narrow(table, survey, end, &doom.born, census))
        .unwrap_or_else(|| Reach::of_all(survey)))
}
