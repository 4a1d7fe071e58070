//! The metastore's exclusive lock on a table, which Java's writers of both formats take for a commit.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use thrift::protocol::TType;

use super::{
    client::{Client, unless_thrown},
    wire::{Value, record, text},
};
use crate::{
    Result,
    catalog::{TableName, registry::still_locked},
    invocation::Control,
    paimon::HeldLock,
};

const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct HiveLock {
    client: Arc<Client>,
    id: i64,
}

impl HiveLock {
    /// Locks each of `tables` in the database of `name`. `None` if the catalog takes no locks.
    pub(super) async fn take(
        client: &Arc<Client>,
        name: &TableName,
        tables: &[String],
        control: &Control,
    ) -> Result<Option<Self>> {
        let Some(patience) = client.settings.lock else { return Ok(None) };
        // Hive 2 tells the cases apart, and a writer may have typed either.
        let spellings = |table: &String| {
            [(name.database.clone(), table.clone()), (name.database.to_lowercase(), table.to_lowercase())]
        };
        let component = |(database, table): (String, String)| {
            record([(1, Value::I32(EXCLUSIVE)), (2, Value::I32(TABLE_LEVEL)), (3, text(&database)), (4, text(&table))])
        };
        let components =
            tables.iter().flat_map(spellings).collect::<BTreeSet<_>>().into_iter().map(component).collect();
        let (agent, user) =
            (format!("lakeside-{}", uuid::Uuid::new_v4()), client.settings.user.as_deref().unwrap_or("lakeside"));
        let request = record([
            (1, Value::List(TType::Struct, components)),
            (3, text(user)),
            (4, text("lakeside")),
            (5, text(&agent)),
        ]);
        let reply = match client.change("lock", [(1, request)]).await {
            Ok(reply) => reply,
            Err(failure) => {
                let found = if failure.was_sent {
                    Self::find(client, &name.database, &agent).await.ok().flatten()
                } else {
                    None
                };
                found.ok_or_else(|| failure.error.at("cannot take the table's lock"))?
            }
        };
        let lock = Self {
            client: client.clone(),
            id: reply.integer_at(&[1]).ok_or_else(|| client.misspoke("the lock has no id"))?,
        };
        match lock.wait(reply.integer_at(&[2]), name, patience, control).await {
            Ok(()) => Ok(Some(lock)),
            Err(error) => {
                // A request that waits is in the queue, and blocks those behind it.
                let _ = Box::new(lock).release().await;
                Err(error)
            }
        }
    }

    /// Our request, if it arrived although the call failed.
    async fn find(client: &Arc<Client>, database: &str, agent: &str) -> Result<Option<Value>> {
        let reply = client.ask("show_locks", [(1, record([(1, text(&database.to_lowercase()))]))]).await?;
        let id = reply
            .items_at(&[1])
            .iter()
            .find(|lock| lock.text_at(&[13]) == Some(agent))
            .and_then(|lock| lock.integer_at(&[1]));
        Ok(id.map(|id| record([(1, Value::I64(id)), (2, Value::I64(WAITING))])))
    }

    fn request(&self) -> [(i16, Value); 1] {
        [(1, record([(1, Value::I64(self.id))]))]
    }

    async fn wait(
        &self,
        mut state: Option<i64>,
        name: &TableName,
        patience: Duration,
        control: &Control,
    ) -> Result<()> {
        let (start, mut wait) = (Instant::now(), Duration::from_millis(10));
        while state == Some(WAITING) && start.elapsed() < patience {
            control.cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
            control.checkpoint()?;
            wait = LONGEST_WAIT.min(wait * 2);
            state = self.client.ask("check_lock", self.request()).await?.integer_at(&[2]);
        }
        if state == Some(ACQUIRED) { Ok(()) } else { Err(still_locked(name, patience)) }
    }
}

#[async_trait]
impl HeldLock for HiveLock {
    async fn confirm(&self) -> Result<()> {
        self.client
            .ask("heartbeat", self.request())
            .await
            .map(drop)
            .map_err(|failure| failure.error.at("the table's lock may have lapsed"))
    }

    async fn release(self: Box<Self>) -> Result<()> {
        unless_thrown(self.client.ask("unlock", self.request()).await, 1).map(drop)
    }
}
