//! Fails each storage request of each procedure in turn, on tables that Java wrote.

use std::collections::BTreeSet;

use super::{
    lake::{Lake, paths},
    store::{Fault, Script},
};

#[derive(Clone, Copy, PartialEq)]
enum Leaves {
    /// Exactly the files of a clean run.
    TheSameFiles,
    /// A commit names its files afresh and may be made twice, and one that dies leaves manifests as orphans.
    TheSameRows,
}

/// After each fault every listed root is whole, and the call, repeated, ends as a clean one does. Returns that end.
async fn survives_every_fault(start: &Lake, procedure: &str, arguments: &str, leaves: Leaves) -> Lake {
    let clean = start.copy();
    let sidecar = clean.sidecar(Script::default());
    sidecar.call(procedure, arguments).await.unwrap();
    assert_ne!(clean.files(), start.files());
    let rows = |lake: &Lake| lake.live(&lake.head(), &mut BTreeSet::new());
    let requests = sidecar.0.script.lock().unwrap().requests.clone();

    // A read has no effect to come before or after. The quick run fails every write and every seventh read.
    let stride = if std::env::var("LAKESIDE_SCHEDULES").is_ok() { 1 } else { 7 };
    for (number, writes) in requests.into_iter().enumerate().filter(|(number, writes)| *writes || number % stride == 0)
    {
        for fault in [Fault::Before, Fault::After, Fault::Crash].into_iter().take(if writes { 3 } else { 1 }) {
            let (lake, context) = (start.copy(), format!("{procedure}, {fault:?} at request {number}"));
            let outcome = lake
                .sidecar(Script { fault: Some((number, fault)), ..Script::default() })
                .call(procedure, arguments)
                .await;
            lake.assert_whole(&context);
            match outcome {
                Ok(report) => {
                    assert!(paths(&report).is_disjoint(&lake.files()), "{context}: a file that stays was counted")
                }
                Err(error) => {
                    assert!(error.message.contains("injected"), "{context}: {error}");
                    let repeated = lake.call(procedure, arguments).await;
                    // An undo that died after its last step has nothing left to do.
                    assert!(
                        repeated.as_ref().err().is_none_or(|error| error.reason == "NOTHING_TO_UNDO"),
                        "{context}: {:?}",
                        repeated.err()
                    );
                }
            }
            lake.assert_whole(&context);
            assert_eq!(rows(&lake), rows(&clean), "{context}");
            match leaves {
                Leaves::TheSameFiles => {
                    assert_eq!((lake.files(), lake.ends()), (clean.files(), clean.ends()), "{context}")
                }
                Leaves::TheSameRows => {
                    assert!(lake.leaks().is_disjoint(&start.files()), "{context}: {:?}", lake.leaks())
                }
            }
            let unfinished = lake.files_in("_lakeside/pending").into_iter().filter(|path| path.contains("collect-"));
            assert_eq!(unfinished.count(), 0, "{context}");
        }
    }
    clean
}

async fn on_fixture(fixture: &str, procedure: &str, arguments: &str, leaves: Leaves) -> Lake {
    survives_every_fault(&Lake::of_fixture(fixture), procedure, arguments, leaves).await
}

#[tokio::test]
async fn expiry_with_tags_branches_and_a_restore() {
    let end = on_fixture("branched", "expire_snapshots", "retain_max => 2", Leaves::TheSameFiles).await;
    assert_eq!((end.ends(), end.leaks()), ((7, 8), [].into()));
}

#[tokio::test]
async fn expiry_with_indexes_and_long_lived_changelogs() {
    let end = on_fixture("accounts", "expire_snapshots", "retain_max => 5", Leaves::TheSameFiles).await;
    assert_eq!((end.ends(), end.leaks()), ((9, 13), [].into()));
}

#[tokio::test]
async fn changelog_expiry() {
    for arguments in ["retain_max => 1", "delete_all => true"] {
        assert_eq!(
            on_fixture("accounts", "expire_changelogs", arguments, Leaves::TheSameFiles).await.leaks(),
            [].into()
        );
    }
}

#[tokio::test]
async fn rollback_then_undo_or_orphan_removal() {
    let start = Lake::of_fixture("branched");
    let rolled_back = survives_every_fault(&start, "rollback_to", "snapshot_id => 4", Leaves::TheSameFiles).await;
    assert_eq!(rolled_back.ends().1, 4);
    let undone = survives_every_fault(&rolled_back, "undo_rollback", "", Leaves::TheSameFiles).await;
    assert_eq!(undone.files(), start.files());
    let swept = survives_every_fault(&rolled_back, "remove_orphan_files", "", Leaves::TheSameFiles).await;
    assert_eq!(swept.call("undo_rollback", "").await.err().unwrap().reason, "FILES_GONE");
}

#[tokio::test]
async fn rollback_to_an_expired_tag_and_its_undo() {
    let start = Lake::of_fixture("orders");
    start.call("expire_snapshots", "retain_max => 3").await.unwrap();
    let rolled_back = survives_every_fault(&start, "rollback_to", "tag => 'audit'", Leaves::TheSameFiles).await;
    assert_eq!(rolled_back.ends(), (3, 3));
    let undone = survives_every_fault(&rolled_back, "undo_rollback", "", Leaves::TheSameFiles).await;
    assert_eq!((undone.files(), undone.ends()), (start.files(), (10, 12)));
}

#[tokio::test]
async fn commits() {
    on_fixture("orders", "expire_partitions", "expiration_time => '1 d'", Leaves::TheSameRows).await;
    on_fixture("accounts", "rollback_to_as_latest", "snapshot_id => 6", Leaves::TheSameRows).await;
}

#[tokio::test]
async fn purge() {
    let end = on_fixture("legacy", "purge_files", "", Leaves::TheSameRows).await;
    assert_eq!((end.roots(), end.leaks()), (vec!["snapshot/snapshot-6".to_owned()], [].into()));
}

#[tokio::test]
async fn tags() {
    let start = Lake::of_fixture("orders");
    start.call("expire_snapshots", "retain_max => 3").await.unwrap();
    let end = survives_every_fault(&start, "delete_tag", "tag => 'audit'", Leaves::TheSameFiles).await;
    assert_eq!((end.roots().len(), end.leaks()), (3, [].into()));
    survives_every_fault(&start, "expire_tags", "older_than => '2999-01-01'", Leaves::TheSameFiles).await;
}
