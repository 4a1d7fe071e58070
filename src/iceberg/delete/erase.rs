//! What erasing adds to a delete: the equality deletes that hold a key go too, and the reply says what still has the rows.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Affected, Plan,
    filter::{evaluate, matching_rows},
    plan::Erasure,
    workers::reading_cost,
};
use crate::{
    Result,
    iceberg::{
        data::{DeletedKeys, HiddenRows, Positions},
        manifest::{ContentFile, DataContentType, ManifestContentType, ManifestFile},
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
        let snapshots = search.snapshots().await?;
        let uncovered = self.files_hidden_by(&equality_deletes, hidden).await?;
        self.affected.extend(uncovered);
        self.erasure = Some(Erasure { equality_deletes, snapshots });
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
            let is_reached = file.deletes().any(|delete| leaving.contains(delete.file.path.as_str()));
            if is_reached && !planned.contains(file.file().path.as_str()) {
                let hidden = hidden.clone();
                jobs.push((reading_cost(file.file()), async move {
                    let hidden = hidden.of(&file).await?;
                    let by_keys = hidden.all.len() > hidden.by_position.len();
                    Ok(by_keys.then(|| Arc::new(Affected::new(file, &Positions::new(), hidden, false))))
                }));
            }
        }
        Ok(self.workers.run("applying equality deletes", jobs).await?.into_iter().flatten().collect())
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

    async fn snapshots(&mut self) -> Result<Vec<i64>> {
        let table = &self.plan.reader.table;
        let mut snapshots: Vec<_> = table.metadata.snapshots().collect();
        snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
        let mut holding = Vec::new();
        for snapshot in snapshots {
            for manifest in table.manifests(snapshot).await? {
                if self.manifest_holds(manifest).await? {
                    holding.push(snapshot.snapshot_id());
                    break;
                }
            }
        }
        Ok(holding)
    }

    async fn manifest_holds(&mut self, manifest: ManifestFile) -> Result<bool> {
        if let Some(known) = self.holds.get(&manifest.manifest_path) {
            return Ok(*known);
        }
        let Plan { reader, filter, .. } = self.plan;
        let (path, mut holds) = (manifest.manifest_path.clone(), false);
        if manifest.content == ManifestContentType::Deletes {
            for entry in reader.table.entries(&manifest).await? {
                holds = holds || (entry.is_live() && self.holds_key(&entry.file).await?);
            }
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
