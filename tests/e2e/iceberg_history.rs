//! Random histories of an Iceberg table. After every call, its files must be exactly those that its snapshots reach.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use arrow::array::Int32Array;
use lakeside::{
    api::{CreateTagRequest, DeleteTagRequest, ExpireSnapshotsRequest, Procedure, RollbackToRequest},
    catalog::{Catalogs, Table, TableName},
    clock::{Clock, SystemClock},
    config::Config,
    engine::Engine,
    iceberg::{
        self,
        sample::{Shape, append, create},
    },
    invocation::Control,
};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

async fn reachable(table: &iceberg::Table) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for snapshot in table.metadata.snapshots() {
        paths.insert(snapshot.manifest_list().to_owned());
        for manifest in table.manifests(snapshot).await.unwrap() {
            if paths.insert(manifest.manifest_path.clone()) {
                let entries = table.entries(&manifest).await.unwrap();
                paths.extend(entries.into_iter().filter(|entry| entry.is_live()).map(|entry| entry.file.path));
            }
        }
    }
    paths
}

fn stored(table: &Path) -> BTreeSet<String> {
    let files = ["data", "metadata"].into_iter().flat_map(|name| std::fs::read_dir(table.join(name)).unwrap());
    let paths = files.map(|entry| entry.unwrap().path().to_string_lossy().into_owned());
    paths.filter(|path| path.ends_with(".avro") || path.ends_with(".parquet")).collect()
}

/// `None` stands for an append.
fn next_call(table: &iceberg::Table, step: i32, random: &mut StdRng) -> Option<Procedure> {
    let snapshot_id = Some(table.metadata.oldest_first().choose(random)?.snapshot_id());
    let tags: Vec<_> = table.metadata.refs.iter().filter(|(_, to)| !to.is_branch()).map(|(name, _)| name).collect();
    let (table, tag) = (table.name.clone(), tags.choose(random).map(|tag| tag.to_string()));
    let (retain_max, max_deletes) = (Some(random.random_range(1..3)), Some(random.random_range(1..4)));
    Some(match random.random_range(0..7) {
        0 => CreateTagRequest { table, tag: format!("tag{step}"), snapshot_id, ..Default::default() }.into(),
        1 => DeleteTagRequest { table, tag: tag?, ..Default::default() }.into(),
        2 => RollbackToRequest { table, tag: Some(tag?), ..Default::default() }.into(),
        3 => ExpireSnapshotsRequest { table, retain_max, max_deletes, ..Default::default() }.into(),
        _ => return None,
    })
}

#[tokio::test]
async fn no_call_loses_or_leaks_a_file_or_differs_from_its_preview() {
    let mut deleted = 0;
    for format_version in 1..=3 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(format_version.into()));
        let config = Config::from_warehouses(&[folder.path().to_string_lossy()]).unwrap();
        let (engine, directory) = (Engine::new(&config).unwrap(), folder.path().join("db/t"));
        let catalog = Catalogs::new(&config, &[]).unwrap().get("").unwrap().clone();
        let shape = Shape { format_version, columns: &[("id", "int")], partitioned: false, properties: &[] };
        create(&catalog.storage, &catalog.warehouse.join("db/t").unwrap(), &shape, 0).await.unwrap();
        let Ok(Table::Iceberg(mut table)) = catalog.table(&TableName::parse("db.t").unwrap()).await else { panic!() };

        for step in 0..40 {
            if let Some(call) = next_call(&table, step, &mut random) {
                let before = stored(&directory);
                let preview = engine.call(call.clone().preview(), Control::default()).await.unwrap();
                let report = engine.call(call, Control::default()).await.unwrap();
                assert_eq!((&preview.rows, &preview.deleted), (&report.rows, &report.deleted));
                assert_eq!(report.deleted.files() as usize, before.len() - stored(&directory).len());
                deleted += report.deleted.files();
            } else {
                append(&table, Vec::new(), vec![Arc::new(Int32Array::from(vec![step]))], SystemClock.now())
                    .await
                    .unwrap();
            }
            table = table.reload().await.unwrap();
            assert_eq!(stored(&directory), reachable(&table).await, "version {format_version}, step {step}");
        }
    }
    assert!(deleted > 0);
}
