//! What to say of a name that we do not know. Spark's names, for Iceberg and for Paimon, are answered by meaning.

use crate::error::did_you_mean;

const PROCEDURES: [(&str, &str); 3] =
    [("rollback", "rollback_to"), ("rollback_to_snapshot", "rollback_to"), ("remove_orphans", "remove_orphan_files")];

const COMPACTIONS: [&str; 6] = [
    "compact",
    "compact_database",
    "compact_manifest",
    "rewrite_data_files",
    "rewrite_manifests",
    "rewrite_position_delete_files",
];

/// Each holds for the procedures that have our argument.
const ARGUMENTS: [(&str, &str); 6] = [
    ("retain_last", "retain_min"),
    ("snapshot", "snapshot_id"),
    ("tag_name", "tag"),
    ("ref", "tag"),
    ("version", "snapshot_id"),
    ("version", "tag"),
];

/// They change only how fast Spark works.
const TUNING: [&str; 3] = ["max_concurrent_deletes", "stream_results", "prefix_listing"];

const NOT_SUPPORTED: [&str; 5] =
    ["clean_expired_metadata", "file_list_view", "equal_schemes", "equal_authorities", "prefix_mismatch_mode"];

fn is_same(typed: &str, name: &str) -> bool {
    typed.replace('_', "").eq_ignore_ascii_case(&name.replace('_', ""))
}

fn by_meaning(typed: &str, meanings: &[(&str, &str)], known: &[&str]) -> Option<String> {
    let fitting = meanings.iter().filter(|(theirs, ours)| is_same(typed, theirs) && known.contains(ours));
    let ours: Vec<_> = fitting.map(|(_, ours)| format!("`{ours}`")).collect();
    (!ours.is_empty()).then(|| format!("; did you mean {}? That is its name here", ours.join(" or ")))
}

/// Like [`did_you_mean`], for a procedure.
pub(crate) fn for_procedure(typed: &str, known: &[&str]) -> String {
    if COMPACTIONS.iter().any(|name| is_same(typed, name)) {
        return "; Lakeside does not compact, so run it in Spark or Flink".to_owned();
    }
    if is_same(typed, "set_current_snapshot") {
        return "; `rollback_to` does that for an ancestor of the current snapshot".to_owned();
    }
    by_meaning(typed, &PROCEDURES, known).unwrap_or_else(|| did_you_mean(typed, known.iter().copied()))
}

/// Like [`did_you_mean`], for an argument of the procedure that takes those `known`.
pub(super) fn for_argument(typed: &str, known: &[&str]) -> String {
    if TUNING.iter().any(|name| is_same(typed, name)) {
        return "; it changes only how fast Spark works, so leave it out".to_owned();
    }
    if NOT_SUPPORTED.iter().any(|name| is_same(typed, name)) {
        return "; Lakeside has nothing like this argument of Spark's".to_owned();
    }
    by_meaning(typed, &ARGUMENTS, known).unwrap_or_else(|| did_you_mean(typed, known.iter().copied()))
}
