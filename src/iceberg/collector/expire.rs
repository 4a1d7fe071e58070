//! Removes snapshots, then deletes what they reach and no remaining snapshot does.
//!
//! It plans, records the expiring snapshots, commits, looks at the table again, and deletes in waves. So whatever is
//! listed is readable at every moment, and repeating an interrupted call finishes it without a leak.

use std::sync::Arc;

use ::iceberg::{TableRequirement, TableUpdate};
use foldhash::HashSet;

use super::{
    expiring::{Expiring, Record},
    gate::{check_collectable, on_steady_table},
    late_refs,
    replacements::Replacements,
    sweep::FilesToDelete,
    unneeded::{Unneeded, unlisted},
    used_metadata::UsedMetadata,
};
use crate::{
    Error, ErrorKind, Result,
    clock::DAY_MILLIS,
    iceberg::{
        Change, Table,
        publish::{Proposal, commit},
        retention::{Expiry, Retention},
    },
    invocation::Invocation,
    report::{CallResult, Report, sample},
    storage::Location,
};

/// The dry run, the stream of candidates and the input of the real run.
struct Plan {
    expiry: Expiry,
    /// Newest first.
    expiring: Vec<Expiring>,
    /// Interrupted expiries that this one takes over.
    records: Vec<(Location, Record)>,
    unneeded: Unneeded,
    used: UsedMetadata,
    result: CallResult,
}

/// Expires what the retention lets go, unless this is a dry run. It also finishes expiries that were interrupted.
pub(crate) async fn expire(table: Table, retention: &Retention, call: &Invocation) -> Result<(Expiry, CallResult)> {
    let mut plan = on_steady_table(table.clone(), |table| Plan::new(table, retention, call)).await?;
    let is_idle = change(&table, &plan.expiry, call).updates.is_empty() && plan.records.is_empty();
    if !call.dry_run && !is_idle {
        return plan.apply(&table, retention, call).await;
    }
    plan.result.report.absorb(plan.unneeded.report);
    let equality_deletes = std::mem::take(&mut plan.unneeded.candidates.equality_deletes);
    let to_delete = FilesToDelete::new(plan.unneeded.candidates);
    plan.result.equality_deletes = to_delete.count_among(&equality_deletes);
    plan.result.report.add_deleted(Arc::new(to_delete));
    Ok((plan.expiry, plan.result))
}

impl Plan {
    /// Reads all that the decision needs and writes nothing.
    async fn new(table: Table, retention: &Retention, call: &Invocation) -> Result<Self> {
        call.check_latest(table.head_id()?)?;
        let mut expiry = retention.decide(&table.metadata)?;
        let expiring = expiry.snapshots.iter().rev().map(|id| Expiring::of(&table.metadata, *id));
        let expiring = expiring.collect::<Result<Vec<_>>>()?;
        let after = table.metadata.apply(&change(&table, &expiry, call), table.metadata.file.clone())?;
        let after = Table { metadata: Arc::new(after), ..table.clone() };

        let mut report = Report::default();
        let mut records = Record::read_all(&table, &mut report).await?;
        let resumed: Vec<i64> =
            unlisted(&table, &with_recorded(&[], &records)).iter().map(|one| one.snapshot_id).collect();
        for id in retention.named.iter().filter(|id| !resumed.contains(id)) {
            table.metadata.named_snapshot(*id)?;
        }
        let removed = expiry.snapshots.iter().chain(&resumed).copied();
        let replacements = || retention.checks_replacements.then(|| Replacements::new(&table, removed.clone()));
        let mut unneeded = match Unneeded::new(&after, &with_recorded(&expiring, &records), replacements(), call).await
        {
            // If the fault lies with this call's own snapshots, it shows again.
            Err(error)
                if !records.is_empty() && matches!(error.kind, ErrorKind::DataLoss | ErrorKind::FailedPrecondition) =>
            {
                report.warn(format!("an interrupted call cannot be finished: {error}"));
                records.clear();
                Unneeded::new(&after, &expiring, replacements(), call).await?
            }
            unneeded => unneeded?,
        };
        unneeded.check_replacements(&table, call).await?;
        let mut used = UsedMetadata::default();
        used.complete(&mut expiry, &table, retention).await?;
        let mut result = CallResult::from(report);
        if !resumed.is_empty() && !records.is_empty() {
            result.resume(format!("an interrupted call had expired {}", sample(resumed)));
        }
        Ok(Self { expiry, expiring, records, unneeded, used, result })
    }

