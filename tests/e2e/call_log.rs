//! What the log says of a call: its table and request on every line, and how far it got if it stops part-way.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use arrow::array::Int32Array;
use async_trait::async_trait;
use lakeside::{
    api::RollbackToRequest,
    catalog::{Catalogs, Table, TableName},
    engine::Engine,
    iceberg::sample::{Shape, append, create},
    invocation::Control,
    storage::{Observer, observe},
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{
    EXPIRE, Lake, Process, ROLLBACK, Sidecar, eventually,
    log::{self, PROBE},
};

const MAINTAIN: &str = "CALL sys.maintain('default.orders')";

/// Holds back one delete request. Once released, it goes through or panics.
#[derive(Debug, Default)]
struct Stop {
    at: usize,
    panics: bool,
    seen: AtomicUsize,
    reached: CancellationToken,
    release: CancellationToken,
}

#[async_trait]
impl Observer for Stop {
    async fn begin(&self, operation: &'static str) {
        if operation == "delete" && self.seen.fetch_add(1, Ordering::SeqCst) == self.at {
            assert!(!self.panics, "a planted panic");
            self.reached.cancel();
            self.release.cancelled().await;
        }
    }
}

/// Stops `statement` at each of its delete requests in turn, and compares its audit lines with the disk. Returns the
/// lines of the calls that failed.
async fn stop_at_each_delete(
    start: impl AsyncFn() -> Lake,
    statement: &str,
    catalog: &str,
    panics: bool,
) -> Vec<Value> {
    let mut failed = Vec::new();
    for at in 0.. {
        let (lake, stop) = (start().await, Arc::new(Stop { at, panics, ..Stop::default() }));
        let mut gone = lake.contents();
        let sidecar = Sidecar::with(log::capture(lake.config(""), catalog), &[observe(stop.clone())]).await;
        let (client, operations) = (sidecar.send(statement, ""), sidecar.engine.operations());
        eventually(async || stop.reached.is_cancelled() || client.is_finished()).await;
        // The client dies.
        client.abort();
        eventually(async || {
            operations.list(false).iter().all(|call| call.state().as_str_name().ends_with("CANCELLING"))
        })
        .await;
        stop.release.cancel();
        tokio::time::timeout(Duration::from_secs(60), operations.stop()).await.unwrap();

        let after = lake.contents();
        gone.retain(|name, _| !after.contains_key(name) && !name.ends_with("/LATEST"));
        let (files, bytes) = (gone.len(), gone.values().map(Vec::len).sum::<usize>());
        let lines = log::audited(catalog);
        assert!(!lines.is_empty());
        for line in lines {
            assert_eq!(json!([line["deleted_files"], line["deleted_bytes"]]), json!([files, bytes]), "{at}: {line}");
            failed.extend((line["outcome"] != "OK").then_some(line));
        }
        let metrics = sidecar.engine.metrics().unwrap();
        let counted = metrics.lines().filter(|line| line.starts_with("lakeside_deleted_files_total"));
        let counted: usize = counted.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum();
        assert_eq!(counted, files);
        if stop.seen.load(Ordering::SeqCst) <= at {
            break;
        }
    }
    failed
}

#[tokio::test]
async fn a_call_whose_client_dies_is_audited_with_what_it_had_deleted() {
    for statement in [EXPIRE, MAINTAIN] {
        let lines = stop_at_each_delete(async || Lake::keeping_two_orders(), statement, "abandoned", false).await;
        assert!(lines.iter().all(|line| line["outcome"] == "CANCELLED"), "{lines:?}");
        let is_midway = |line: &&Value| {
            line["stage"] == "deleting files"
                && (1..line["total"].as_u64().unwrap()).contains(&line["done"].as_u64().unwrap())
        };
        let midway = lines.iter().find(is_midway).unwrap();
        assert!(
            midway["error"].as_str().unwrap().ends_with(&format!("before it stopped: {}", midway["deleted_files"]))
        );
    }
}

#[tokio::test]
async fn so_is_a_call_that_fails() {
    let lines = stop_at_each_delete(async || Lake::keeping_two_orders(), ROLLBACK, "failing", true).await;
    assert!(lines.iter().any(|line| line["outcome"] == "INTERNAL" && line["deleted_files"] == 3), "{lines:?}");
}

/// The Iceberg table `db.t`, rolled back over two old snapshots. Each has a data file, a manifest and a list.
async fn rolled_back_iceberg_table() -> Lake {
    let lake = Lake::new();
    let config = lake.config("");
    let catalog = Catalogs::new(&config, &[]).unwrap().get("").unwrap().clone();
    let shape = Shape { format_version: 2, columns: &[("id", "int")], partitioned: false, properties: &[] };
    create(&catalog.storage, &catalog.warehouse.join("db/t").unwrap(), &shape, 0).await.unwrap();
    let Ok(Table::Iceberg(table)) = catalog.table(&TableName::parse("db.t").unwrap()).await else { panic!() };
    for id in 1..=3 {
        append(&table, Vec::new(), vec![Arc::new(Int32Array::from(vec![id]))], i64::from(id) * 1000).await.unwrap();
    }
    let snapshot_id = Some(table.reload().await.unwrap().metadata.oldest_first()[0].snapshot_id());
    let rollback = RollbackToRequest { table: "db.t".to_owned(), snapshot_id, ..Default::default() };
    Engine::new(&config).unwrap().call(rollback.into(), Control::default()).await.unwrap();
    lake
}

#[tokio::test]
async fn so_is_an_iceberg_expiry() {
    let statement = "CALL sys.expire_snapshots('db.t')";
    let lines = stop_at_each_delete(rolled_back_iceberg_table, statement, "iceberg", false).await;
    let is_midway =
        |line: &Value| line["stage"] == "deleting files" && (1..6).contains(&line["deleted_files"].as_u64().unwrap());
    assert!(lines.iter().all(|line| line["outcome"] == "CANCELLED") && lines.iter().any(is_midway), "{lines:?}");
}

#[tokio::test]
async fn a_repeated_call_on_a_database_is_a_replay_only_if_no_table_was_left_to_do() {
    let lake = Lake::new();
    let (table, aside) = (lake.table("legacy"), lake.table("../../aside"));
    let sidecar = Sidecar::start(log::capture(lake.config(""), "replays")).await;
    let outcome = async || {
        sidecar.send("CALL sys.remove_orphan_files('default.*')", "nightly").await.unwrap().unwrap();
        log::audited("replays").pop().unwrap()["outcome"].clone()
    };
    std::fs::rename(&table, &aside).unwrap();
    assert_eq!(outcome().await, "OK");
    std::fs::rename(&aside, &table).unwrap();
    assert_eq!([outcome().await, outcome().await], ["OK", "REPLAYED"]);
}

/// Logs a line from whichever task makes a request.
#[derive(Debug)]
struct Probe;

#[async_trait]
impl Observer for Probe {
    async fn begin(&self, operation: &'static str) {
        tracing::info!(target: PROBE, operation, task = tokio::task::try_id().map(|id| id.to_string()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_task_of_a_call_logs_under_its_table_and_request() {
    let lake = Lake::keeping_two_orders();
    let sidecar = Sidecar::with(log::capture(lake.config(""), "spans"), &[observe(Arc::new(Probe))]).await;
    for (id, statement, tables) in [
        ("one", "CALL sys.expire_snapshots('default.orders', 5)", &["default.orders"][..]),
        ("many", "CALL sys.maintain('default.*')", &["default.*", "default.legacy", "default.orders"]),
        ("all", "CALL sys.remove_orphan_files('default.*')", &["default.*", "default.legacy", "default.orders"]),
    ] {
        sidecar.send(statement, id).await.unwrap().unwrap();
        let lines = log::take(|line| line["target"] == PROBE);
        for line in &lines {
            assert_eq!([&line["span"]["catalog"], &line["span"]["request_id"]], ["spans", id], "{line}");
        }
        assert!(tables.iter().all(|table| lines.iter().any(|line| line["span"]["table"] == *table)), "{statement}");
        assert!(lines.iter().any(|line| line["task"] != lines[0]["task"]), "{statement} spawned no task");
    }
}

#[test]
fn a_line_names_its_call_whatever_the_filter() {
    let lake = Lake::new();
    let sidecar = Process::serve(&["--warehouse", &lake.path, "--log-level", "lakeside::invocation=debug"]);
    sidecar.call(EXPIRE, &["--dry-run", "--request-id", "r1"]).json();
    let (log, named) = (sidecar.log(), r#"table="default.orders" procedure="expire_snapshots" request_id="r1""#);
    assert!(log.lines().count() > 1 && log.lines().all(|line| line.contains(named)), "{log}");
}
