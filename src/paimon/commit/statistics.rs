//! What a commit changes in each partition, for a server that keeps count.

use std::collections::BTreeMap;

use futures::TryStreamExt;

use crate::{
    Result,
    invocation::Invocation,
    paimon::{Table, catalog::PartitionStatistics, listed_partitions::partition_values, roots::Root, state::State},
};

/// Records, bytes, files and buckets.
type Changes = BTreeMap<Vec<u8>, [i64; 4]>;

fn add(changes: &mut Changes, partition: &[u8], [records, bytes, files, buckets]: [i64; 4]) {
    let sum = changes.entry(partition.to_vec()).or_default();
    *sum = [sum[0].saturating_add(records), sum[1].saturating_add(bytes), sum[2].saturating_add(files), buckets];
}

pub(super) async fn of(table: &Table, root: &Root, call: &Invocation) -> Result<Vec<PartitionStatistics>> {
    let name = &root.snapshot.delta_manifest_list;
    let Some(delta) = table.read_list(name, root.snapshot.delta_manifest_list_size).await? else {
        return Err(table.lacking(root, name).await);
    };
    let delta = State { root: root.clone(), manifests: delta.manifests.to_vec() };
    let mut folded = delta.fold(table, |changes: &mut Changes, entry| {
        let sign = if entry.added { 1 } else { -1 };
        add(
            changes,
            entry.partition,
            [entry.rows.saturating_mul(sign), (entry.size as i64).saturating_mul(sign), sign, entry.total_buckets],
        );
        Ok(())
    });
    let mut changes = Changes::new();
    while let Some(found) = folded.try_next().await? {
        found.into_iter().for_each(|(partition, change)| add(&mut changes, &partition, change));
    }
    let statistics =
        |(partition, [record_count, file_size_in_bytes, file_count, total_buckets]): (Vec<u8>, [i64; 4])| {
            let values = partition_values(&table.layout.partition_path(&partition)?);
            let spec = table.layout.partition_keys.iter().cloned().zip(values).collect();
            Ok(PartitionStatistics {
                spec,
                record_count,
                file_size_in_bytes,
                file_count,
                last_file_creation_time: call.now(),
                total_buckets,
            })
        };
    changes.into_iter().map(statistics).collect()
}
