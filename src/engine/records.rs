//! What a table remembers of calls that had a request id: one small file each, under `_lakeside/requests/`.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Error, Result,
    clock::DAY_MILLIS,
    error::reason,
    journal::Journal,
    storage::{Creation, FileInfo, Location, Storage},
};

const MAX_RECORDS: usize = 500;
const LIFETIME_MILLIS: i64 = 7 * DAY_MILLIS;

/// Enough of a table's state to tell whether anything was committed since.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Head {
    Empty,
    /// Paimon's latest snapshot. Ids are reused after a rollback, so its time counts too.
    Snapshot {
        id: i64,
        time_millis: i64,
    },
    /// Iceberg's current metadata file.
    MetadataFile(String),
}

impl Head {
    /// A rollback that stopped midway leaves an older snapshot as the latest, which is no commit.
    pub(crate) fn has_no_commit_since(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Snapshot { id, time_millis }, Self::Snapshot { id: then_id, time_millis: then }) if id < then_id => {
                time_millis <= then
            }
            _ => self == earlier,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub request_id: String,
    pub procedure: String,
    /// A digest of the procedure's name and arguments.
    pub fingerprint: String,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum State {
    Started {
        head: Head,
    },
    Finished {
        /// A `CallReply` in protobuf's JSON form.
        reply: Value,
    },
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

/// The place of one request id's record.
pub(crate) struct RecordFile {
    storage: Storage,
    journal: Journal,
    file: Location,
}

impl RecordFile {
    /// The id may be any text, so the file is named by its digest.
    pub(crate) fn new(storage: &Storage, table: &Location, request_id: &str) -> Result<Self> {
        let journal = Journal::new(storage, table, "requests")?;
        Ok(Self { storage: storage.clone(), file: journal.file(&digest(request_id))?, journal })
    }

    pub(crate) async fn read(&self) -> Result<Option<Record>> {
        let unreadable = |why: Error| {
            Error::precondition(reason::UNREADABLE_RECORD, format!("cannot tell what this request id did: {why}"))
                .advise("Look at the table, then send the call with a new request id")
        };
        self.journal.read(&self.file).await?.map(|entry| entry.body.map_err(unreadable)).transpose()
    }

    pub(crate) async fn create(&self, record: &Record) -> Result<Creation> {
        self.journal.create(&self.file, record).await
    }

    pub(crate) async fn replace(&self, record: &Record) -> Result<()> {
        self.journal.write(&self.file, record).await
    }

    pub(crate) async fn remove(&self) -> Result<()> {
        self.storage.delete(&self.file).await
    }

    /// Removes the table's other records that are too old or too many.
    pub(crate) async fn prune_others(&self, now: i64) -> Result<()> {
        let mut others = self.journal.files("").await?;
        others.retain(|file| file.location != self.file && is_record(file.location.name()));
        self.storage.delete_all(surplus(others, now), &Default::default()).await.complete()
    }
}

fn is_record(name: &str) -> bool {
    name.strip_suffix(".json").is_some_and(|stem| stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn surplus(mut others: Vec<FileInfo>, now: i64) -> Vec<Location> {
    others.sort_by_key(|file| std::cmp::Reverse(file.modified));
    let young = others.partition_point(|file| now.saturating_sub(file.modified) <= LIFETIME_MILLIS);
    others.into_iter().skip(young.min(MAX_RECORDS - 1)).map(|file| file.location).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_snapshot_id_is_a_commit() {
        let head = |id, time_millis| Head::Snapshot { id, time_millis };
        let then = head(10, 1000);
        assert!(head(10, 1000).has_no_commit_since(&then) && head(7, 700).has_no_commit_since(&then));
        for moved in [head(11, 1100), head(11, 1000), head(10, 2000), head(7, 2000), Head::Empty] {
            assert!(!moved.has_no_commit_since(&then), "{moved:?}");
        }
    }
}
