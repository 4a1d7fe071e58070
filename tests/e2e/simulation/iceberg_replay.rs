//! Request ids on Iceberg tables. Each call has an engine of its own, so each retry follows a restart.

use super::{
    iceberg_oracle::{View, current_version, version_file},
    lake::Lake,
    store::{Fault, Script},
};

const ID: &str = "request_id => 'once'";

#[tokio::test]
async fn a_retry_returns_the_first_result_and_writes_nothing_though_there_is_work_again() {
    let start = Lake::of_iceberg_fixture("position_deletes");
    let snapshots = start.json(&version_file(current_version(&start)))["snapshots"].take();
    let early = format!("timestamp => {}", snapshots[0]["timestamp-ms"]);
    start.call("create_tag", "tag => 'head'").await.unwrap();
    start.write("data/lost.parquet", "x");
    let back_to_the_head = ("rollback_to", "tag => 'head'");
    for (procedure, arguments, meanwhile) in [
        #[cfg(feature = "sql")]
        ("delete_from_dataset", "delete_where => 'id = 22'", back_to_the_head),
        ("rollback_to", "tag => 'kept'", back_to_the_head),
        ("rollback_to_timestamp", &early, back_to_the_head),
        ("create_tag", "tag => 'new'", ("delete_tag", "tag => 'new'")),
        ("delete_tag", "tag => 'kept'", ("create_tag", "tag => 'kept'")),
        ("expire_snapshots", "retain_max => 1", ("delete_tag", "tag => 'kept'")),
        ("remove_orphan_files", "dry_run => false", back_to_the_head),
    ] {
        let (lake, arguments) = (start.copy(), format!("{arguments}, {ID}"));
        let first = lake.call(procedure, &arguments).await.unwrap();
        assert_ne!(lake.files(), start.files(), "{procedure}");
        lake.call(meanwhile.0, meanwhile.1).await.unwrap();
        lake.write("data/lost.parquet", "x");

        let sidecar = lake.sidecar(Script::default());
        assert_eq!(sidecar.call(procedure, &arguments).await.unwrap().reply(false), first.reply(false));
        let other = sidecar.call("create_tag", &format!("tag => 'other', {ID}")).await;
        assert_eq!(other.err().unwrap().reason, "REQUEST_ID_REUSED");
        assert!(sidecar.script().writes().is_empty(), "{procedure}");
    }
}

/// Wherever the first attempt dies, a retry does not redo what has landed and was since undone on purpose.
#[tokio::test]
async fn a_retry_after_a_crash_does_nothing_twice() {
    let start = Lake::of_iceberg_fixture("position_deletes");
    start.call("create_tag", "tag => 'head'").await.unwrap();
    let rows = |lake: &Lake| View::whole(lake, "").ids("main").to_vec();
    for (procedure, arguments) in [
        #[cfg(feature = "sql")]
        ("delete_from_dataset", format!("delete_where => 'id = 22', {ID}")),
        ("rollback_to", format!("tag => 'kept', {ID}")),
    ] {
        let (clean, mut refused) = (start.copy().sidecar(Script::default()), 0);
        clean.call(procedure, &arguments).await.unwrap();
        let writes = clean.script().writes();
        for number in writes {
            let lake = start.copy();
            let crashing = lake.sidecar(Script { fault: Some((number, Fault::Crash)), ..Script::default() });
            drop(crashing.call(procedure, &arguments).await);
            if rows(&lake) == rows(&start) {
                lake.call(procedure, &arguments).await.unwrap();
                assert_eq!(rows(&lake), rows(&clean.0.lake), "{procedure} at request {number}");
            } else {
                lake.call("rollback_to", "tag => 'head'").await.unwrap();
                assert_eq!(lake.call(procedure, &arguments).await.err().unwrap().reason, "OUTCOME_UNKNOWN");
                assert_eq!(rows(&lake), rows(&start), "{procedure} at request {number}");
                refused += 1;
            }
        }
        assert!(refused > 0);
    }
}
