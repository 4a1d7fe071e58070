//! Work under way, as other Lakesides see it in `<table>/_lakeside/pending/`.
//!
//! A collection records its outgoing roots and then looks for holds on them. A holder writes its hold and then looks
//! for records. So of two that want the same root, at least one sees the other.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Error, Result, clock,
    invocation::Invocation,
    journal::{Entry, Journal},
    paimon::{
        Table,
        records::SavedRoot,
        roots::{Root, stale_plan},
    },
    storage::{FileInfo, Location},
};

const KIND: &str = "pending";
const COLLECTION: &str = "collect-";
const HOLD: &str = "hold-";
/// After this long we take the owner for dead, and its claim on a published root lapses.
const CLAIM_MILLIS: i64 = 10 * 60 * 1000;

#[derive(Serialize, Deserialize)]
struct Body {
    created_millis: i64,
    roots: Vec<SavedRoot>,
}

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub location: Location,
    pub created: i64,
    pub roots: Vec<Root>,
}

/// A record that is damaged or of a newer version.
struct Unreadable {
    file: FileInfo,
    error: Error,
}

/// Such a record may claim anything, and only its file tells its age.
fn check_lapsed(unreadable: &[Unreadable], call: &Invocation) -> Result<()> {
    let Some(newest) = unreadable.iter().max_by_key(|record| record.file.modified) else { return Ok(()) };
    let lapses = newest.file.modified.saturating_add(CLAIM_MILLIS);
    if lapses <= call.now() {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "another call may be using the table: {}. Its claim lapses at {}; send the call again then",
        newest.error,
        clock::describe(lapses, &call.zone)
    )))
}

impl Record {
    async fn write(table: &Table, name: &str, roots: &[Root], call: &Invocation) -> Result<Location> {
        let journal = Journal::new(&table.storage, &table.location, KIND)?;
        let body = Body { created_millis: call.now(), roots: roots.iter().map(SavedRoot::of).collect() };
        let location = journal.file(name)?;
        journal.write(&location, &body).await?;
        Ok(location)
    }

    fn restore(table: &Table, location: &Location, body: Body) -> Result<Self> {
        let roots = body.roots.iter().map(|root| root.restore(table).map_err(|error| error.at(location)));
        Ok(Self { location: location.clone(), created: body.created_millis, roots: roots.collect::<Result<_>>()? })
    }

    async fn read_all(table: &Table, prefix: &str) -> Result<(Vec<Self>, Vec<Unreadable>)> {
        let (mut records, mut unreadable) = (Vec::new(), Vec::new());
        let journal = Journal::new(&table.storage, &table.location, KIND)?;
        for Entry { file, body } in journal.list::<Body>(prefix).await? {
            match body.and_then(|body| Self::restore(table, &file.location, body)) {
                Ok(record) => records.push(record),
                Err(error) => unreadable.push(Unreadable { file, error }),
            }
        }
        Ok((records, unreadable))
    }

    pub(crate) fn is_running(&self, call: &Invocation) -> bool {
        call.now().saturating_sub(self.created) < CLAIM_MILLIS
    }

    /// The holds whose purpose starts so, lapsed or not.
    pub(crate) async fn holds(table: &Table, purpose: &str, call: &Invocation) -> Result<Vec<Self>> {
        let (records, unreadable) = Self::read_all(table, &format!("{HOLD}{purpose}")).await?;
        check_lapsed(&unreadable, call).map(|()| records)
    }

    /// The first of `roots` that a running call of this kind has claimed.
    async fn claimed<'a>(
        table: &Table,
        prefix: &str,
        roots: &'a [Root],
        call: &Invocation,
    ) -> Result<Option<(&'a Root, Location)>> {
        let (records, unreadable) = Self::read_all(table, prefix).await?;
        check_lapsed(&unreadable, call)?;
        let (records, lapsed): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.is_running(call));
        // A lapsed collection still has files to delete. A lapsed hold is only litter.
        for record in lapsed.iter().filter(|_| prefix == HOLD) {
            table.storage.delete(&record.location).await?;
        }
        let claim = |record: Self| {
            roots.iter().find(|root| record.roots.iter().any(|other| other.is_same(root))).zip(Some(record.location))
        };
        Ok(records.into_iter().find_map(claim))
    }

    pub(super) async fn of_collection(table: &Table, going: &[Root], call: &Invocation) -> Result<Location> {
        Self::write(table, &format!("{COLLECTION}{}", uuid::Uuid::new_v4()), going, call).await
    }

    /// With a warning for each that cannot be understood.
    pub(super) async fn collections(table: &Table) -> Result<(Vec<Self>, Vec<String>)> {
        let (records, unreadable) = Self::read_all(table, COLLECTION).await?;
        let warning = |record: &Unreadable| format!("an interrupted call cannot be finished: {}", record.error);
        Ok((records, unreadable.iter().map(warning).collect()))
    }
}

/// Fails while a hold that cannot be understood has not lapsed. It writes nothing, so a dry run asks too.
pub(crate) async fn check_holds_readable(table: &Table, call: &Invocation) -> Result<()> {
    check_lapsed(&Record::read_all(table, HOLD).await?.1, call)
}

pub(super) async fn check_not_held(table: &Table, going: &[Root], call: &Invocation) -> Result<()> {
    match Record::claimed(table, HOLD, going, call).await? {
        Some((root, hold)) => Err(stale_plan(format!(
            "another call is using {root} ({hold}); if that call was interrupted, repeat it or wait ten minutes"
        ))),
        None => Ok(()),
    }
}

/// Keeps other Lakesides from collecting a root while a call builds on it.
#[must_use]
pub struct Hold(Location);

impl Hold {
    /// The purpose and the root name the hold's file, so that repeating an interrupted call clears its hold and no other.
    pub async fn take(table: &Table, purpose: &str, root: &Root, call: &Invocation) -> Result<Self> {
        let roots = std::slice::from_ref(root);
        let path = root.location.relative_to(&table.location).unwrap_or_default();
        let name = format!("{HOLD}{purpose}-{:.16x}", Sha256::digest(path));
        let hold = Self(Record::write(table, &name, roots, call).await?);
        let secured = async {
            if let Some((_, record)) = Record::claimed(table, COLLECTION, roots, call).await? {
                return Err(stale_plan(format!(
                    "another call is removing {root} ({record}); if that call was interrupted, wait ten minutes"
                )));
            }
            match table.is_published(root).await? {
                true => Ok(()),
                false => Err(stale_plan(format!("{root} was removed meanwhile"))),
            }
        };
        match secured.await {
            Ok(()) => Ok(hold),
            Err(error) => hold.release(table, Err(error)).await,
        }
    }

    pub(crate) fn is(&self, record: &Record) -> bool {
        self.0 == record.location
    }

    /// Lets go and passes on the outcome of the work. A hold that cannot be removed lapses by itself.
    pub async fn release<T>(self, table: &Table, outcome: Result<T, Error>) -> Result<T> {
        if let Err(error) = table.storage.delete(&self.0).await {
            tracing::warn!(%error, "a hold stays until it lapses");
        }
        outcome
    }
}
