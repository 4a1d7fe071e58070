//! The cases of each Iceberg procedure, on a Hadoop catalog.

use std::collections::{BTreeMap, BTreeSet};

use lakeside::{api::Procedure, with_procedures};
use serde_json::Value;

use super::{Case, Struck, a_test_for_each, is_refused, kind_of, needs_no_case};
use crate::simulation::{
    iceberg_oracle::{View, current_version, hinted_version, version_file},
    lake::{Lake, paths},
    store::Fault,
};

/// A table's state, without the names and ids that each run draws afresh.
#[derive(Debug, PartialEq)]
struct Shape {
    /// The current version, and the one that the hint names.
    versions: [u32; 2],
    rows_by_ref: BTreeMap<String, Vec<i32>>,
    /// The start's snapshots by id, and the rows of the others.
    snapshots: BTreeSet<(Option<i64>, Vec<i32>)>,
    /// The files that it needs: those of the start by name, and the others by kind.
    files: Vec<String>,
}

impl Shape {
    fn of(lake: &Lake, start: &View, context: &str) -> Self {
        let view = View::whole(lake, context);
        let file = |path: &String| if start.needs.contains(path) { path.clone() } else { kind_of(path) };
        let mut files: Vec<_> = view.needs.iter().map(file).collect();
        files.sort();
        let known = |id: &i64| start.snapshots.contains_key(id).then_some(*id);
        Self {
            versions: [current_version(lake), hinted_version(lake)],
            rows_by_ref: view.refs.keys().map(|name| (name.clone(), view.ids(name).to_vec())).collect(),
            snapshots: view.snapshots.iter().map(|(id, snapshot)| (known(id), snapshot.ids.clone())).collect(),
            files,
        }
    }
}

fn orphans(lake: &Lake) -> BTreeSet<String> {
    &lake.files() - &View::whole(lake, "").needs
}

/// After each fault the table is whole, and as it was or as it should be. The call, repeated, ends as a clean one
/// does, but for orphans of the first attempt, which are exactly what `remove_orphan_files` takes. Returns the clean end.
async fn survives_every_fault(start: &Lake, procedure: &str, arguments: &str) -> View {
    let (case, first) = (Case { start, procedure, arguments }, View::whole(start, "at the start"));
    let (clean, clean_report) = case.clean().await;
    let [before, after] = [start, &clean].map(|lake| Shape::of(lake, &first, "without a fault"));
    assert_eq!(orphans(&clean), [].into());
    assert_ne!(clean.files(), start.files());

    let mut stopped = 0;
    for script in case.scripts().await.into_iter().chain(case.cancels().await) {
        let Struck { lake, fault, context, outcome, open_uploads } = case.strike(script).await;
        let now = Shape::of(&lake, &first, &context);
        let is_as = |other: &Shape| (&now.rows_by_ref, &now.snapshots) == (&other.rows_by_ref, &other.snapshots);
        assert!(is_as(&after) || (is_as(&before) && outcome.is_err()), "{context}: {now:?}");
        stopped += usize::from(fault == Fault::Cancel && outcome.is_err());

        // With storage back, and sure that its commit has not landed, a call takes away what it wrote.
        let can_tidy = matches!(fault, Fault::Before | Fault::After | Fault::Cancel);
        let is_in_doubt = outcome.as_ref().is_err_and(|error| error.reason == "COMMIT_UNKNOWN");
        let written = &orphans(&lake) - &start.files();
        assert!(!can_tidy || is_in_doubt || written.is_empty(), "{context}: {written:?} stay");
        assert!(!can_tidy || open_uploads == 0, "{context}: an upload stays open");
        if let Ok(report) = &outcome {
            assert_eq!(report.deleted, clean_report.deleted, "{context}");
            let counted = if report.deleted.files() > 0 { paths(report) } else { [].into() };
            assert!(counted.is_disjoint(&lake.files()), "{context}: a file that stays was counted");
        }

        let has_id = arguments.contains("request_id");
        if !(has_id && outcome.is_ok())
            && let Err(error) = case.repeat(&lake).await
        {
            let done_already = [
                "TAG_EXISTS",
                "TAG_NOT_FOUND",
                "SNAPSHOT_NOT_FOUND",
                "OUTCOME_UNKNOWN",
                "BRANCH_EXISTS",
                "BRANCH_NOT_FOUND",
                "ALREADY_PICKED",
            ];
            assert!(is_as(&after) && done_already.contains(&error.reason), "{context}: {error}");
        }
        let left = orphans(&lake);
        let is_dropped_version = |file: &String| file.ends_with(".metadata.json");
        let foreign: Vec<_> = left.difference(&written).filter(|file| !is_dropped_version(file)).collect();
        assert!(foreign.is_empty(), "{context}: {foreign:?} leaked");
        assert_eq!(lake.files_in("_lakeside/expiring"), [].into(), "{context}");
        // A request id can answer before the procedure is reached, and then the next call catches up.
        if !has_id {
            assert_eq!(Shape::of(&lake, &first, &context), after, "{context}");
        }
        if has_id || !left.is_empty() {
            assert_eq!(paths(&lake.call("remove_orphan_files", "").await.unwrap()), left, "{context}");
            assert_eq!((&Shape::of(&lake, &first, &context), orphans(&lake)), (&after, [].into()), "{context}");
        }
    }
    assert!(stopped > 0, "no cancel stopped {procedure}");
    case.reports_refused_deletes().await;
    View::whole(&clean, "without a fault")
}

