//! The one place where tables and situations that we cannot serve safely are refused, before any write.

use std::time::Duration;

use super::{MAIN_BRANCH, Table, format::columnar, roots::Root};
use crate::{Error, Result, clock, config::Metastore, error::reason, invocation::Invocation, report::Report};

/// A commit this recent suggests a running writer.
const RECENT: Duration = Duration::from_secs(600);

/// For every procedure.
pub fn check_maintainable(table: &Table) -> Result<()> {
    if table.policy.metastore == Metastore::Rest && table.metastore.is_none() {
        return Err(needs_uri(
            "its catalog's `metastore` is rest, where the server and not the files say what is live",
        ));
    }
    match table.options().get("type").map(str::to_ascii_lowercase).as_deref() {
        None | Some("table" | "materialized-table") => Ok(()),
        Some(other) => {
            Err(Error::unsupported(format!("its option `type` is {other}, and such a table has no snapshots")))
        }
    }
}

/// For procedures that write a snapshot.
pub fn check_commit(table: &Table) -> Result<()> {
    if table.metastore.is_none() {
        if table.policy.metastore != Metastore::Filesystem {
            let metastore = table.policy.metastore.name();
            return Err(needs_uri(&format!(
                "its catalog's `metastore` is {metastore}, and a commit must hold that lock"
            )));
        }
        if table.options().is_on("metastore.partitioned-table")? {
            return Err(needs_uri(
                "its option `metastore.partitioned-table` is true, so the metastore must hear of a commit",
            ));
        }
    }
    if table.options().is_on("chain-table.enabled")? {
        return Err(needs_java(
            "its option `chain-table.enabled` is true, so a commit has effects beyond its own files",
        ));
    }
    refuse_callbacks(table, "commit")?;
    check_tag_partitions(table)
}

/// For procedures that write a snapshot, with its manifests in Avro. Paimon 2.1 ignores the option, so the files decide.
pub(super) async fn check_manifest_format(table: &Table) -> Result<()> {
    if table.options().get("manifest.format").is_none_or(|format| format.eq_ignore_ascii_case("avro")) {
        return Ok(());
    }
    let Some(latest) = table.latest().await? else { return Err(needs_columnar_manifests()) };
    let list = table.manifest_location(&latest.snapshot.delta_manifest_list)?;
    match table.storage.read_start(&list, 4).await? {
        Some((start, _)) if columnar::is_columnar(&start) => Err(needs_columnar_manifests()),
        _ => Ok(()),
    }
}

pub(super) fn needs_columnar_manifests() -> Error {
    needs_java("its manifests are ORC or Parquet (`manifest.format`), and Lakeside commits only with Avro manifests")
}

/// For `purge_files`, which drops every branch but main.
pub(super) fn check_purge(table: &Table) -> Result<()> {
    match table.default_branch() {
        MAIN_BRANCH => Ok(()),
        branch => Err(Error::unsupported(format!(
            "its option `branch` names {branch}, which purge_files would drop; reset that option first"
        ))),
    }
}

/// For procedures that make or delete tags as Paimon's tag procedures do.
pub fn check_tag_change(table: &Table) -> Result<()> {
    refuse_callbacks(table, "tag")?;
    check_tag_partitions(table)
}

fn is_set(table: &Table, key: &str) -> bool {
    table.options().get(key).is_some_and(|value| !value.trim().is_empty())
}

fn refuse_callbacks(table: &Table, event: &str) -> Result<()> {
    match is_set(table, &format!("{event}.callbacks")) {
        true => Err(needs_java(&format!(
            "its option `{event}.callbacks` names Java classes that must hear of each {event}"
        ))),
        false => Ok(()),
    }
}

fn check_tag_partitions(table: &Table) -> Result<()> {
    // A server that keeps the history hears of tags only from Java.
    let is_kept_in_step = table.metastore.is_some() && table.served_history().is_none();
    match is_set(table, "metastore.tag-to-partition") && !is_kept_in_step {
        true => Err(needs_uri(
            "its option `metastore.tag-to-partition` names partitions that a Hive metastore must hear of",
        )),
        false => Ok(()),
    }
}

fn needs_uri(why: &str) -> Error {
    needs_java(why).advise("Or give the catalog its `metastore` and `uri`")
}

fn needs_java(why: &str) -> Error {
    Error::precondition(
        reason::NEEDS_JAVA,
        format!("{why}; run this procedure with Paimon's own Flink or Spark connector"),
    )
}

/// Warns of a writer that may be running, or refuses if the catalog has a quiet period. `risk` says what could happen.
pub fn check_quiet(
    table: &Table,
    latest: Option<&Root>,
    risk: &str,
    call: &Invocation,
    report: &mut Report,
) -> Result<()> {
    let Some(latest) = latest else { return Ok(()) };
    let age = call.now().saturating_sub(latest.snapshot.time_millis).max(0);
    let written = format!("the table was written {} s ago", age / 1000);
    match table.policy.quiet_period {
        Some(quiet) if age < clock::millis(quiet) && !call.context.accept_live_writer => Err(Error::precondition(
            reason::LIVE_WRITER,
            format!(
                "{written}, within the catalog's quiet period of {} s, and {risk}; \
                 stop the writer and wait, or pass accept_live_writer => true",
                quiet.as_secs()
            ),
        )),
        quiet if age < clock::millis(RECENT.max(quiet.unwrap_or_default())) => {
            report.warn(format!("{written}, so a writer may be running, and {risk}"));
            Ok(())
        }
        _ => Ok(()),
    }
}
