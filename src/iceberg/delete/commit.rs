//! Commits a delete, and plans it again when another writer has made the plan untrue.

use std::time::Duration;

use super::{Plan, Settings, Statement, apply, conflict};
use crate::{
    Error, ErrorKind, Result,
    iceberg::{
        Table,
        publish::Attempt,
        snapshot::{NextSnapshot, new_snapshot_id},
        staging::Staging,
    },
    invocation::Invocation,
};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

impl Statement {
    /// Plans the delete and, unless this is a dry run, commits it. Returns the plan that held, and its snapshot.
    ///
    /// A crash leaves the table as it was or as it should be, with at worst files that nothing refers to.
    pub async fn run(mut self, call: &Invocation) -> Result<(Plan, Option<i64>)> {
        let mut conflicts = Conflicts { allowed: Settings::of(&self.table)?.retries, seen: 0 };
        loop {
            call.check_latest(self.table.head_id()?)?;
            let plan = Plan::new(&self, call).await?;
            // A dry run fails where the real one would.
            apply::copy_settings(&plan)?;
            if call.dry_run || plan.changes_nothing() {
                return Ok((plan, None));
            }
            let data = Staging::new(&self.table);
            match self.publish(&plan, &data, &mut conflicts, call).await {
                Ok(Published::As(snapshot_id)) => return Ok((plan, Some(snapshot_id))),
                Ok(Published::Outdated(table)) => self = self.on(table),
                Err(error) if error.kind == ErrorKind::Unknown => return Err(error),
                Err(error) => {
                    data.discard().await;
                    return Err(error);
                }
            }
            data.discard().await;
        }
    }

    /// Commits a plan, on top of other commits for as long as they leave it true.
    async fn publish(
        &self,
        plan: &Plan,
        data: &Staging,
        conflicts: &mut Conflicts,
        call: &Invocation,
    ) -> Result<Published> {
        let added = apply::write_files(plan, data, call).await?;
        let mut table = self.table.clone();
        let (mut manifests, mut removed) = (plan.scan.manifests.clone(), plan.removed());
        call.control.begin("committing", 0);
        loop {
            call.control.checkpoint()?;
            let (id, staging) = (new_snapshot_id(&table), Staging::new(&table));
            let next = NextSnapshot {
                table: &table,
                id,
                manifests: &manifests,
                added: &added,
                removed: &removed,
                forget_statistics: self.erase,
                staging: &staging,
            };
            let attempt = async { table.attempt(&next.write(call.now()).await?, conflicts.wait()).await };
            table = match attempt.await {
                Ok(Attempt::Landed) => return Ok(Published::As(id)),
                Ok(Attempt::Lost(now)) => now,
                Err(error) if error.kind == ErrorKind::Unknown => return Err(error),
                Err(error) => {
                    staging.discard().await;
                    return Err(error);
                }
            };
            staging.discard().await;
            conflicts.count()?;
            call.check_latest(table.head_id()?)?;
            match conflict::carry_over(self, plan, &table).await? {
                Some(carried) => (manifests, removed) = carried,
                None => return Ok(Published::Outdated(table)),
            }
        }
    }
}

enum Published {
    As(i64),
    /// The table changed in a way that needs a new plan.
    Outdated(Table),
}

struct Conflicts {
    allowed: u32,
    seen: u32,
}

impl Conflicts {
    fn wait(&self) -> Duration {
        (FIRST_WAIT * 2_u32.pow(self.seen.min(10))).min(LONGEST_WAIT).mul_f64(rand::random_range(0.5..1.0))
    }

    fn count(&mut self) -> Result<()> {
        self.seen += 1;
        if self.seen <= self.allowed {
            return Ok(());
        }
        let message = format!("other writers committed first {} times, and no row was deleted", self.seen);
        Err(Error::conflict(message).advise("Send the call again, or raise commit.retry.num-retries"))
    }
}