fn metadata(lake: &Lake) -> Value {
    lake.json(&version_file(current_version(lake)))
}

with_procedures!(a_test_for_each);

async fn cases(procedure: &str, request: fn(String) -> Procedure) {
    let from = async |start: &Lake, arguments: &str| Box::pin(survives_every_fault(start, procedure, arguments)).await;
    let on = async |fixture, arguments: &str| from(&Lake::of_iceberg_fixture(fixture), arguments).await;
    let lake = Lake::of_iceberg_fixture("position_deletes");
    let snapshot = |position: usize, key: &str| metadata(&lake)["snapshots"][position][key].clone();
    match procedure {
        "expire_snapshots" => {
            assert_eq!(on("deletion_vectors", "retain_max => 1").await.snapshots.len(), 3);
            let first = format!("snapshot_ids => '{}', request_id => 'once'", snapshot(0, "snapshot-id"));
            assert_eq!(from(&lake, &first).await.snapshots.len(), 5);
        }
        "remove_orphan_files" => {
            for orphan in ["data/p=a/lost.parquet", "metadata/lost-m0.avro", "metadata/snap-1-lost.avro"] {
                lake.write(orphan, "x");
            }
            from(&lake, "").await;
        }
        "rollback_to" => {
            assert_eq!(on("copy_on_write", "tag => 'kept'").await.ids("main"), Vec::from_iter(11..=18));
            let first = format!("snapshot_id => {}, request_id => 'once'", snapshot(0, "snapshot-id"));
            assert_eq!(from(&lake, &first).await.ids("main"), [1, 2]);
        }
        "rollback_to_timestamp" => {
            assert_eq!(from(&lake, &format!("timestamp => {}", snapshot(0, "timestamp-ms"))).await.ids("main"), [1, 2]);
        }
        "create_tag" => assert_eq!(on("copy_on_write", "tag => 'new'").await.ids("new"), Vec::from_iter(22..=28)),
        "replace_tag" => assert_eq!(from(&lake, "tag => 'kept'").await.ids("kept"), Vec::from_iter(22..=28)),
        "delete_tag" => assert!(!from(&lake, "tag => 'kept'").await.refs.contains_key("kept")),
        "maintain" => {
            let mut current = metadata(&lake);
            current["properties"]["history.expire.max-snapshot-age-ms"] = "1".into();
            lake.write(&version_file(current_version(&lake)), current.to_string());
            lake.write("data/p=a/lost.parquet", "x");
            assert_eq!(from(&lake, "orphans => true").await.snapshots.len(), 3);
        }
        #[cfg(feature = "sql")]
        "delete_from_dataset" => row_delete::leaves("copy_on_write", row_delete::SOME, &[23, 24, 26, 27]).await,
        #[cfg(not(feature = "sql"))]
        "delete_from_dataset" => {}
        _ => needs_no_case(&lake, request).await,
    }
}

