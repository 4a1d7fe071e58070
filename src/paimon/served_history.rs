//! We judge what is live by the files. Under a server that keeps the history, they must first be shown to hold all of it.

use std::time::Duration;

use super::{MAIN_BRANCH, Table, metastore::ServedHistory, roots::RootKind, table::newest_schema};
use crate::{Error, Result, error::reason};

const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

/// A purge drops every branch, so it passes over those that the files lack: an interrupted one leaves them so.
pub(super) async fn check_files(table: &Table, is_purge: bool) -> Result<()> {
    let Some(server) = table.served_history() else { return Ok(()) };
    let mut attempt = 0;
    // A writer may be between the server and the files.
    while let Some(difference) = difference(table, server, is_purge).await? {
        attempt += 1;
        if attempt == ATTEMPTS {
            let message = format!("the catalog's server and the table's files disagree: {difference}");
            return Err(Error::precondition(reason::NEEDS_JAVA, message)
                .advise("Commit to that branch, or maintain the table through the server or Paimon's own connector"));
        }
        tokio::time::sleep(PAUSE * attempt).await;
    }
    Ok(())
}

async fn difference(table: &Table, server: &dyn ServedHistory, is_purge: bool) -> Result<Option<String>> {
    let (schema, _) = server.schema();
    if newest_schema(&table.storage, &table.location).await?.is_none_or(|newest| newest.id < schema) {
        return Ok(Some(format!("only the server has schema {schema}")));
    }
    let served = if is_purge { Vec::new() } else { server.branches().await? };
    let branches = table.branches().await?;
    if let Some(branch) = served.iter().find(|branch| !branches.iter().any(|name| **name == ***branch)) {
        return Ok(Some(format!("only the server has branch {branch}")));
    }
    for branch in served.iter().map(String::as_str).filter(|branch| *branch != MAIN_BRANCH).chain([MAIN_BRANCH]) {
        let table = Table { branch: branch.into(), ..table.clone() };
        let (tags, files) = (server.tags(branch).await?, table.tag_files(branch).await?);
        if let Some(tag) = tags.iter().find(|tag| !files.iter().any(|(name, _)| name == *tag)) {
            return Ok(Some(format!("only the server has tag {tag} of branch {branch}")));
        }
        if !has_same_head(&table, server).await? {
            return Ok(Some(format!("they have different latest snapshots of branch {branch}")));
        }
    }
    Ok(None)
}

async fn has_same_head(table: &Table, server: &dyn ServedHistory) -> Result<bool> {
    let before = server.latest(&table.branch).await?;
    let series = table.series(&table.branch, RootKind::Snapshot).await?;
    let Some(before) = before else { return Ok(series.latest().is_none()) };
    let stored = table.load(&series, |id| id == before.id).await?;
    if !stored.iter().any(|root| root.snapshot.is_same_commit(&before)) {
        return Ok(false);
    }
    // Files beyond it are later commits only if the server has them too.
    Ok(series.latest() == Some(before.id)
        || server.latest(&table.branch).await?.map(|after| after.id) >= series.latest())
}
