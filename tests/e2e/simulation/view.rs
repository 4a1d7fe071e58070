//! Tags and the Iceberg view, under a fault at each write and under seeded schedules of two sidecars.

use std::collections::{BTreeMap, BTreeSet};

use lakeside::ErrorKind;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;

use super::{
    lake::Lake,
    oracle::name,
    seeds,
    store::{Fault, Script, pass},
};

/// What an Iceberg reader finds.
#[derive(Debug, PartialEq)]
struct Seen {
    head: i64,
    /// By snapshot, the names of its data files.
    snapshots: BTreeMap<i64, BTreeSet<String>>,
    refs: BTreeMap<String, i64>,
    /// Manifests and lists that no listed snapshot needs.
    unlisted: usize,
}

fn avro(lake: &Lake, path: &Value, unlisted: &mut BTreeSet<String>) -> Vec<Value> {
    let file = name(path.as_str().unwrap());
    assert!(lake.read(&format!("metadata/{file}")).is_some(), "{file} is listed and missing");
    unlisted.remove(&format!("metadata/{file}"));
    lake.records_in("metadata", file).unwrap().to_vec()
}

/// Follows the hint as a Hadoop catalog does, and fails if anything that is listed is missing.
fn read_view(lake: &Lake) -> Seen {
    let file = |version: i64| format!("metadata/v{version}.metadata.json");
    let hint: i64 = std::str::from_utf8(&lake.read("metadata/version-hint.text").unwrap()).unwrap().parse().unwrap();
    let metadata = lake.json(&file((hint..).find(|version| lake.read(&file(version + 1)).is_none()).unwrap()));
    let files = lake.files();
    let present: BTreeSet<&str> = files.iter().map(|path| name(path)).collect();
    let mut unlisted = lake.files_in("metadata").into_iter().filter(|path| path.ends_with(".avro")).collect();
    let mut snapshots = BTreeMap::new();
    for snapshot in metadata["snapshots"].as_array().unwrap() {
        let manifests = avro(lake, &snapshot["manifest-list"], &mut unlisted);
        let entries = manifests.iter().flat_map(|manifest| avro(lake, &manifest["manifest_path"], &mut unlisted));
        let live = entries.filter(|entry| entry["status"] != 2);
        let data: BTreeSet<String> =
            live.map(|entry| name(entry["data_file"]["file_path"].as_str().unwrap()).into()).collect();
        assert!(
            data.iter().all(|file| present.contains(file.as_str())),
            "snapshot {} lost a file",
            snapshot["snapshot-id"]
        );
        snapshots.insert(snapshot["snapshot-id"].as_i64().unwrap(), data);
    }
    let refs = metadata["refs"].as_object().unwrap().iter();
    let refs: BTreeMap<_, _> =
        refs.map(|(tag, reference)| (tag.clone(), reference["snapshot-id"].as_i64().unwrap())).collect();
    assert!(refs.values().all(|id| snapshots.contains_key(id)), "a ref dangles");
    Seen { head: metadata["current-snapshot-id"].as_i64().unwrap(), snapshots, refs, unlisted: unlisted.len() }
}

fn assert_true(lake: &Lake, context: &str) -> Seen {
    let seen = read_view(lake);
    let roots: Vec<(String, Value)> = lake.roots().into_iter().map(|path| (path.clone(), lake.json(&path))).collect();
    assert_eq!(seen.head, lake.ends().1, "{context}");
    for (id, files) in &seen.snapshots {
        let root = roots.iter().find(|(_, root)| root["id"] == *id).map(|(_, root)| root);
        let live = root.map(|root| lake.live(root, &mut BTreeSet::new()).into_iter().map(|(name, _)| name).collect());
        assert_eq!(Some(files), live.as_ref(), "{context}: snapshot {id}");
    }
    let tags =
        roots.iter().filter_map(|(path, root)| Some((path.strip_prefix("tag/tag-")?.into(), root["id"].as_i64()?)));
    assert_eq!(seen.refs, tags.filter(|(_, id)| seen.snapshots.contains_key(id)).collect(), "{context}");
    seen
}

/// `orders` with a view of snapshots 6 to 12, and the tags `audit` on 3 and `kept` on 6.
async fn published_orders() -> Lake {
    let lake = Lake::of_fixture("orders");
    let mut schema = lake.json("schema/schema-0");
    schema["options"]["metadata.iceberg.storage"] = "table-location".into();
    lake.write("schema/schema-0", schema.to_string());
    lake.call("rollback_to", "snapshot_id => 6").await.unwrap();
    lake.call("undo_rollback", "").await.unwrap();
    lake.call("create_tag", "tag => 'kept', snapshot_id => 6").await.unwrap();
    let seen = assert_true(&lake, "at the start");
    assert_eq!(
        (seen.snapshots.into_keys().collect(), seen.refs),
        (Vec::from_iter(6..=12), [("kept".into(), 6)].into())
    );
    lake
}