/// The table loses a file that only its head needs. No fault may cost it another.
async fn repairs_despite_every_fault(start: &Lake, procedure: &str, is_lost: fn(&str) -> bool) {
    let whole = View::whole(start, "at the start");
    let (head, others) = (&whole.snapshots[&whole.refs["main"]], whole.snapshots.iter());
    let others: BTreeSet<_> =
        others.filter(|(id, _)| **id != whole.refs["main"]).flat_map(|(_, one)| &one.files).collect();
    start.remove(head.files.iter().find(|file| is_lost(file) && !others.contains(file)).unwrap());

    let case = Case { start, procedure, arguments: "" };
    let left = async |lake: &Lake| {
        assert!(lake.files().is_superset(&start.files()));
        assert_eq!(current_version(lake), current_version(start) + 1);
        lake.call("expire_snapshots", &format!("snapshot_ids => '{}'", whole.refs["main"])).await.unwrap();
        View::whole(lake, "after the broken snapshot has expired").ids("main").to_vec()
    };
    let expected = left(&case.clean().await.0).await;
    assert_ne!(expected, head.ids);
    for script in case.scripts().await {
        let Struck { lake, context, .. } = case.strike(script).await;
        case.repeat(&lake).await.unwrap();
        assert_eq!(left(&lake).await, expected, "{context}");
    }
}

/// An erasure is several commits. After any fault every other row is there, and a second run leaves no key.
async fn erases_despite_every_fault(start: &Lake) {
    let arguments = "key_column => 'id', keys => '22', is_final => true, accept_live_writer => true";
    let (case, first) = (Case { start, procedure: "erase", arguments }, View::whole(start, "at the start"));
    assert!(first.ids("main").contains(&22));
    let others = |view: &View| -> Vec<Vec<i32>> {
        first.refs.keys().map(|name| view.ids(name).iter().copied().filter(|id| *id != 22).collect()).collect()
    };
    for script in case.scripts().await {
        let Struck { lake, context, outcome, .. } = case.strike(script).await;
        assert_eq!(others(&View::whole(&lake, &context)), others(&first), "{context}");
        if outcome.is_err() {
            case.repeat(&lake).await.unwrap_or_else(|error| panic!("{context}: {error}"));
        }
        let end = View::whole(&lake, &context);
        assert_eq!(others(&end), others(&first), "{context}");
        assert!(end.snapshots.values().all(|snapshot| !snapshot.ids.contains(&22)), "{context}");
        assert!(
            (&first.needs - &end.needs).iter().all(|file| file.ends_with(".json") || !lake.files().contains(file)),
            "{context}"
        );
    }
}

