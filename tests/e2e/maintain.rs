//! `maintain` and `verify`, where they meet the queue, cancellation and the command line.

use tonic::Code;

use crate::support::{Hold, Lake, Sidecar, eventually, failure, run};

const MAINTAIN: &str = "CALL sys.maintain('default.orders')";

#[test]
fn a_folder_that_cannot_be_listed_fails_alone() {
    let lake = Lake::keeping_two_orders();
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
    let lake = Lake::keeping_two_orders();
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

#[test]
fn a_run_that_is_sent_again_repeats_its_reply_and_maintains_only_the_tables_that_failed() {
    const BOTH: &str = "CALL sys.maintain('default.orders, default.legacy', request_id => 'nightly')";
    let lake = Lake::keeping_two_orders();
    let schema = lake.table("legacy").join("schema/schema-0");
    let sound = std::fs::read(&schema).unwrap();
    std::fs::write(&schema, "{").unwrap();
    let first = lake.call(BOTH, &[]);
    assert_eq!(first.status, Some(1));
    let first: serde_json::Value = serde_json::from_str(&first.stdout).unwrap();
    lake.assert_expired();

    std::fs::write(&schema, sound).unwrap();
    lake.call("CALL sys.rollback_to_as_latest('default.orders', snapshot_id => 11)", &[]).json();
    let second = lake.call(BOTH, &[]).json();
    assert_eq!([&first["rows"][0][2], &second["rows"][0][2]], ["failed", "nothing_due"]);
    assert_eq!((&second["rows"][1], &second["deleted_files"]), (&first["rows"][1], &first["deleted_files"]));
    let after = lake.contents();
    assert_eq!(lake.call(BOTH, &[]).json(), second);
    let reused = lake.call(MAINTAIN, &["--request-id", "nightly"]);
    assert!(reused.status == Some(1) && reused.stdout.contains("other arguments"), "{reused:?}");
    assert!(lake.contents() == after);

    assert_eq!(lake.snapshot_ids("orders"), [11, 12, 13]);
    lake.call(MAINTAIN, &["--request-id", "next"]).json();
    assert_eq!(lake.snapshot_ids("orders"), [12, 13]);
}

#[tokio::test]
async fn a_retry_that_overtakes_its_run_waits_for_the_result() {
    let lake = Lake::keeping_two_orders();
    let (sidecar, hold) = Hold::sidecar(lake.config("")).await;
    let first = sidecar.send(MAINTAIN, "nightly");
    hold.wait_until_reached().await;
    let retry = sidecar.send(MAINTAIN, "nightly");
    eventually(async || sidecar.engine.operations().list(false).len() == 2).await;
    hold.release.cancel();
    assert_eq!(first.await.unwrap().unwrap(), retry.await.unwrap().unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn tags_beyond_the_limit_are_chosen_after_the_wait_for_the_table() {
    let lake = Lake::keeping_two_orders();
    lake.set_options(&[("tag.automatic-creation", "process-time"), ("tag.num-retained-max", "3")]);
    let tag = |day: u32| lake.table("orders").join(format!("tag/tag-2024-01-0{day}"));
    for day in 1..=5 {
        std::fs::copy(lake.table("orders").join(format!("snapshot/snapshot-{}", day + 7)), tag(day)).unwrap();
    }
    let (sidecar, hold): (Sidecar, _) = Hold::sidecar(lake.config("")).await;
    let ahead = sidecar.send("CALL sys.delete_tag('default.orders', '2024-01-03,2024-01-04,2024-01-05')", "");
    hold.wait_until_reached().await;
    let waiting = sidecar.send(MAINTAIN, "");
    // Time enough to see all five tags, for a run that looks before its turn.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    hold.release.cancel();
    ahead.await.unwrap().unwrap();
    waiting.await.unwrap().unwrap();
    assert_eq!([1, 2, 3].map(|day| tag(day).exists()), [true, true, false]);
}
