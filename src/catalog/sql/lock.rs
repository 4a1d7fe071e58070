//! Paimon's lock in an SQL database: a row of `paimon_distributed_locks`, which has no owner and lapses by the clock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;

use super::{
    connection::{Db, lacks_table, lost_a_race, text},
    url::Dialect,
};
use crate::{
    Error, Result,
    catalog::{TableName, registry::still_locked},
    clock::{self, Clock, SystemClock},
    invocation::Invocation,
    paimon::HeldLock,
};

/// Below Java's 480, and no round number, so that it also tells our rows from Java's.
const LIFE_SECONDS: u64 = 311;
/// A lapsed row is watched for this long before it goes. That of a live writer, whose clock misled us, goes sooner.
const WATCH: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Java creates the table only where locking is on.
pub(super) async fn is_used(db: &Db) -> Result<bool> {
    match db.try_select("SELECT lock_id FROM paimon_distributed_locks WHERE 1 = 0", &[]).await? {
        Err(error) if lacks_table(&error) => Ok(false),
        found => found.map(|_| true).map_err(|error| db.failure(error)),
    }
}

pub(super) struct SqlLock {
    db: Arc<Db>,
    /// Each with a time before its row was written.
    held: Vec<(String, Instant)>,
}

/// SQL for the time now, for `acquired_at` as text, and for whether a row has lapsed.
///
/// In PostgreSQL that column has no zone, and Java's driver gives a session the zone of its JVM.
fn expressions(dialect: Dialect, call: &Invocation) -> [String; 3] {
    match dialect {
        Dialect::Postgres => {
            let now = SystemClock.now();
            let offset = (clock::wall_millis(now, &call.zone) - now) / 1000;
            let now = format!("(NOW() AT TIME ZONE 'UTC' + INTERVAL '{offset} seconds')");
            let has_lapsed = format!("EXTRACT(EPOCH FROM {now} - acquired_at) > expire_time_seconds");
            [now, "CAST(acquired_at AS TEXT)".to_owned(), has_lapsed]
        }
        Dialect::MySql => {
            ["NOW()", "CAST(acquired_at AS CHAR)", "TIMESTAMPDIFF(SECOND, acquired_at, NOW()) > expire_time_seconds"]
                .map(str::to_owned)
        }
        Dialect::Sqlite => [
            "CURRENT_TIMESTAMP",
            "CAST(acquired_at AS TEXT)",
            "strftime('%s', 'now') - strftime('%s', acquired_at) > expire_time_seconds",
        ]
        .map(str::to_owned),
    }
}

pub(super) async fn take(
    db: &Arc<Db>,
    name: &TableName,
    ids: Vec<String>,
    patience: Duration,
    call: &Invocation,
) -> Result<SqlLock> {
    let (mut lock, start) = (SqlLock { db: db.clone(), held: Vec::new() }, Instant::now());
    for id in ids {
        match take_one(db, &id, start + patience, call)
            .await
            .and_then(|at| at.ok_or_else(|| still_locked(name, patience)))
        {
            Ok(at) => lock.held.push((id, at)),
            Err(error) => {
                let _ = Box::new(lock).release().await;
                return Err(error);
            }
        }
    }
    Ok(lock)
}

/// `None` if the deadline passes.
async fn take_one(db: &Db, id: &str, deadline: Instant, call: &Invocation) -> Result<Option<Instant>> {
    let [now, acquired_at, has_lapsed] = expressions(db.database.dialect, call);
    let insert = format!(
        "INSERT INTO paimon_distributed_locks (lock_id, expire_time_seconds, acquired_at) VALUES ($1, {LIFE_SECONDS}, {now})"
    );
    let lapsed =
        format!("SELECT {acquired_at} AS since FROM paimon_distributed_locks WHERE lock_id = $1 AND {has_lapsed}");
    let remove = format!("DELETE FROM paimon_distributed_locks WHERE lock_id = $1 AND {acquired_at} = $2");
    let (mut wait, mut watched) = (Duration::from_millis(10), None::<(String, Instant)>);
    loop {
        let before = Instant::now();
        match db.change(&insert, &[id]).await? {
            Ok(_) => return Ok(Some(before)),
            Err(error)
                if lost_a_race(&error)
                    || error.as_database_error().is_some_and(|error| error.is_unique_violation()) => {}
            Err(error) => return Err(db.failure(error).at("cannot take the table's lock")),
        }
        watched = match (db.select(&lapsed, &[id]).await?.first().and_then(|row| text(row, "since")), watched) {
            (Some(since), Some((same, seen))) if since == same && seen.elapsed() >= WATCH => {
                db.change(&remove, &[id, &since]).await?.map_err(|error| db.failure(error))?;
                None
            }
            (Some(since), Some((same, seen))) if since == same => Some((since, seen)),
            (Some(since), _) => Some((since, Instant::now())),
            (None, _) => None,
        };
        if before >= deadline {
            return Ok(None);
        }
        call.control.cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
        call.control.checkpoint()?;
        wait = LONGEST_WAIT.min(wait * 2);
    }
}

#[async_trait]
impl HeldLock for SqlLock {
    async fn confirm(&self) -> Result<()> {
        let find = format!(
            "SELECT lock_id FROM paimon_distributed_locks WHERE lock_id = $1 AND expire_time_seconds = {LIFE_SECONDS}"
        );
        for (id, since) in &self.held {
            if self.db.select(&find, &[id]).await?.is_empty() || since.elapsed().as_secs() >= LIFE_SECONDS {
                return Err(Error::conflict("a writer took the table's lock for lapsed")
                    .advise("With PostgreSQL, set the catalog's `lock_time_zone` to the zone of the writers' JVM"));
            }
        }
        Ok(())
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let remove =
            format!("DELETE FROM paimon_distributed_locks WHERE lock_id = $1 AND expire_time_seconds = {LIFE_SECONDS}");
        // Once a row may have lapsed, it may be somebody else's.
        for (id, _) in self.held.iter().filter(|(_, since)| since.elapsed().as_secs() + 10 < LIFE_SECONDS) {
            self.db.change(&remove, &[id]).await?.map_err(|error| self.db.failure(error))?;
        }
        Ok(())
    }
}
