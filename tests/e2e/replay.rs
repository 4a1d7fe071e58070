//! Request ids.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use tonic::Code;

use crate::support::{EXPIRE, Hold, Lake, ROLLBACK, Sidecar, eventually, failure};

const RESTORE: &str = "CALL sys.rollback_to_as_latest('default.orders', snapshot_id => 6)";
const ID: [&str; 2] = ["--request-id", "../any text"];

fn records(lake: &Lake) -> Vec<PathBuf> {
    let listed = fs::read_dir(lake.table("orders").join("_lakeside/requests"));
    listed.map(|entries| entries.map(|entry| entry.unwrap().path()).collect()).unwrap_or_default()
}

/// Each call here is a process of its own, so each retry follows a restart.
#[test]
fn a_retry_returns_the_first_result_and_does_nothing() {
    for statement in [EXPIRE, ROLLBACK, RESTORE, "CALL sys.purge_files('default.orders')"] {
        let lake = Lake::new();
        let first = lake.call(statement, &ID).json();
        let after = lake.contents();
        assert_eq!(lake.call(statement, &ID).json(), first);
        assert!(lake.contents() == after, "{statement}");
    }
}

#[test]
fn a_retried_rollback_spares_what_was_committed_since() {
    let lake = Lake::new();
    let first = lake.call(ROLLBACK, &ID).json();
    lake.call(RESTORE, &[]).json();
    assert_eq!(lake.call(ROLLBACK, &ID).json(), first);
    assert_eq!(lake.snapshot_ids("orders").last(), Some(&9));
}

#[tokio::test]
async fn an_id_belongs_to_one_call() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("")).await;
    sidecar.send(EXPIRE, "once").await.unwrap().unwrap();
    let after = lake.contents();
    for other in [ROLLBACK, &EXPIRE.replace('2', "1"), &EXPIRE.replace("orders", "legacy")] {
        let outcome = sidecar.send(other, "once").await.unwrap();
        assert_eq!(failure(outcome), (Code::InvalidArgument, "REQUEST_ID_REUSED".into()));
    }
    lake.call(&EXPIRE.replace('2', "1"), &["--request-id", "once"]).assert_fails(1, "other arguments");
    assert!(lake.contents() == after);
}

#[tokio::test]
async fn previews_and_refusals_do_not_use_up_an_id() {
    let lake = Lake::new();
    let sidecar = Sidecar::start(lake.config("")).await;
    sidecar.send(&ROLLBACK.replace(')', ", dry_run => true)"), "id").await.unwrap().unwrap();
    sidecar.send(&ROLLBACK.replace('8', "99"), "id").await.unwrap().unwrap_err();
    lake.assert_untouched();
    sidecar.send(ROLLBACK, "id").await.unwrap().unwrap();
    assert_eq!(lake.snapshot_ids("orders").last(), Some(&8));
}

#[tokio::test]
async fn a_retry_that_overtakes_its_first_attempt_waits_for_the_result() {
    let lake = Lake::new();
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    let first = sidecar.send(ROLLBACK, "id");
    hold.wait_until_reached().await;
    let retry = sidecar.send(ROLLBACK, "id");
    eventually(async || sidecar.engine.operations().list(false).len() == 2).await;
    hold.release.cancel();
    assert_eq!(first.await.unwrap().unwrap(), retry.await.unwrap().unwrap());
}

/// A sidecar that never gets past its first delete leaves what a crash would.
async fn crash_in_rollback(lake: &Lake) {
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    sidecar.send(ROLLBACK, ID[1]);
    hold.wait_until_reached().await;
}

#[tokio::test]
async fn a_retry_finishes_a_rollback_that_crashed() {
    let lake = Lake::new();
    crash_in_rollback(&lake).await;
    lake.call(ROLLBACK, &ID).json();
    assert_eq!(lake.snapshot_ids("orders").last(), Some(&8));
}

#[tokio::test]
async fn a_retry_after_a_crash_refuses_a_table_that_has_moved_on() {
    let lake = Lake::new();
    crash_in_rollback(&lake).await;
    lake.call(RESTORE, &[]).json();
    let moved_on = lake.contents();
    lake.call(ROLLBACK, &ID).assert_fails(1, "has had a commit since");
    assert!(lake.contents() == moved_on);
}

#[test]
fn a_record_that_cannot_be_read_stops_its_call() {
    let lake = Lake::new();
    lake.call(ROLLBACK, &ID).json();
    let file = records(&lake).remove(0);
    let mut newer: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    newer["version"] = 2.into();
    for content in [newer.to_string(), "{".to_owned()] {
        fs::write(&file, content).unwrap();
        lake.call(ROLLBACK, &ID).assert_fails(1, "new request id");
    }
}

#[test]
fn records_are_bounded_in_number_and_age() {
    let lake = Lake::new();
    let directory = "warehouse/default.db/orders/_lakeside/requests";
    let files: Vec<_> = (0..600).map(|n| lake.write(&format!("{directory}/{n:064x}.json"), "{}")).collect();
    let stranger = lake.write(&format!("{directory}/notes.txt"), "");
    lake.call(EXPIRE, &ID).json();
    assert_eq!(records(&lake).len(), 500 + 1);
    for file in files.iter().chain([&stranger]).filter_map(|file| File::open(file).ok()) {
        file.set_modified(SystemTime::now() - Duration::from_secs(8 * 86_400)).unwrap();
    }
    lake.call(EXPIRE, &["--request-id", "next"]).json();
    assert_eq!(records(&lake).len(), 2 + 1);
}
