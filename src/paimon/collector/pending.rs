//! Work under way, as other Lakesides see it in `<table>/_lakeside/pending/`.
//!
//! A collection records its dying roots and then looks for holds on them. A holder writes its hold and then looks for
//! records. So of two that want the same root, at least one sees the other.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Error, ErrorKind, Result,
    invocation::Invocation,
    paimon::{
        Table,
        records::SavedRoot,
        roots::{Root, stale_plan},
    },
    storage::Location,
};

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

impl Record {
    async fn write(table: &Table, name: &str, roots: &[Root], call: &Invocation) -> Result<Location> {
        let location = table.record_directory("pending")?.child(&format!("{name}.json"))?;
        table
            .write_record(
                &location,
                &Body { created_millis: call.now(), roots: roots.iter().map(SavedRoot::of).collect() },
            )
            .await?;
        Ok(location)
    }

    async fn read(table: &Table, location: Location) -> Result<Option<Self>> {
        let Some(body) = table.read_record::<Body>(&location).await? else { return Ok(None) };
        let roots = body
            .roots
            .iter()
            .map(|root| root.restore(table))
            .collect::<Result<_>>()
            .map_err(|error| error.at(&location))?;
        Ok(Some(Self { location, created: body.created_millis, roots }))
    }

    /// The records of one kind, and a warning for each that cannot be understood.
    async fn read_all(table: &Table, prefix: &str) -> Result<(Vec<Self>, Vec<String>)> {
        let (mut records, mut warnings) = (Vec::new(), Vec::new());
        for file in table.storage.list(&table.record_directory("pending")?).await?.files {
            if file.location.name().starts_with(prefix) {
                match Self::read(table, file.location).await {
                    Ok(record) => records.extend(record),
                    Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::PermissionDenied) => {
                        return Err(error);
                    }
                    Err(error) => warnings.push(format!("an interrupted call cannot be finished: {error}")),
                }
            }
        }
        Ok((records, warnings))
    }

    /// The first of `roots` that a running call of this kind has claimed.
    async fn claimed<'a>(
        table: &Table,
        prefix: &str,
        roots: &'a [Root],
        call: &Invocation,
    ) -> Result<Option<(&'a Root, Location)>> {
        let (records, _) = Self::read_all(table, prefix).await?;
        let is_running = |record: &Self| call.now().saturating_sub(record.created) < CLAIM_MILLIS;
        let (records, lapsed): (Vec<_>, Vec<_>) = records.into_iter().partition(is_running);
        // A lapsed collection still has files to delete. A lapsed hold is only litter.
        for record in lapsed.iter().filter(|_| prefix == HOLD) {
            table.storage.delete(&record.location).await?;
        }
        let claim = |record: Self| {
            roots.iter().find(|root| record.roots.iter().any(|other| other.is_same(root))).zip(Some(record.location))
        };
        Ok(records.into_iter().find_map(claim))
    }

    pub(super) async fn of_collection(table: &Table, dying: &[Root], call: &Invocation) -> Result<Location> {
        Self::write(table, &format!("{COLLECTION}{}", uuid::Uuid::new_v4()), dying, call).await
    }

    pub(super) async fn collections(table: &Table) -> Result<(Vec<Self>, Vec<String>)> {
        Self::read_all(table, COLLECTION).await
    }
}

pub(super) async fn check_not_held(table: &Table, dying: &[Root], call: &Invocation) -> Result<()> {
    match Record::claimed(table, HOLD, dying, call).await? {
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

    /// Lets go and passes on the outcome of the work. A hold that cannot be removed lapses by itself.
    pub async fn release<T>(self, table: &Table, outcome: Result<T, Error>) -> Result<T> {
        if let Err(error) = table.storage.delete(&self.0).await {
            tracing::warn!(%error, "a hold stays until it lapses");
        }
        outcome
    }
}
