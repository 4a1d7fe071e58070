//! Holds, by which one sidecar keeps another from collecting a snapshot that it is building on.

use super::{
    lake::Lake,
    store::{Fault, Script},
};

pub fn let_holds_lapse(lake: &Lake) {
    for file in lake.files_in("_lakeside/pending") {
        let mut hold = lake.json(&file);
        hold["created_millis"] = (hold["created_millis"].as_i64().unwrap() - 10 * 60 * 1000).into();
        lake.write(&file, hold.to_string());
    }
}

fn restore_of(id: i64) -> String {
    format!("snapshot_id => {id}")
}

/// `orders`, as a sidecar leaves it that has taken its hold for a restore and got no further.
async fn restoring(id: i64) -> Lake {
    let mut number = 0;
    loop {
        let lake = Lake::of_fixture("orders");
        let sidecar = lake.sidecar(Script { fault: Some((number, Fault::Crash)), ..Script::default() });
        assert!(sidecar.call("rollback_to_as_latest", &restore_of(id)).await.is_err(), "a restore takes no hold");
        if !lake.files_in("_lakeside/pending").is_empty() {
            return lake;
        }
        number += 1;
    }
}

#[tokio::test]
async fn a_restore_releases_its_own_hold_and_not_that_of_another_sidecar() {
    const EXPIRE: &str = "retain_max => 2";
    let lake = restoring(2).await;
    let held = lake.files_in("_lakeside/pending");
    lake.call("rollback_to_as_latest", &restore_of(6)).await.unwrap();
    assert_eq!(lake.files_in("_lakeside/pending"), held);

    let before = lake.files();
    let refusal = lake.call("expire_snapshots", EXPIRE).await.err().unwrap();
    assert!(refusal.reason == "CONFLICT" && refusal.message.contains("another call is using"), "{refusal}");
    assert_eq!(lake.files(), before);

    lake.call("rollback_to_as_latest", &restore_of(2)).await.unwrap();
    assert_eq!(lake.files_in("_lakeside/pending"), [].into());
    lake.call("expire_snapshots", EXPIRE).await.unwrap();
    lake.assert_whole("at the end");
}