async fn extended_cases(procedure: &str) {
    let from = async |start: &Lake, arguments: &str| Box::pin(survives_every_fault(start, procedure, arguments)).await;
    let lake = Lake::of_iceberg_fixture("position_deletes");
    let first = View::whole(&lake, "at the start");
    match procedure {
        "rewrite_data_files" | "rewrite_manifests" | "rewrite_position_delete_files" | "convert_equality_deletes" => {
            let (fixture, arguments) = match procedure {
                "rewrite_data_files" => ("deletion_vectors", "options => 'delete-file-threshold=1'"),
                "rewrite_position_delete_files" => (
                    "position_deletes",
                    "options => 'min-file-size-bytes=0,target-file-size-bytes=5,max-file-size-bytes=9'",
                ),
                _ => ("upserts", ""),
            };
            let start = Lake::of_iceberg_fixture(fixture);
            if procedure == "rewrite_position_delete_files" {
                let mut upgraded = metadata(&start);
                (upgraded["format-version"], upgraded["next-row-id"]) = (3.into(), 0.into());
                start.write(&version_file(current_version(&start)), upgraded.to_string());
            }
            assert_eq!(from(&start, arguments).await.ids("main"), View::whole(&start, "at the start").ids("main"));
        }
        "remove_unexisting_files" => {
            repairs_despite_every_fault(&lake, procedure, |path| path.starts_with("data/")).await
        }
        "remove_unexisting_manifests" => {
            repairs_despite_every_fault(&lake, procedure, |path| path.ends_with("-m0.avro")).await
        }
        "create_branch" => assert_eq!(from(&lake, "branch => 'b', tag => 'kept'").await.ids("b"), first.ids("kept")),
        "delete_branch" => assert!(!from(&lake, "branch => 'side'").await.refs.contains_key("side")),
        "fast_forward" => {
            lake.call("rollback_to", "tag => 'kept'").await.unwrap();
            assert_eq!(from(&lake, "branch => 'side'").await.ids("main"), first.ids("side"));
        }
        "set_current_snapshot" => assert_eq!(from(&lake, "ref => 'side'").await.ids("main"), first.ids("side")),
        "cherrypick_snapshot" => {
            let end = from(&lake, &format!("snapshot_id => {}", first.refs["side"])).await;
            assert!(end.ids("main").len() > first.ids("main").len());
        }
        "erase" => Box::pin(erases_despite_every_fault(&lake)).await,
        "repair_earliest_snapshot" => is_refused(&lake, procedure, "snapshot_id => 1").await,
        "drop_partition" => is_refused(&lake, procedure, "partitions => 'p=a'").await,
        "rename_branch" => is_refused(&lake, procedure, "from_branch => 'side', to_branch => 'b'").await,
        _ => is_refused(&lake, procedure, "").await,
    }
}

#[cfg(feature = "sql")]
mod row_delete {
    use super::*;
    use crate::simulation::store::Script;

    /// A row of a file that has lost one before, a row of another, and all that a third has.
    pub const SOME: &str = "delete_where => 'id IN (22, 25, 28)'";

    pub async fn leaves(fixture: &'static str, arguments: &str, ids: &[i32]) {
        let start = Lake::of_iceberg_fixture(fixture);
        assert_eq!(Box::pin(survives_every_fault(&start, "delete_from_dataset", arguments)).await.ids("main"), ids);
    }

    #[tokio::test]
    async fn position_deletes() {
        leaves("position_deletes", SOME, &[23, 24, 26, 27]).await;
    }

    #[tokio::test]
    async fn deletion_vectors() {
        leaves("deletion_vectors", SOME, &[23, 24, 26, 27]).await;
    }

    #[tokio::test]
    async fn whole_files_under_a_request_id() {
        leaves("position_deletes", "delete_where => 'p = ''a''', request_id => 'once'", &[25, 26, 27, 28]).await;
    }

    #[tokio::test]
    async fn erasing_from_upserts() {
        leaves("upserts", "delete_where => 'id = 1', erase => true", &[2, 3, 4]).await;
    }

    #[tokio::test]
    async fn with_a_subquery() {
        let filter = "delete_where => 'id - 10 IN (SELECT id FROM side WHERE id > 15)'";
        let arguments = format!("{filter}, inputs => 'side=test.deletion_vectors$branch_side'");
        leaves("deletion_vectors", &arguments, &[22, 23, 24, 25]).await;
    }

    #[tokio::test]
    async fn a_copy_that_is_uploaded_in_parts() {
        let (arguments, sidecar) =
            ("delete_where => 'id = 5'", Lake::of_iceberg_fixture("wide").sidecar(Script::default()));
        sidecar.call("delete_from_dataset", arguments).await.unwrap();
        assert_eq!(sidecar.script().uploads_begun, 1);
        leaves("wide", arguments, &[1, 2, 3, 4, 6, 7, 8, 9]).await;
    }
}
