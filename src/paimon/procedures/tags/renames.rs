//! The holds of renames that are under way or were interrupted. Each attempt has its own, on the old name.

use sha2::{Digest, Sha256};

use crate::{
    Error, Result,
    invocation::Invocation,
    paimon::{
        Table,
        collector::{Hold, Record},
        roots::Root,
    },
};

const PURPOSE: &str = "rename-";

fn purpose(table: &Table, from: &str, to: &str) -> String {
    format!("{PURPOSE}{:.16x}", Sha256::digest(format!("{}/{from}/{to}", table.branch)))
}

pub(crate) async fn hold(table: &Table, old: &Root, to: &str, call: &Invocation) -> Result<Hold> {
    Hold::take(table, &format!("{}-{}", purpose(table, &old.name, to), uuid::Uuid::new_v4()), old, call).await
}

pub(crate) async fn attempts(table: &Table, from: &str, to: &str, call: &Invocation) -> Result<Vec<Record>> {
    Record::holds(table, &purpose(table, from, to), call).await
}

/// Fails while a rename may yet delete whatever has this tag's name.
pub(crate) async fn check_settled(table: &Table, tag: &Root, call: &Invocation) -> Result<()> {
    let frees = |hold: &Record| hold.is_running(call) && hold.roots.iter().any(|old| old.location == tag.location);
    match Record::holds(table, PURPOSE, call).await?.into_iter().find(frees) {
        Some(hold) => Err(Error::conflict(format!(
            "another call is renaming {tag} ({}); if that call was interrupted, wait ten minutes",
            hold.location
        ))),
        None => Ok(()),
    }
}