    async fn apply(mut self, table: &Table, retention: &Retention, call: &Invocation) -> Result<(Expiry, CallResult)> {
        call.control.checkpoint()?;
        let own_record = match self.expiring.is_empty() {
            true => None,
            false => Some(Record::write(table, self.expiring.clone(), call.now()).await?.0),
        };
        let planned = self.expiry.snapshots.iter().copied().collect();
        let mut proposal = Commit { retention, call, planned, used: self.used, decided: Default::default() };
        call.control.begin("committing", 0);
        let (expiry, base) = match async { commit(table.reload().await?, call, &mut proposal).await }.await {
            Ok(()) => proposal.decided,
            Err(error) if error.kind == ErrorKind::Unknown => return Err(error),
            Err(error) => {
                // A record that stays is harmless: its snapshots are still listed.
                table.storage.delete_all(own_record, &Default::default()).await;
                return Err(error);
            }
        };

        let snapshots = with_recorded(&self.expiring, &self.records);
        let unfinished = |error: Error| match error.kind {
            ErrorKind::Cancelled => error,
            _ => error.advise("No live file was touched. Send the call again to finish the work"),
        };
        let now = table.reload().await.map_err(unfinished)?;
        if let Some(loss) = late_refs::dropped(&now, &base, &expiry).await.map_err(unfinished)? {
            // Without the record, only orphan removal takes the files.
            table.storage.delete_all(own_record, &Default::default()).await.complete()?;
            return Err(loss);
        }
        let swept = async {
            check_collectable(&now)?;
            if let Some(id) = expiry.snapshots.iter().find(|id| now.metadata.snapshot_by_id(**id).is_some()) {
                return Err(Error::conflict(format!("the catalog accepted the expiry, but still lists snapshot {id}")));
            }
            let mut unneeded = self.unneeded.again(&now, &snapshots, call).await?;
            let equality_deletes = std::mem::take(&mut unneeded.candidates.equality_deletes);
            let mut to_delete = FilesToDelete::new(unneeded.candidates);
            to_delete.delete(&now, &call.control).await?;

            // The owner of a record whose snapshots are still listed may be running.
            let is_finished = |(_, record): &(Location, Record)| {
                call.now().saturating_sub(record.created_millis) > DAY_MILLIS
                    || !record.snapshots.iter().any(|snapshot| snapshot.is_listed(&now.metadata))
            };
            let finished = self.records.into_iter().filter(is_finished).map(|(file, _)| file).chain(own_record);
            let finished: Vec<Location> = finished.collect();
            now.storage.delete_all(finished, &call.control).await.complete()?;
            Ok((to_delete.count_among(&equality_deletes), to_delete, unneeded.report))
        };
        let (equality_deletes, to_delete, findings) = swept.await.map_err(unfinished)?;
        self.result.equality_deletes = equality_deletes;
        self.result.report.absorb(findings);
        self.result.report.add_deleted(Arc::new(to_delete));
        Ok((expiry, self.result))
    }
}

/// Planning can take longer than a writer leaves between commits, so only the cheap decision is made again.
struct Commit<'a> {
    retention: &'a Retention,
    call: &'a Invocation,
    planned: HashSet<i64>,
    used: UsedMetadata,
    /// The last decision, and the metadata file that it was made on.
    decided: (Expiry, String),
}

impl Proposal for Commit<'_> {
    async fn prepare(&mut self, table: &Table) -> Result<Option<Change>> {
        check_collectable(table)?;
        let mut expiry = self.retention.decide(&table.metadata)?;
        expiry.snapshots.retain(|id| self.planned.contains(id));
        self.used.complete(&mut expiry, table, self.retention).await?;
        let change = change(table, &expiry, self.call);
        self.decided = (expiry, table.metadata.file.clone());
        Ok(Some(change).filter(|change| !change.updates.is_empty()))
    }
}

fn with_recorded(own: &[Expiring], records: &[(Location, Record)]) -> Vec<Expiring> {
    own.iter().chain(records.iter().flat_map(|(_, record)| &record.snapshots)).cloned().collect()
}

/// Every ref must stay where it is: a catalog drops a ref that someone has just moved onto an expiring snapshot.
fn change(table: &Table, expiry: &Expiry, call: &Invocation) -> Change {
    let metadata = &table.metadata;
    let mut updates: Vec<_> =
        expiry.refs.iter().map(|name| TableUpdate::RemoveSnapshotRef { ref_name: name.clone() }).collect();
    for snapshot_id in expiry.snapshots.iter().copied() {
        if metadata.statistics_for_snapshot(snapshot_id).is_some() {
            updates.push(TableUpdate::RemoveStatistics { snapshot_id });
        }
        if metadata.partition_statistics_for_snapshot(snapshot_id).is_some() {
            updates.push(TableUpdate::RemovePartitionStatistics { snapshot_id });
        }
    }
    if !expiry.snapshots.is_empty() {
        updates.push(TableUpdate::RemoveSnapshots { snapshot_ids: expiry.snapshots.clone() });
    }
    let mut change = table.change(metadata.refs.keys().map(String::as_str), updates, call.now());
    if !expiry.specs.is_empty() {
        let default_spec_id = metadata.default_partition_spec_id();
        change.requirements.push(TableRequirement::DefaultSpecIdMatch { default_spec_id });
        change.updates.push(TableUpdate::RemovePartitionSpecs { spec_ids: expiry.specs.clone() });
    }
    if !expiry.schemas.is_empty() {
        let current_schema_id = metadata.current_schema_id();
        change.requirements.push(TableRequirement::CurrentSchemaIdMatch { current_schema_id });
        change.updates.push(TableUpdate::RemoveSchemas { schema_ids: expiry.schemas.clone() });
    }
    change
}