/// After each fault all that is listed is readable, and repeating the call makes the view true.
async fn survives_every_fault(start: &Lake, procedure: &str, arguments: &str) -> Lake {
    let clean = start.copy();
    let sidecar = clean.sidecar(Script::default());
    sidecar.call(procedure, arguments).await.unwrap();
    let expected = assert_true(&clean, procedure);
    assert_ne!(expected, read_view(start));
    let writes = sidecar.script().writes();
    for number in writes {
        for fault in [Fault::After, Fault::Crash] {
            let (lake, context) = (start.copy(), format!("{procedure}, {fault:?} at request {number}"));
            let sidecar = lake.sidecar(Script { fault: Some((number, fault)), ..Script::default() });
            if sidecar.call(procedure, arguments).await.is_err() {
                read_view(&lake);
                if let Err(error) = lake.call(procedure, arguments).await {
                    // The tag was written the first time, and any call goes on from there.
                    assert!(error.reason == "TAG_EXISTS" && procedure != "rename_tag", "{context}: {error}");
                    lake.call("expire_tags", "").await.unwrap();
                }
            }
            let seen = assert_true(&lake, &context);
            assert_eq!(seen.snapshots[&seen.head], expected.snapshots[&expected.head], "{context}");
        }
    }
    clean
}

#[tokio::test]
async fn tag_changes_survive_faults() {
    let start = published_orders().await;
    survives_every_fault(&start, "create_tag", "tag => 'new'").await;
    survives_every_fault(&start, "replace_tag", "tag => 'kept', snapshot_id => 9").await;
    survives_every_fault(&start, "rename_tag", "tagName => 'kept', targetTagName => 'new'").await;
}

#[tokio::test]
async fn snapshots_leave_the_view_before_their_files_go() {
    let expired = survives_every_fault(&published_orders().await, "expire_snapshots", "retain_max => 2").await;
    assert_eq!(Vec::from_iter(read_view(&expired).snapshots.into_keys()), [6, 11, 12]);
    let seen = read_view(&survives_every_fault(&expired, "delete_tag", "tag => 'kept'").await);
    assert_eq!((Vec::from_iter(seen.snapshots.into_keys()), seen.unlisted), (vec![11, 12], 0));
}

#[tokio::test]
async fn commits_and_rollbacks_survive_faults() {
    let start = published_orders().await;
    survives_every_fault(&start, "expire_partitions", "expiration_time => '1 d', max_expires => 9").await;
    survives_every_fault(&start, "rollback_to_as_latest", "tag => 'audit'").await;
    survives_every_fault(&start, "rollback_to", "tag => 'audit'").await;
    survives_every_fault(&start, "rollback_to", "snapshot_id => 11").await;
}

#[tokio::test]
async fn two_sidecars_leave_the_view_true() {
    const CALLS: [(&str, &str); 7] = [
        ("create_tag", "tag => 'new', snapshot_id => 8"),
        ("replace_tag", "tag => 'kept', snapshot_id => 9"),
        ("rename_tag", "tagName => 'kept', targetTagName => 'renamed'"),
        ("delete_tag", "tag => 'kept'"),
        ("expire_snapshots", "retain_max => 2"),
        ("expire_partitions", "expiration_time => '1 d', max_expires => 1"),
        ("rollback_to_as_latest", "snapshot_id => 7"),
    ];
    let start = published_orders().await;
    for seed in seeds(40) {
        let (lake, mut random) = (start.copy(), StdRng::seed_from_u64(seed));
        let [first, second] = [(); 2].map(|()| *CALLS.choose(&mut random).unwrap());
        let context = format!("seed {seed}: {first:?} and {second:?}");
        let sidecar = async |(procedure, arguments): (&str, &str), mut random: StdRng| {
            pass(random.random_range(0..100)).await;
            let outcome =
                lake.sidecar(Script { delays: Some(random), ..Script::default() }).call(procedure, arguments).await;
            let lost = [ErrorKind::Aborted, ErrorKind::NotFound, ErrorKind::AlreadyExists];
            assert!(
                outcome.as_ref().err().is_none_or(|error| lost.contains(&error.kind)),
                "{context}: {:?}",
                outcome.err()
            );
            outcome.is_ok()
        };
        let mut fork = || StdRng::from_rng(&mut random);
        let (a, b) = tokio::join!(sidecar(first, fork()), sidecar(second, fork()));
        assert!(a || b, "{context}");
        assert!(first != second || first.0 != "create_tag" || a != b, "{context}: both got the name");
        lake.assert_whole(&context);
        assert_true(&lake, &context);
    }
}
