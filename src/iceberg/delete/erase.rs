//! What erasing adds to a delete: delete files that hold a key or a row go too, and the reply says what still has them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use ::iceberg::spec::Snapshot;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{
    Affected, Plan, bounds,
    filter::{evaluate, matching_rows},
    plan::Erasure,
    position_rows::may_hold_row,
    workers::reading_cost,
};
use crate::{
    Error, Result,
    error::reason,
    iceberg::{
        data::{DeletedKeys, HiddenRows, Positions},
        manifest::{ContentFile, DataContentType, Entry, ManifestContentType, ManifestFile},
        prune::Condition,
        scan::{Listed, Pruning},
    },
};

struct Search<'a> {
    plan: &'a Plan,
    /// The keys of the erased rows, for each set of equality columns.
    keys: HashMap<Vec<i32>, DeletedKeys>,
    /// The answer for each file and manifest so far. Snapshots share most of theirs.
    holds: HashMap<String, bool>,
}

impl Plan {
    pub(super) async fn extend_to_erase(&mut self, hidden: &Arc<HiddenRows>) -> Result<()> {
        let (mut search, mut equality_deletes) = (Search::new(self), Vec::new());
        for shared in &self.scan.shared_deletes {
            for delete in &shared.files {
                if search.holds_key(&delete.entry.file).await? {
                    equality_deletes.push(delete.clone());
                }
            }
        }
        let mut position_deletes = Vec::new();
        for manifest in self.scan.manifests.iter().filter(|manifest| manifest.content == ManifestContentType::Deletes) {
            let holding = search.holding_rows(self.reader.table.entries(manifest).await?).await?;
            let manifest: Arc<str> = manifest.manifest_path.as_str().into();
            position_deletes.extend(holding.into_iter().map(|entry| Listed { manifest: manifest.clone(), entry }));
        }
        let mut forgets_bounds = false;
        for manifest in &self.scan.manifests {
            forgets_bounds =
                forgets_bounds || bounds::outlive_their_file(&self.reader.table, &*self.filter, manifest).await?;
        }
        let snapshots = search.snapshots().await?;
        let uncovered = self.files_hidden_by(&[&equality_deletes[..], &position_deletes].concat(), hidden).await?;
        self.affected.extend(uncovered);
        let own = self.affected.iter().flat_map(|affected| &affected.file.own_deletes);
        let leaving_anyway: HashSet<_> = own.map(|delete| delete.entry.file.key()).collect();
        position_deletes.retain(|delete| !leaving_anyway.contains(&delete.entry.file.key()));
        self.erasure = Some(Erasure { equality_deletes, position_deletes, forgets_bounds, snapshots });
        Ok(())
    }

    /// A delete file hides other rows too. Their files must lose them for good before it can go.
    async fn files_hidden_by(&self, deletes: &[Listed], hidden: &Arc<HiddenRows>) -> Result<Vec<Arc<Affected>>> {
        if deletes.is_empty() {
            return Ok(Vec::new());
        }
        let leaving: HashSet<&str> = deletes.iter().map(|delete| delete.entry.file.path.as_str()).collect();
        let planned: HashSet<&str> = self.affected.iter().map(|affected| affected.file.file().path.as_str()).collect();
        let mut jobs = Vec::new();
        for file in self.reader.table.scan(&Condition::Constant(Some(true)), Pruning::Exact).await?.files {
            let loses = |content| {
                file.deletes()
                    .any(|delete| delete.file.content == content && leaving.contains(delete.file.path.as_str()))
            };
            let (keys, positions) = (loses(DataContentType::EqualityDeletes), loses(DataContentType::PositionDeletes));
            if (keys || positions) && !planned.contains(file.file().path.as_str()) {
                let hidden = hidden.clone();
                jobs.push((reading_cost(file.file()), async move {
                    let hidden = hidden.of(&file).await?;
                    let would_return = (keys && hidden.all.len() > hidden.by_position.len())
                        || (positions && !hidden.by_position.is_empty());
                    Ok(would_return.then(|| Arc::new(Affected::new(file, &Positions::new(), hidden, false))))
                }));
            }
        }
        Ok(self.workers.run("applying deletes", jobs).await?.into_iter().flatten().collect())
    }
}

impl<'a> Search<'a> {
    fn new(plan: &'a Plan) -> Self {
        let examined = plan.scan.files.iter().map(|file| (file.file().path.clone(), false));
        let matching = plan.affected.iter().map(|affected| (affected.file.file().path.clone(), true));
        Self { plan, keys: HashMap::new(), holds: examined.chain(matching).collect() }
    }

