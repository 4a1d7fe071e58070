//! Tables as the release that wrote format version 1 left them, each with a record under `_lakeside/`.

use std::{collections::BTreeSet, fs};

use crate::simulation::{
    iceberg_oracle::View,
    lake::{Lake, fixtures, paths},
};

/// A fixture with the files that the release wrote, and without those that it removed.
fn left_by_version_1(lake: Lake, case: &str) -> Lake {
    let folder = fixtures().join("records/v1");
    fs::read_to_string(folder.join(format!("{case}.removed"))).unwrap().lines().for_each(|path| lake.remove(path));
    lake.filled_from(&folder.join(case))
}

#[tokio::test]
async fn an_interrupted_paimon_expiry_is_finished() {
    let lake = left_by_version_1(Lake::of_fixture("orders"), "collect");
    let leaked = lake.leaks();
    assert!(!leaked.is_empty());
    let report = lake.call("expire_snapshots", "retain_max => 2").await.unwrap();
    assert_eq!((paths(&report), report.warnings), (leaked, vec![]));
    assert_eq!((lake.leaks(), lake.files_in("_lakeside/pending")), ([].into(), [].into()));
    lake.assert_whole("at the end");
}

#[tokio::test]
async fn a_hold_keeps_its_snapshot_and_no_other() {
    let lake = left_by_version_1(Lake::of_fixture("orders"), "hold");
    let refusal = lake.call("expire_snapshots", "retain_max => 2").await.err().unwrap();
    assert!(refusal.message.contains("another call is using snapshot 6"), "{refusal}");
    lake.call("expire_snapshots", "retain_max => 7, retain_min => 7").await.unwrap();
    assert_eq!(lake.ends(), (6, 12));
}

#[tokio::test]
async fn a_rollback_is_undone() {
    let (start, lake) = (Lake::of_fixture("orders"), left_by_version_1(Lake::of_fixture("orders"), "undo"));
    assert_eq!(lake.ends(), (1, 2));
    lake.call("undo_rollback", "").await.unwrap();
    assert_eq!(lake.files(), start.files());
    start.roots().iter().for_each(|root| assert_eq!(lake.read(root), start.read(root), "{root}"));
}

#[tokio::test]
async fn a_finished_request_is_answered_from_its_record() {
    let lake = left_by_version_1(Lake::of_fixture("orders"), "finished-request");
    lake.call("create_tag", "tag => 'audit', snapshot_id => 4").await.unwrap();
    lake.call("delete_tag", "tag => 'audit', request_id => 'first'").await.unwrap();
    assert!(lake.files().contains("tag/tag-audit"));
    let other = lake.call("delete_tag", "tag => 'other', request_id => 'first'").await;
    assert_eq!(other.err().unwrap().reason, "REQUEST_ID_REUSED");
}

#[tokio::test]
async fn a_started_request_goes_on_only_while_nothing_was_committed() {
    const ROLLBACK: &str = "snapshot_id => 8, request_id => 'second'";
    let lake = left_by_version_1(Lake::of_fixture("orders"), "started-request");
    let moved_on = lake.copy();
    lake.call("rollback_to", ROLLBACK).await.unwrap();
    assert_eq!(lake.ends().1, 8);
    moved_on.call("rollback_to_as_latest", "snapshot_id => 11").await.unwrap();
    assert_eq!(moved_on.call("rollback_to", ROLLBACK).await.err().unwrap().reason, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn an_interrupted_iceberg_expiry_is_finished() {
    let lake = left_by_version_1(Lake::of_iceberg_fixture("position_deletes"), "expiring");
    let unneeded = |lake: &Lake| -> BTreeSet<String> { &lake.files() - &View::whole(lake, "").needs };
    let leaked = unneeded(&lake);
    assert!(!leaked.is_empty());
    let report = lake.call("expire_snapshots", "retain_max => 1").await.unwrap();
    assert_eq!((paths(&report), report.warnings), (leaked, vec![]));
    assert_eq!((unneeded(&lake), lake.files_in("_lakeside/expiring")), ([].into(), [].into()));
}
