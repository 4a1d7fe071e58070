//! Which schemas and partition specs the snapshots that stay need, so that an expiry can remove the others.

use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Result,
    iceberg::{
        Table,
        manifest::ManifestContentType,
        retention::{Expiry, Retention},
    },
};

/// Snapshots never change, so a later look at the table reads only those that are new.
#[derive(Default)]
pub(super) struct UsedMetadata {
    snapshots: HashSet<i64>,
    delete_manifests: HashSet<String>,
    specs: HashSet<i32>,
    equality_fields: HashSet<i32>,
}

impl UsedMetadata {
    /// Adds to an expiry the schemas and specs that go with it, if the retention asks for that.
    pub(super) async fn complete(&mut self, expiry: &mut Expiry, table: &Table, retention: &Retention) -> Result<()> {
        let metadata = &table.metadata;
        if !retention.cleans_metadata || metadata.schemas_iter().len() + metadata.partition_specs_iter().len() <= 2 {
            return Ok(());
        }
        // As in Java, a snapshot that goes only because it is named keeps its schema and specs until the next call.
        let by_age = Retention { named: Vec::new(), ..retention.clone() }.decide(metadata)?.kept;
        let going: HashSet<i64> = expiry.snapshots.iter().copied().filter(|id| !by_age.contains_key(id)).collect();
        let staying: Vec<_> = metadata.snapshots().filter(|one| !going.contains(&one.snapshot_id())).collect();
        self.read(table, staying.iter().map(|one| one.snapshot_id()).collect()).await?;

        let specs = metadata.partition_specs_iter().map(|spec| spec.spec_id());
        expiry.specs =
            specs.filter(|id| *id != metadata.default_partition_spec_id() && !self.specs.contains(id)).collect();
        expiry.specs.sort_unstable();

        // A snapshot that does not say which schema it has may have any.
        let Some(mut used) = staying.iter().map(|one| one.schema_id()).collect::<Option<HashSet<i32>>>() else {
            return Ok(());
        };
        used.insert(metadata.current_schema_id());
        // Readers look up the dropped column of an equality delete in the older schemas.
        for field in &self.equality_fields {
            let holders = metadata.schemas_iter().filter(|schema| schema.field_by_id(*field).is_some());
            let holders: Vec<i32> = holders.map(|schema| schema.schema_id()).collect();
            if !holders.iter().any(|id| used.contains(id)) {
                used.extend(holders.into_iter().max());
            }
        }
        expiry.schemas =
            metadata.schemas_iter().map(|schema| schema.schema_id()).filter(|id| !used.contains(id)).collect();
        expiry.schemas.sort_unstable();
        Ok(())
    }

    async fn read(&mut self, table: &Table, mut snapshots: Vec<i64>) -> Result<()> {
        snapshots.retain(|id| self.snapshots.insert(*id));
        let read = |id: i64| async move { table.manifests(table.metadata.named_snapshot(id)?).await };
        let mut lists = stream::iter(snapshots).map(read).buffer_unordered(table.storage.concurrency(&table.location));
        let mut deletes = Vec::new();
        while let Some(manifests) = lists.try_next().await? {
            for manifest in manifests {
                self.specs.insert(manifest.partition_spec_id);
                if manifest.content == ManifestContentType::Deletes
                    && self.delete_manifests.insert(manifest.manifest_path.clone())
                {
                    deletes.push(manifest);
                }
            }
        }
        let mut deletes = table.read_manifests(deletes).boxed();
        while let Some((_, entries)) = deletes.try_next().await? {
            let live = entries.iter().filter(|entry| entry.is_live());
            self.equality_fields.extend(live.flat_map(|entry| entry.file.equality_ids.iter().copied()));
        }
        Ok(())
    }
}
