//! `maintain` and `verify`, where they meet the queue, cancellation and the command line.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Hold, Lake, Sidecar, eventually, failure, run};

const MAINTAIN: &str = "CALL sys.maintain('default.orders')";

/// `orders` declares that it keeps two snapshots.
fn lake() -> Lake {
    let lake = Lake::new();
    let file = lake.table("orders").join("schema/schema-0");
    let mut schema: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    for key in ["snapshot.num-retained.min", "snapshot.num-retained.max"] {
        schema["options"][key] = json!("2");
    }
    std::fs::write(file, schema.to_string()).unwrap();
    lake
}

#[test]
fn a_folder_that_cannot_be_listed_fails_alone() {
    let lake = lake();
    std::fs::create_dir(lake.table("looped")).unwrap();
    std::os::unix::fs::symlink("schema", lake.table("looped").join("schema")).unwrap();
    let outcome = run(&["maintain", "--warehouse", &lake.path, "default.orders", "default.loo*"]);
    assert!(outcome.status == Some(1) && outcome.stdout.contains("default.looped failed"), "{outcome:?}");
    assert!(outcome.stdout.contains("10 snapshots"), "{outcome:?}");
    lake.assert_expired();
    assert!(run(&["verify", "--warehouse", &lake.path, "default.orders"]).text().contains("12 on main"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_holds_the_tables_turn_and_a_cancelled_run_is_finished_by_the_next() {
    let lake = lake();
    let (sidecar, hold): (Sidecar, _) = Hold::sidecar(lake.config("")).await;
    let running = sidecar.send(MAINTAIN, "nightly");
    hold.wait_until_reached().await;
    let waiting = sidecar.send("CALL sys.clear_consumers('default.orders')", "");
    let operations = sidecar.engine.operations();
    eventually(async || operations.list(false).iter().any(|operation| operation.stage == "queued")).await;

    operations.cancel("nightly").unwrap();
    hold.release.cancel();
    assert_eq!(failure(running.await.unwrap()).0, Code::Cancelled);
    waiting.await.unwrap().unwrap();
    assert!(!lake.assert_whole("orders").is_empty());
    sidecar.call(MAINTAIN).await.unwrap();
    lake.assert_expired();
}
