//! Queueing, following and stopping calls.

use std::process::Stdio;

use futures::TryStreamExt;
use lakeside::api::{CancelOperationRequest, ListOperationsRequest, Operation, OperationState, WatchOperationRequest};
use tonic::Code;

use crate::support::{EXPIRE, Hold, Lake, Outcome, Process, Sidecar, eventually, failure, lakeside, run};

/// Slow enough for a signal to arrive while the call runs.
const SLOW: &str = "max_requests_per_second = 25";

async fn running(sidecar: &Sidecar) -> Vec<Operation> {
    sidecar.operations().list_operations(ListOperationsRequest::default()).await.unwrap().into_inner().operations
}

fn assert_stopped_safely_and_resumable(lake: &Lake) {
    assert!(!lake.assert_whole("orders").is_empty() || lake.snapshot_ids("orders").len() > 2, "it ran to its end");
    lake.call(EXPIRE, &[]).json();
    lake.assert_expired();
}

#[tokio::test]
async fn calls_on_one_table_queue_while_previews_and_other_tables_go_on() {
    let lake = Lake::new();
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    let first = sidecar.send(EXPIRE, "");
    hold.wait_until_reached().await;
    let second = sidecar.send(EXPIRE, "");
    eventually(async || running(&sidecar).await.get(1).is_some_and(|operation| operation.stage == "queued")).await;

    sidecar.call("CALL sys.expire_snapshots('default.legacy', 1)").await.unwrap();
    sidecar.call("CALL sys.expire_snapshots('default.orders', 1, dry_run => true)").await.unwrap();
    assert!(!first.is_finished() && !second.is_finished());
    hold.release.cancel();
    assert!(first.await.unwrap().unwrap().deleted_files > 0);
    assert_eq!(second.await.unwrap().unwrap().deleted_files, 0);
    lake.assert_expired();
}

#[tokio::test]
async fn a_cancelled_call_stops_at_a_safe_step_and_its_watcher_sees_it() {
    let lake = Lake::new();
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    let call = sidecar.send(EXPIRE, "nightly");
    hold.wait_until_reached().await;
    let listed = running(&sidecar).await.remove(0);
    assert_eq!((&*listed.catalog, &*listed.table, &*listed.procedure), ("lake", "default.orders", "expire_snapshots"));
    let watch = sidecar.operations().watch_operation(WatchOperationRequest { id: listed.id }).await;
    let mut states = watch.unwrap().into_inner();
    assert_eq!(states.try_next().await.unwrap().unwrap().state(), OperationState::Running);

    let cancel = async |id: &str| sidecar.operations().cancel_operation(CancelOperationRequest { id: id.into() }).await;
    assert_eq!(failure(cancel("").await), (Code::NotFound, "OPERATION_NOT_FOUND".into()));
    assert_eq!(cancel("nightly").await.unwrap().get_ref().state(), OperationState::Cancelling);
    hold.release.cancel();
    assert_eq!(failure(call.await.unwrap()).0, Code::Cancelled);
    assert_eq!(states.try_collect::<Vec<_>>().await.unwrap().last().unwrap().state(), OperationState::Cancelled);
    assert_eq!(running(&sidecar).await, []);
    assert_stopped_safely_and_resumable(&lake);
}

#[tokio::test]
async fn a_dropped_client_stops_its_call_without_cutting_it_off() {
    let lake = Lake::new();
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    let call = sidecar.send(EXPIRE, "");
    hold.wait_until_reached().await;
    call.abort();
    let state = || sidecar.engine.operations().list(true)[0].state();
    eventually(async || state() == OperationState::Cancelling).await;
    hold.release.cancel();
    eventually(async || state() == OperationState::Cancelled).await;
    assert_stopped_safely_and_resumable(&lake);
}

#[tokio::test]
async fn a_call_past_the_limit_is_refused_at_once() {
    let lake = Lake::new();
    let (sidecar, hold) = Hold::sidecar(lake.config("[limits]\nmax_concurrent_calls = 1")).await;
    let first = sidecar.send(EXPIRE, "");
    hold.wait_until_reached().await;
    assert_eq!(failure(sidecar.call(EXPIRE).await), (Code::ResourceExhausted, "TOO_MANY_CALLS".into()));
    hold.release.cancel();
    first.await.unwrap().unwrap();
    sidecar.call(EXPIRE).await.unwrap();
}

/// Starts `lakeside call` and waits until it has begun to change the table.
async fn expiry_under_way(lake: &Lake, target: [&str; 2]) -> std::process::Child {
    let mut command = lakeside(&["call", target[0], target[1], EXPIRE]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(async || lake.table("orders").join("_lakeside").exists()).await;
    child
}

#[tokio::test]
async fn sigterm_stops_a_sidecar_at_a_safe_step() {
    let lake = Lake::new();
    let mut sidecar = Process::serve(&["--config", &lake.config_file(SLOW)]);
    let client = expiry_under_way(&lake, ["--server", &sidecar.address]).await;
    assert_eq!(sidecar.terminate(), Some(0));
    Outcome::from(client.wait_with_output().unwrap()).assert_fails(1, "shutting down");
    assert_stopped_safely_and_resumable(&lake);
}

#[tokio::test]
async fn an_interrupt_stops_a_local_call_at_a_safe_step() {
    let lake = Lake::new();
    let call = expiry_under_way(&lake, ["--config", &lake.config_file(SLOW)]).await;
    Process::signal(&call, "INT");
    Outcome::from(call.wait_with_output().unwrap()).assert_fails(1, "cancelled at a safe step");
    assert_stopped_safely_and_resumable(&lake);
}

#[test]
fn the_command_line_shows_how_calls_ended() {
    let lake = Lake::new();
    let sidecar = Process::serve(&["--warehouse", &lake.path]);
    let ask = |words: &[&str]| run(&[words, &["--server", &sidecar.address]].concat());
    sidecar.call(EXPIRE, &["--request-id", "good"]).json();
    sidecar.call("CALL sys.purge_files('default.none')", &["--request-id", "bad"]).assert_fails(1, "does not exist");
    assert_eq!(ask(&["health"]).text(), "serving\n");
    assert_eq!(ask(&["operations", "list", "--output", "json"]).json()["rows"], serde_json::json!([]));
    assert_eq!(ask(&["operations", "list", "--all", "--output", "json"]).json()["rows"][1][1], "bad");
    assert!(ask(&["operations", "watch", "good"]).text().starts_with("succeeded"));
    assert_eq!(ask(&["operations", "watch", "bad"]).status, Some(1));
    ask(&["operations", "cancel", "unknown"]).assert_fails(1, "no running or recent call");
}

#[test]
fn a_run_with_a_failed_table_is_shown_as_failed() {
    let lake = Lake::new();
    lake.write("warehouse/default.db/legacy/schema/schema-0", "{");
    let sidecar = Process::serve(&["--warehouse", &lake.path]);
    let ask = |words: &[&str]| run(&[words, &["--server", &sidecar.address]].concat());
    assert_eq!(sidecar.call("CALL sys.maintain('*.*')", &["--request-id", "run"]).status, Some(1));
    assert_eq!(ask(&["operations", "list", "--all", "--output", "json"]).json()["rows"][0][8], "failed");
    let watched = ask(&["operations", "watch", "run"]);
    assert_eq!(watched.status, Some(1));
    assert!(watched.stderr.contains("1 of 4 tables failed: default.legacy"), "{}", watched.stderr);
}