    async fn holds_key(&mut self, delete: &ContentFile) -> Result<bool> {
        match self.holds.get(&delete.path) {
            _ if delete.content != DataContentType::EqualityDeletes => return Ok(false),
            Some(known) => return Ok(*known),
            None => {}
        }
        let Plan { reader, filter, affected, .. } = self.plan;
        let keys = match self.keys.remove(&delete.equality_ids) {
            Some(keys) => keys,
            None => {
                let mut keys = DeletedKeys::new(&reader.table.metadata, &delete.equality_ids)?;
                for affected in affected {
                    let erased = &affected.matched | &affected.matched_hidden;
                    keys.add(reader, affected.file.file(), Some(erased), i64::MAX).await?;
                }
                keys
            }
        };
        let mut holds = !keys.found_in(reader, delete, i64::MIN).await?.is_empty();
        self.keys.insert(delete.equality_ids.clone(), keys);
        // The row itself may be long gone, and then only a filter on the key can recognise it.
        if !holds && filter.columns().iter().all(|column| delete.equality_ids.contains(&column.id)) {
            holds = !evaluate(reader, &**filter, delete, &Positions::new()).await?.is_empty();
        }
        self.holds.insert(delete.path.clone(), holds);
        Ok(holds)
    }

    /// The live position delete files among these that keep a copy of a matching row.
    async fn holding_rows(&mut self, mut deletes: Vec<Entry>) -> Result<Vec<Entry>> {
        let Plan { reader, filter, .. } = self.plan;
        deletes.retain(|delete| delete.is_live() && delete.file.content == DataContentType::PositionDeletes);
        let new: Vec<_> = deletes.iter().filter(|delete| !self.holds.contains_key(&delete.file.path)).collect();
        let reads: Vec<_> = new.iter().map(|delete| may_hold_row(reader, &**filter, &delete.file).boxed()).collect();
        let at_once = reader.table.storage.concurrency(&reader.table.location);
        let answers: Vec<bool> = stream::iter(reads).buffered(at_once).try_collect().await?;
        self.holds.extend(new.into_iter().map(|delete| delete.file.path.clone()).zip(answers));
        deletes.retain(|delete| self.holds.get(&delete.file.path) == Some(&true));
        Ok(deletes)
    }

    async fn snapshots(&mut self) -> Result<Vec<i64>> {
        let table = &self.plan.reader.table;
        let mut snapshots: Vec<_> = table.metadata.snapshots().collect();
        snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
        let mut holding = Vec::new();
        for snapshot in snapshots {
            // What the filter cannot be asked about, since `REPLACE TABLE` changed the columns, may hold the rows.
            let is_retyped = table.metadata.retyped(snapshot, self.plan.filter.columns()).is_some();
            let is_misfit = |error: &Error| {
                [reason::UNSUPPORTED, reason::CORRUPT_METADATA].contains(&error.reason)
                    && table.metadata.has_outgrown(snapshot)
            };
            if is_retyped
                || self
                    .snapshot_holds(snapshot)
                    .await
                    .or_else(|error| is_misfit(&error).then_some(true).ok_or(error))?
            {
                holding.push(snapshot.snapshot_id());
            }
        }
        Ok(holding)
    }

    async fn snapshot_holds(&mut self, snapshot: &Snapshot) -> Result<bool> {
        for manifest in self.plan.reader.table.manifests(snapshot).await? {
            if self.manifest_holds(manifest).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn manifest_holds(&mut self, manifest: ManifestFile) -> Result<bool> {
        if let Some(known) = self.holds.get(&manifest.manifest_path) {
            return Ok(*known);
        }
        let Plan { reader, filter, .. } = self.plan;
        let (path, mut holds) = (manifest.manifest_path.clone(), false);
        if bounds::outlive_their_file(&reader.table, &**filter, &manifest).await? {
            holds = true;
        } else if manifest.content == ManifestContentType::Deletes {
            let entries = reader.table.entries(&manifest).await?;
            for entry in &entries {
                holds = holds || (entry.is_live() && self.holds_key(&entry.file).await?);
            }
            holds = holds || !self.holding_rows(entries).await?.is_empty();
        } else {
            for file in reader.table.scan_manifests(vec![manifest], filter.condition(), Pruning::Exact).await?.files {
                holds = match self.holds.get(&file.file().path) {
                    Some(known) => *known,
                    None => !matching_rows(reader, &**filter, &file).await?.is_empty(),
                };
                self.holds.insert(file.file().path.clone(), holds);
                if holds {
                    break;
                }
            }
        }
        self.holds.insert(path, holds);
        Ok(holds)
    }
}
