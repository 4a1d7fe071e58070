//! `clear_consumers`: deletes the positions of streaming readers, as Java's procedure does, so that the snapshots
//! which they kept can expire. It deletes nothing else, and is safe to repeat.

use std::sync::Arc;

use regex_lite::Regex;

use super::arguments::given;
use crate::{
    Error, Result,
    api::ClearConsumersRequest,
    clock,
    invocation::Invocation,
    paimon::Table,
    report::{FileKind, FileRow, Report},
    storage::FileInfo,
    sweep::delete_reported,
};

/// Both engines accept these, and mean different things by them.
const UNLIKE_JAVA: [&str; 5] = [r"\<", r"\>", r"\b{", r"\v", "[:"];

pub(crate) async fn run(table: Table, request: &ClearConsumersRequest, call: &Invocation) -> Result<Report> {
    let pattern = |name, argument| given(argument).map(whole_match).transpose().map_err(|error| error.at(name));
    let including = pattern("including_consumers", &request.including_consumers)?;
    let excluding = pattern("excluding_consumers", &request.excluding_consumers)?;
    let idle_for = given(&request.idle_for).map(clock::parse_duration).transpose();
    let idle_for = idle_for.map_err(|error| error.at("idle_for"))?;
    let cutoff = idle_for.map(|idle| call.now().saturating_sub(clock::millis(idle)));

    let latest = table.snapshots().await?.latest();
    call.check_latest(latest)?;
    let mut consumers = consumer_files(&table).await?;
    consumers.retain(|(id, file)| {
        including.as_ref().is_none_or(|pattern| pattern.is_match(id))
            && !excluding.as_ref().is_some_and(|pattern| pattern.is_match(id))
            && cutoff.is_none_or(|cutoff| file.modified < cutoff)
    });
    let mut report = Report { snapshot_id: latest, ..Report::default() };
    report.set_result("Success");
    remove(&table, consumers, call, &mut report).await?;
    Ok(report)
}

fn whole_match(pattern: &str) -> Result<Regex> {
    let unusable = |why: &dyn std::fmt::Display| Error::invalid(format!("cannot use the pattern {pattern:?}: {why}"));
    if let Some(part) = UNLIKE_JAVA.iter().find(|part| pattern.contains(**part)) {
        return Err(unusable(&format!("`{part}` is not supported")));
    }
    // Alone first, or `a)|(b` would pass by closing our group.
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z"))).map_err(|error| unusable(&error))
}

/// The consumers of the table's own branch by id, unread.
pub(super) async fn consumer_files(table: &Table) -> Result<Vec<(String, FileInfo)>> {
    let listed = table.storage.list(&table.branch_directory(&table.branch)?.join("consumer")?).await?;
    let files = listed.files.into_iter().filter(|file| !file.is_marker(&listed.directories));
    let named = |file: FileInfo| Some((file.location.name().strip_prefix("consumer-")?.to_owned(), file));
    let mut consumers: Vec<_> = files.filter_map(named).collect();
    consumers.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(consumers)
}

/// All that is needed to put the consumer back with `reset_consumer`.
pub(super) async fn describe(table: &Table, id: &str, file: &FileInfo, call: &Invocation) -> Result<String> {
    let json = table.storage.read(&file.location).await?.unwrap_or_default();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
    let position = json.get("nextSnapshot").map_or("an unreadable position".to_owned(), |id| format!("snapshot {id}"));
    Ok(format!("consumer {id} was at {position}, since {}", clock::describe(file.modified, &call.zone)))
}

pub(super) async fn remove(
    table: &Table,
    consumers: Vec<(String, FileInfo)>,
    call: &Invocation,
    report: &mut Report,
) -> Result<()> {
    let mut rows = Vec::new();
    for (id, file) in &consumers {
        let reason = describe(table, id, file, call).await?;
        report.detail("deleted", &reason);
        rows.push(FileRow { path: file.location.to_string(), kind: FileKind::Consumer, size_bytes: file.size, reason });
    }
    if !call.dry_run {
        let files = consumers.into_iter().map(|(_, file)| (file.location, FileKind::Consumer, file.size)).collect();
        delete_reported(&table.storage, files, &call.control).await?;
    }
    report.add_deleted(Arc::new(rows));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_ids_only() {
        let pattern = whole_match("a|job-\\d").unwrap();
        assert!(pattern.is_match("a") && pattern.is_match("job-1"));
        assert!(!pattern.is_match("ab") && !pattern.is_match("job-12") && !pattern.is_match("my-job-1"));
    }

    #[test]
    fn what_java_would_read_differently_is_refused() {
        for pattern in ["a)|(b", "(?!keep).*", r"\Qa.b\E", r"\<a", "[[:alpha:]]+", "[a-z&&[^k]]+", "*"] {
            assert!(whole_match(pattern).is_err(), "{pattern}");
        }
    }
}
